#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace gpuinfo {

using Seconds = std::chrono::duration<double>;

inline constexpr std::uint64_t KiB = 1024;
inline constexpr std::uint64_t MiB = 1024 * KiB;
inline constexpr std::uint64_t GiB = 1024 * MiB;

constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t divisor) {
  return (value / divisor) + (value % divisor == 0 ? 0 : 1);
}
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
  return divide_up(value, step) * step;
}
constexpr std::uint64_t round_down(std::uint64_t value, std::uint64_t step) {
  return value / step * step;
}
constexpr std::uint64_t saturating_subtract(std::uint64_t from, std::uint64_t amount) {
  return from > amount ? from - amount : 0;
}
constexpr double ratio(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

class Stopwatch {
 public:
  [[nodiscard]] Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

std::string format_bytes(std::uint64_t bytes);
std::string format_duration(Seconds duration);
std::string format_rate(double bytes_per_second);
std::string format_flops(double flops);
std::string format_operation_rate(double per_second);  // for operations that are not floating-point

// Whether the rate of this unit or figure, such as "compute.tensor.int8", counts floating-point operations.
bool counts_flops(std::string_view name);
std::string format_compute_rate(double per_second, std::string_view name);  // in FLOP/s or OP/s, by that name

std::string format_percent(double share);
std::string format_hex(std::uint64_t value);

// "1 GPU", "2 GPUs", "3 processes".
std::string format_count(std::uint64_t count, std::string_view noun);

}  // namespace gpuinfo
