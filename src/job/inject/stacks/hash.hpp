#pragma once

#include <cstdint>

namespace gpuinfo::job::inject {

inline std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29U);
}

}  // namespace gpuinfo::job::inject
