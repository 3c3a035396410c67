#pragma once

#include "cli/command.hpp"

// What run and fit have in common.
namespace gpuinfo::cli {

inline Option card_option(std::optional<std::uint64_t>& card_bytes) {
  const auto parse = [](std::string_view text) {
    const auto bytes = parse_size(text);
    if (bytes < MiB || bytes > 16 * 1024 * GiB)
      throw UsageError{"A card has between 1 MiB and 16 TiB.", "", "Give the size with its unit, as in 24GiB."};
    return bytes;
  };
  return value("--card", "SIZE", "Give the job's processes together this much of each GPU, their contexts included",
               card_bytes, parse);
}

}  // namespace gpuinfo::cli
