#include "job/inject/policies/canaries.hpp"

#include <algorithm>
#include <span>

#include "job/inject/driver.hpp"

namespace gpuinfo::job::inject {
namespace {

// As a float of any width it is small and finite, so a kernel that reads it and masks it out computes what it would.
constexpr unsigned char canary = 0xa5;

using CanaryBytes = std::array<unsigned char, 256>;

std::size_t head_bytes_of(const GuardedRange& range) {
  return std::min<std::size_t>(range.buffer - range.start, CanaryBytes{}.size());
}

CUdeviceptr address_of(const CanaryBytes& bytes) {
  return reinterpret_cast<CUdeviceptr>(bytes.data());
}

}  // namespace

bool Canaries::copy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUcontext context) {
  CUcontext before = nullptr;
  if (bytes == 0 || !query::current_context(&before) || (before != context && !query::set_context(context)))
    return false;
  auto& stream = streams_[context];
  const bool has_copied = (stream != nullptr || query::create_stream(&stream, CU_STREAM_NON_BLOCKING, 0)) &&
                          query::copy(to, from, bytes, stream) && query::wait_for_stream(stream);
  if (before != context) query::set_context(before);
  return has_copied;
}

void Canaries::lay(GuardedRange& range, CUcontext context, bool with_head) {
  CanaryBytes bytes;
  bytes.fill(canary);
  if (!range.has_tail_canary)
    range.has_tail_canary = copy(range.buffer + range.bytes, address_of(bytes), range.slack_bytes(), context);
  if (with_head && !range.has_head_canary)
    range.has_head_canary = copy(range.buffer - head_bytes_of(range), address_of(bytes), head_bytes_of(range), context);
}

std::optional<CUdeviceptr> Canaries::find_break(const GuardedRange& range, CUcontext context, bool with_head) {
  CanaryBytes bytes{};
  const auto end = range.buffer + range.bytes;
  if (range.has_tail_canary && copy(address_of(bytes), end, range.slack_bytes(), context)) {
    for (std::size_t i = 0; i < range.slack_bytes(); ++i) {
      if (bytes[i] != canary) return end + i;
    }
  }
  const auto head = range.buffer - head_bytes_of(range);
  if (with_head && range.has_head_canary && copy(address_of(bytes), head, head_bytes_of(range), context)) {
    for (auto i = head_bytes_of(range); i > 0; --i) {
      if (bytes[i - 1] != canary) return head + ((i - 1) / 4 * 4);
    }
  }
  return std::nullopt;
}

}  // namespace gpuinfo::job::inject
