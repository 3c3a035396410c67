#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/reading.hpp"
#include "gpuinfo/error.hpp"

// Carries plain structs between a worker and its parent. Both ends are the same executable, so no schema is needed.
// Structured bindings take a struct apart, so there is no list of members to keep up to date.
//
// A pointer or a view would arrive pointing into the wrong process, so a type that holds one anywhere does not compile.
// A class with private members has to define `static auto with_members(auto& self, const auto& use)`, which returns
// `use` of them all.
namespace gpuinfo::process::wire {
namespace detail {

struct AnyMember {
  template <class T>
  operator T() const;
};

template <class Struct, class... Members>
consteval std::size_t member_count() {
  if constexpr (requires { Struct{Members{}..., AnyMember{}}; }) {
    return member_count<Struct, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

template <class... Types>
struct TypeList {};

inline constexpr auto list_types = []<class... Members>(Members&...) { return TypeList<Members...>{}; };

template <class Class>
concept ListsItsMembers = requires(Class& value) { Class::with_members(value, list_types); };

template <ListsItsMembers Class>
auto with_members(Class& value, const auto& use) {
  return Class::with_members(value, use);
}

template <class Struct>
auto with_members(Struct& value, const auto& use) {
  constexpr auto count = member_count<std::remove_const_t<Struct>>();
  static_assert(count <= 16, "group some of this struct's members into a struct of their own");
#define GPUINFO_UNPACK(n, ...)   \
  if constexpr (count == (n)) {  \
    auto& [__VA_ARGS__] = value; \
    return use(__VA_ARGS__);     \
  }
  GPUINFO_UNPACK(1, a)
  GPUINFO_UNPACK(2, a, b)
  GPUINFO_UNPACK(3, a, b, c)
  GPUINFO_UNPACK(4, a, b, c, d)
  GPUINFO_UNPACK(5, a, b, c, d, e)
  GPUINFO_UNPACK(6, a, b, c, d, e, f)
  GPUINFO_UNPACK(7, a, b, c, d, e, f, g)
  GPUINFO_UNPACK(8, a, b, c, d, e, f, g, h)
  GPUINFO_UNPACK(9, a, b, c, d, e, f, g, h, i)
  GPUINFO_UNPACK(10, a, b, c, d, e, f, g, h, i, j)
  GPUINFO_UNPACK(11, a, b, c, d, e, f, g, h, i, j, k)
  GPUINFO_UNPACK(12, a, b, c, d, e, f, g, h, i, j, k, l)
  GPUINFO_UNPACK(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  GPUINFO_UNPACK(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  GPUINFO_UNPACK(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  GPUINFO_UNPACK(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef GPUINFO_UNPACK
}

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
inline constexpr bool is_array = false;
template <class Element, std::size_t size>
inline constexpr bool is_array<std::array<Element, size>> = true;

// `Outer` are the types that contain T. They end the recursion for a type that contains itself, as a Gpu contains its
// MIG instances.
template <class T, class... Outer>
consteval bool can_carry() {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || is_a<T, std::chrono::duration> ||
                is_a<T, std::chrono::time_point> || (std::is_class_v<T> && std::is_empty_v<T>) ||
                (std::is_same_v<T, Outer> || ...)) {
    return true;
  } else if constexpr (is_a<T, std::basic_string> || is_a<T, std::vector> || is_a<T, std::optional> || is_array<T>) {
    return can_carry<typename T::value_type, Outer...>();
  } else if constexpr (is_a<T, std::map>) {
    return can_carry<typename T::key_type, Outer...>() && can_carry<typename T::mapped_type, Outer...>();
  } else if constexpr (is_a<T, Reading>) {
    return can_carry<std::remove_cvref_t<decltype(*std::declval<T>())>, Outer...>();
  } else if constexpr (std::is_class_v<T> && (std::is_aggregate_v<T> || ListsItsMembers<T>)) {
    return []<class... Members>(TypeList<Members...>) {
      return (can_carry<Members, T, Outer...>() && ...);
    }(decltype(with_members(std::declval<T&>(), list_types)){});
  } else {
    return false;
  }
}

template <class T>
void write(std::string& bytes, const T& value) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (is_a<T, std::basic_string> || is_a<T, std::vector>) {
    write(bytes, value.size());
    for (const auto& element : value) write(bytes, element);
  } else if constexpr (is_a<T, std::map>) {
    write(bytes, value.size());
    for (const auto& [key, mapped] : value) {
      write(bytes, key);
      write(bytes, mapped);
    }
  } else if constexpr (is_a<T, std::optional> || is_a<T, Reading>) {
    write(bytes, static_cast<bool>(value));
    if (value) {
      write(bytes, *value);
    } else if constexpr (is_a<T, Reading>) {
      write(bytes, value.unknown());
    }
  } else {
    with_members(value, [&](const auto&... members) { (write(bytes, members), ...); });
  }
}

template <class T>
T read(std::string_view& bytes) {
  T value{};
  if constexpr (std::is_trivially_copyable_v<T>) {
    if (bytes.size() < sizeof value) throw InternalError{"A worker's message was cut short."};
    std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
    bytes.remove_prefix(sizeof value);
  } else if constexpr (is_a<T, std::basic_string> || is_a<T, std::vector>) {
    for (auto left = read<std::size_t>(bytes); left > 0; --left) value.push_back(read<typename T::value_type>(bytes));
  } else if constexpr (is_a<T, std::map>) {
    for (auto left = read<std::size_t>(bytes); left > 0; --left) {
      auto key = read<typename T::key_type>(bytes);
      value.emplace(std::move(key), read<typename T::mapped_type>(bytes));
    }
  } else if constexpr (is_a<T, std::optional> || is_a<T, Reading>) {
    if (read<bool>(bytes)) {
      value = read<std::remove_cvref_t<decltype(*value)>>(bytes);
    } else if constexpr (is_a<T, Reading>) {
      value = read<Unknown>(bytes);
    }
  } else {
    with_members(value, [&]<class... Members>(Members&... members) { ((members = read<Members>(bytes)), ...); });
  }
  return value;
}

}  // namespace detail

template <class T>
concept Carried = detail::can_carry<T>();

template <Carried... Parts>
std::string encode(const Parts&... parts) {
  std::string bytes;
  (detail::write(bytes, parts), ...);
  return bytes;
}

// Decodes the first of several parts, and leaves the rest.
template <Carried T>
T take(std::string_view& bytes) {
  return detail::read<T>(bytes);
}

template <Carried T>
T decode(std::string_view bytes) {
  return detail::read<T>(bytes);
}

}  // namespace gpuinfo::process::wire
