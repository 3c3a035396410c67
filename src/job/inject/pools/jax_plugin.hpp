#pragma once

#include <optional>
#include <string>

#include "job/inject/pools/pjrt.hpp"

namespace gpuinfo::job::inject {

// The questions that the tracer asks of XLA's CUDA plugin. None waits for the GPU, and an error gives no answer.
class JaxPlugin {
 public:
  struct Placement {
    pjrt::Device* device = nullptr;
    int ordinal = 0;
    std::uint64_t bytes = 0;
  };

  struct Program {
    std::size_t output_count = 0;
    std::uint64_t temporary_bytes = 0;  // on each device, while it runs
  };

  struct PoolCounters {
    std::uint64_t peak_bytes = 0;
    std::optional<std::uint64_t> limit_bytes{};
  };

  constexpr explicit JaxPlugin(const pjrt::Api* api = nullptr) : api_{api} {}

  [[nodiscard]] const pjrt::Api& api() const { return *api_; }

  // Nothing for a buffer in host memory.
  [[nodiscard]] std::optional<Placement> placement_of(const pjrt::Buffer* buffer) const;
  [[nodiscard]] bool is_deleted(const pjrt::Buffer* buffer) const;
  [[nodiscard]] Program describe(const pjrt::Executable* loaded) const;
  [[nodiscard]] std::optional<PoolCounters> counters_of(const pjrt::Device* device) const;
  [[nodiscard]] std::string message_of(const pjrt::Error* error) const;

  // The message, if the launch that makes the buffer has already failed.
  [[nodiscard]] std::optional<std::string> failure_behind(const pjrt::Buffer* buffer) const;

 private:
  using Words = decltype(pjrt::Arguments::words);

  // For a function whose only input is its first field.
  [[nodiscard]] std::optional<Words> ask(pjrt::Slot slot, std::uint64_t subject) const;
  [[nodiscard]] pjrt::Error* call(pjrt::Slot slot, std::uint64_t subject) const;
  void destroy(pjrt::Slot slot, std::uint64_t subject) const;

  const pjrt::Api* api_;
};

}  // namespace gpuinfo::job::inject
