#include "core/units.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "core/text.hpp"

namespace gpuinfo {
namespace {

std::string three_digits(double value, std::string_view unit) {
  const int decimals = (value < 99.95 ? 1 : 0) + (value < 9.995 ? 1 : 0);
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

}  // namespace

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < KiB) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = ratio(bytes, KiB);
  std::size_t unit = 0;
  for (; value >= 1023.5; ++unit) value /= 1024;
  return three_digits(value, units.at(unit));
}

std::string format_duration(Seconds duration) {
  const double seconds = duration.count();
  if (seconds == 0) return "0 s";
  if (seconds < 999.5e-9) return three_digits(seconds * 1e9, "ns");
  if (seconds < 999.5e-6) return three_digits(seconds * 1e6, "us");
  if (seconds < 999.5e-3) return three_digits(seconds * 1e3, "ms");
  if (seconds < 99.5) return three_digits(seconds, "s");
  const auto whole = std::llround(seconds);
  if (whole % 3600 == 0) return fmt::format("{} h", whole / 3600);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

std::string format_rate(double bytes_per_second) {
  return bytes_per_second < 1e9 ? three_digits(bytes_per_second / 1e6, "MB/s")
                                : three_digits(bytes_per_second / 1e9, "GB/s");
}

std::string format_flops(double flops) {
  return flops < 1e12 ? three_digits(flops / 1e9, "GFLOP/s") : three_digits(flops / 1e12, "TFLOP/s");
}

std::string format_operation_rate(double per_second) {
  return per_second < 1e12 ? three_digits(per_second / 1e9, "GOP/s") : three_digits(per_second / 1e12, "TOP/s");
}

bool counts_flops(std::string_view name) {
  constexpr std::array other_work{"integer", "special", "convert", "shuffle", "atomic", "int8"};
  return std::ranges::none_of(other_work, [&](const char* work) { return contains(name, work); });
}

std::string format_compute_rate(double per_second, std::string_view name) {
  return counts_flops(name) ? format_flops(per_second) : format_operation_rate(per_second);
}

std::string format_percent(double share) {
  // A part must read neither as the whole nor as nothing.
  if (share > 0.9995 && share < 1) return "99.9%";
  if (share > 0 && share < 0.0005) return "<0.1%";
  return fmt::format("{:.10g}%", std::round(share * 1000) / 10);
}

std::string format_hex(std::uint64_t value) {
  return fmt::format("{:#018x}", value);
}

std::string format_count(std::uint64_t count, std::string_view noun) {
  if (count == 1) return fmt::format("1 {}", noun);
  return fmt::format("{} {}{}", count, noun, noun.ends_with('s') || noun.ends_with("ch") ? "es" : "s");
}

}  // namespace gpuinfo
