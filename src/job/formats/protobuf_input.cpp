#include "job/formats/protobuf_input.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "job/formats/readers.hpp"

namespace gpuinfo::job::formats {
namespace {

constexpr int deepest_nesting = 5;                    // of the .proto files here
constexpr std::uint64_t bytes_made_from_a_byte = 12;  // as a packed number becomes 8 bytes, and is then copied

// Without the schema, a string may be taken for a message. That only counts a little too much.
void count_objects(std::string_view message, int depth, InputFile& file) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream input{reinterpret_cast<const std::uint8_t*>(message.data()),
                                               static_cast<int>(message.size())};
  while (const auto tag = input.ReadTag()) {
    if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&input, tag)) return;
      continue;
    }
    int size = 0;
    if (!input.ReadVarintSizeAsInt(&size)) return;
    const auto field =
        message.substr(static_cast<std::size_t>(input.CurrentPosition()), static_cast<std::size_t>(size));
    if (!input.Skip(size)) return;
    file.count_made(bytes_to_analyse_an_event);
    if (depth < deepest_nesting) count_objects(field, depth + 1, file);
  }
}

}  // namespace

void count_message(std::string_view message, InputFile& file) {
  file.count_made(bytes_made_from_a_byte * message.size());
  count_objects(message, 1, file);
}

std::string read_message_bytes(InputFile& file) {
  auto bytes = file.read_rest();
  count_message(bytes, file);
  return bytes;
}

}  // namespace gpuinfo::job::formats
