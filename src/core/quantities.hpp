#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <variant>

#include "core/units.hpp"

// Parsers for the values that users type. Each throws a UsageError that quotes the value and names the cause.
namespace gpuinfo {

struct Share {
  double of_whole = 0;
};

// "2GiB" or "50%".
struct SizeOrShare {
  std::variant<std::uint64_t, Share> amount;

  [[nodiscard]] std::uint64_t bytes_of(std::uint64_t whole_bytes) const;
};

std::uint64_t parse_size(std::string_view text);
SizeOrShare parse_size_or_share(std::string_view text);

// "5%" or "0.05". A bare 5 could be either, and is refused.
double parse_share(std::string_view text);

// These two refuse zero.
std::uint64_t parse_positive_size(std::string_view text);
SizeOrShare parse_positive_size_or_share(std::string_view text);

// "3TB/s" or "50 GB", in bytes a second; "60TFLOP/s", "60 TOPS" or "60T", in decimal.
double parse_rate(std::string_view text);
double parse_flops(std::string_view text);

// Above zero, and at most a year.
Seconds parse_duration(std::string_view text);

std::uint64_t parse_count(std::string_view text, std::uint64_t least = 0,
                          std::uint64_t most = std::numeric_limits<std::uint64_t>::max());

// Decimal, or hexadecimal after 0x.
std::uint64_t parse_seed(std::string_view text);

// For a run without --seed.
std::uint64_t random_seed();

}  // namespace gpuinfo
