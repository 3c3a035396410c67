#include "job/formats/envelope.hpp"

#include <run_recording.pb.h>
#include <zlib.h>

#include "core/units.hpp"
#include "job/formats/protobuf_input.hpp"

namespace gpuinfo::job::formats {
namespace {

const Bytef* zlib_bytes(std::string_view text) {
  return reinterpret_cast<const Bytef*>(text.data());
}

std::uint32_t checksum_of(std::string_view bytes) {
  return static_cast<std::uint32_t>(crc32_z(0, zlib_bytes(bytes), bytes.size()));
}

}  // namespace

std::string seal(std::string_view message) {
  stored::Envelope envelope;
  auto& compressed = *envelope.mutable_compressed_run();
  auto size = compressBound(message.size());
  compressed.resize(size);
  if (compress2(reinterpret_cast<Bytef*>(compressed.data()), &size, zlib_bytes(message), message.size(),
                Z_BEST_SPEED) != Z_OK)
    throw std::bad_alloc{};
  compressed.resize(size);
  envelope.set_run_size(message.size());
  envelope.set_crc32(checksum_of(compressed));
  return envelope.SerializeAsString();
}

std::optional<std::string> unseal(InputFile& file) {
  constexpr std::uint64_t best_ratio_of_deflate = 1032;
  stored::Envelope envelope;
  if (!envelope.ParsePartialFromString(file.read_rest()) || !envelope.IsInitialized()) return std::nullopt;
  const auto& compressed = envelope.compressed_run();
  if (envelope.crc32() != checksum_of(compressed) || envelope.run_size() >= 2 * GiB ||
      envelope.run_size() > best_ratio_of_deflate * compressed.size())
    return std::nullopt;
  file.count_made(envelope.run_size());
  std::string message(envelope.run_size(), '\0');
  uLongf size = message.size();
  if (uncompress(reinterpret_cast<Bytef*>(message.data()), &size, zlib_bytes(compressed), compressed.size()) != Z_OK ||
      size != message.size())
    return std::nullopt;
  count_message(message, file);
  return message;
}

}  // namespace gpuinfo::job::formats
