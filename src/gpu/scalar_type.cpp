#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "gpuinfo/signature.hpp"

namespace gpuinfo {
namespace {

template <class Visit>
auto with_type(ScalarType type, const Visit& visit) {
  switch (type) {
    case ScalarType::boolean:
    case ScalarType::uint8: return visit(std::uint8_t{});
    case ScalarType::int8: return visit(std::int8_t{});
    case ScalarType::int16: return visit(std::int16_t{});
    case ScalarType::uint16: return visit(std::uint16_t{});
    case ScalarType::int32: return visit(std::int32_t{});
    case ScalarType::uint32: return visit(std::uint32_t{});
    case ScalarType::int64: return visit(std::int64_t{});
    case ScalarType::uint64: return visit(std::uint64_t{});
    case ScalarType::float16: return visit(__half{});
    case ScalarType::bfloat16: return visit(__nv_bfloat16{});
    case ScalarType::float32: return visit(float{});
    case ScalarType::float64: break;
  }
  return visit(double{});
}

}  // namespace

std::size_t size_of(ScalarType type) {
  return with_type(type, [](auto value) { return sizeof value; });
}

std::string_view name_of(ScalarType type) {
  constexpr std::array names{"bool",  "int8",   "uint8",   "int16",    "uint16",  "int32",  "uint32",
                             "int64", "uint64", "float16", "bfloat16", "float32", "float64"};
  return names.at(static_cast<std::size_t>(type));
}

long double load_scalar(ScalarType type, const void* source) {
  return with_type(type, [&]<class T>(T value) {
    std::memcpy(static_cast<void*>(&value), source, sizeof value);
    return static_cast<long double>(static_cast<std::conditional_t<std::is_arithmetic_v<T>, T, float>>(value));
  });
}

bool store_scalar(ScalarType type, long double value, void* destination) {
  if (type == ScalarType::boolean && value != 0 && value != 1) return false;
  return with_type(type, [&]<class T>(T converted) {
    if constexpr (std::is_integral_v<T>) {
      if (value != std::floor(value) || value < std::numeric_limits<T>::min() || value > std::numeric_limits<T>::max())
        return false;
    }
    converted = static_cast<std::conditional_t<std::is_arithmetic_v<T>, T, float>>(value);
    std::memcpy(destination, &converted, sizeof converted);
    return std::is_integral_v<T> || !std::isfinite(value) || std::isfinite(load_scalar(type, destination));
  });
}

}  // namespace gpuinfo
