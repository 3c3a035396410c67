#include "core/quantities.hpp"

#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <random>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "core/text.hpp"
#include "gpuinfo/error.hpp"

namespace gpuinfo {
namespace {

constexpr std::string_view size_examples = "Write a size such as 512MiB, 1.5GiB, 2GB or 4096.";
constexpr std::string_view duration_examples = "Write a duration such as 500ms, 30s, 1m30s, 2h or 00:05:00.";

// A long double holds every 64-bit integer exactly.
constexpr auto largest_integer = static_cast<long double>(std::numeric_limits<std::uint64_t>::max());

struct Quantity {
  long double number = 0;
  std::string unit;  // in lower case
};

[[noreturn]] void refuse(std::string_view text, std::string_view cause, std::string_view remedy) {
  throw UsageError{fmt::format("\"{}\" {}.", text, cause), {}, std::string{remedy}};
}

Quantity read_quantity(std::string_view text, std::string_view remedy) {
  auto rest = trim(text);
  if (rest.starts_with('-') || rest.starts_with("\u2212")) refuse(text, "is negative", remedy);
  if (rest.find(',') != std::string_view::npos) {
    refuse(text, "is ambiguous: a comma may mark decimals or thousands", remedy);
  }
  if (rest.starts_with('+')) rest.remove_prefix(1);
  if (rest.empty() || (std::isdigit(static_cast<unsigned char>(rest.front())) == 0 && rest.front() != '.')) {
    refuse(text, "does not start with a number", remedy);
  }

  long double number = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
  if (error == std::errc::result_out_of_range) refuse(text, "is out of range", remedy);
  if (error != std::errc{}) refuse(text, "does not start with a number", remedy);
  return {number, lower_case(trim({end, rest.data() + rest.size()}))};
}

std::optional<long double> bytes_per(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const auto power = std::string_view{"kmgtp"}.find(unit.front());
  if (power == std::string_view::npos) return std::nullopt;
  const auto suffix = unit.substr(1);
  if (suffix.empty() || suffix == "i" || suffix == "ib") return std::pow(1024.0L, power + 1);
  if (suffix == "b") return std::pow(1000.0L, power + 1);
  return std::nullopt;
}

// "90s", or several parts with falling units, such as "1m30s".
long double seconds_of_parts(std::string_view text) {
  static const std::map<std::string, long double> seconds_per{
      {"ns", 1e-9L},   {"us", 1e-6L},  {"\u00b5s", 1e-6L}, {"ms", 1e-3L},  {"", 1},      {"s", 1},
      {"sec", 1},      {"secs", 1},    {"second", 1},      {"seconds", 1}, {"m", 60},    {"min", 60},
      {"mins", 60},    {"minute", 60}, {"minutes", 60},    {"h", 3600},    {"hr", 3600}, {"hour", 3600},
      {"hours", 3600}, {"d", 86400},   {"day", 86400},     {"days", 86400}};
  auto part = read_quantity(text, duration_examples);
  long double seconds = 0;
  for (auto last_scale = std::numeric_limits<long double>::infinity();;) {
    const auto unit_end = std::min(part.unit.find_first_of("0123456789"), part.unit.size());
    const std::string unit{trim(std::string_view{part.unit}.substr(0, unit_end))};
    const auto scale = seconds_per.find(unit);
    if (scale == seconds_per.end()) refuse(text, fmt::format("has an unknown unit, \"{}\"", unit), duration_examples);
    const bool is_last = unit_end == part.unit.size();
    if (unit.empty() && !(is_last && std::isinf(last_scale)))
      refuse(text, "has a part without a unit", duration_examples);
    if (scale->second >= std::exchange(last_scale, scale->second))
      refuse(text, "does not go from larger units to smaller", duration_examples);
    seconds += part.number * scale->second;
    if (is_last) return seconds;
    part = read_quantity(part.unit.substr(unit_end), duration_examples);
  }
}

// "00:05:00", or with days as Slurm writes them, "1-12:00:00".
long double seconds_of_clock_time(std::string_view text) {
  const auto rest = trim(text);
  const auto dash = rest.find('-');
  const auto days = dash == std::string_view::npos ? std::optional<std::uint32_t>{0}
                                                   : to_integer<std::uint32_t>(rest.substr(0, dash));
  const auto fields = split(rest.substr(dash + 1), ':');
  if (fields.size() == 2)
    refuse(text, "is ambiguous: it may be hours and minutes, or minutes and seconds",
           "Write all three, as in 00:05:00, or 5m.");
  const auto hours = to_integer<std::uint32_t>(fields.front());
  const auto minutes = to_integer<std::uint32_t>(fields.at(1));
  const auto seconds = to_integer<std::uint32_t>(fields.back());
  if (fields.size() != 3 || !days || !hours || !minutes || !seconds || *minutes > 59 || *seconds > 59)
    refuse(text, "is not hours:minutes:seconds", duration_examples);
  return (*days * 86400.0L) + (*hours * 3600.0L) + (*minutes * 60.0L) + *seconds;
}

}  // namespace

std::uint64_t SizeOrShare::bytes_of(std::uint64_t whole_bytes) const {
  if (const auto* share = std::get_if<Share>(&amount)) {
    return static_cast<std::uint64_t>(static_cast<long double>(whole_bytes) * share->of_whole);
  }
  return std::get<std::uint64_t>(amount);
}

std::uint64_t parse_size(std::string_view text) {
  const auto [number, unit] = read_quantity(text, size_examples);
  const auto scale = bytes_per(unit);
  if (!scale) refuse(text, fmt::format("has an unknown unit, \"{}\"", unit), size_examples);
  if (*scale == 1 && number != std::floor(number)) refuse(text, "is not a whole number of bytes", size_examples);
  const auto bytes = std::round(number * *scale);
  if (bytes > largest_integer) refuse(text, "is too large", size_examples);
  return static_cast<std::uint64_t>(bytes);
}

SizeOrShare parse_size_or_share(std::string_view text) {
  const auto [number, unit] = read_quantity(text, size_examples);
  if (unit != "%") return {parse_size(text)};
  if (number > 100) refuse(text, "is more than the whole", "Write a share of at most 100%.");
  return {Share{static_cast<double>(number / 100)}};
}

double parse_share(std::string_view text) {
  const auto* examples = "Write a share such as 5% or 0.05.";
  const auto [number, unit] = read_quantity(text, examples);
  if (unit.empty() && number >= 1) refuse(text, "is ambiguous without a percent sign", examples);
  if (!unit.empty() && unit != "%") refuse(text, "is not a share", examples);
  if (number > 1000) refuse(text, "is too large", examples);
  return static_cast<double>(unit.empty() ? number : number / 100);
}

std::uint64_t parse_positive_size(std::string_view text) {
  const auto bytes = parse_size(text);
  if (bytes == 0) refuse(text, "is no memory at all", size_examples);
  return bytes;
}

SizeOrShare parse_positive_size_or_share(std::string_view text) {
  const auto size = parse_size_or_share(text);
  if (size.bytes_of(GiB) == 0) refuse(text, "is no memory at all", size_examples);
  return size;
}

double parse_rate(std::string_view text) {
  const auto* examples = "Write a rate such as 3000GB/s or 1.5TB/s.";
  auto [number, unit] = read_quantity(text, examples);
  if (unit.ends_with("/s") || unit.ends_with("ps")) unit.resize(unit.size() - 2);
  // A bare 3000 is surely not meant as bytes, and Gb/s may be bits.
  if (unit.empty() && number < 1e6L) refuse(text, "has no unit", examples);
  if (trim(text).ends_with("Gb/s") || trim(text).ends_with("Gbps"))
    refuse(text, "is ambiguous: it may count bits", examples);
  const auto scale = bytes_per(unit);
  if (!scale) refuse(text, fmt::format("has an unknown unit, \"{}\"", unit), examples);
  return static_cast<double>(number * *scale);
}

double parse_flops(std::string_view text) {
  const auto* examples = "Write a rate such as 60TFLOP/s or 500GFLOP/s.";
  const auto [number, unit] = read_quantity(text, examples);
  if (unit.empty() && number >= 1e6L) return static_cast<double>(number);
  const auto power = unit.empty() ? std::string_view::npos : std::string_view{"kmgtp"}.find(unit.front());
  constexpr std::array<std::string_view, 5> endings{"", "flops", "flop/s", "ops", "op/s"};
  if (power == std::string_view::npos || std::ranges::count(endings, unit.substr(1)) == 0) {
    refuse(text, "has no unit that gpuinfo knows", examples);
  }
  return static_cast<double>(number * std::pow(1000.0L, power + 1));
}

Seconds parse_duration(std::string_view text) {
  const auto seconds = text.find(':') != std::string_view::npos ? seconds_of_clock_time(text) : seconds_of_parts(text);
  if (seconds < 1e-9L) refuse(text, "is no time at all", duration_examples);
  if (seconds > 366 * 86400) refuse(text, "is longer than a year", duration_examples);
  return Seconds{static_cast<double>(seconds)};
}

std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most) {
  const auto remedy = most == std::numeric_limits<std::uint64_t>::max()
                          ? fmt::format("Write a whole number, {} or more.", least)
                          : fmt::format("Write a whole number from {} to {}.", least, most);
  const auto [number, unit] = read_quantity(text, remedy);
  if (!unit.empty() || number != std::floor(number)) refuse(text, "is not a whole number", remedy);
  if (number < static_cast<long double>(least)) refuse(text, "is too small", remedy);
  if (number > static_cast<long double>(most)) refuse(text, "is too large", remedy);
  return static_cast<std::uint64_t>(number);
}

std::uint64_t parse_seed(std::string_view text) {
  const auto digits = lower_case(trim(text));
  const auto seed = digits.starts_with("0x") ? to_integer(digits.substr(2), 16) : to_integer(digits);
  if (!seed) refuse(text, "is not a 64-bit seed", "Write it in decimal, or in hexadecimal after 0x.");
  return *seed;
}

std::uint64_t random_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>{}(entropy);
}

}  // namespace gpuinfo
