#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/reading.hpp"
#include "gpuinfo/error.hpp"

// Carries plain structs between a worker and its parent. Both ends are the same executable, so no schema is needed.
// Structured bindings take a struct apart, so there is no list of members to keep up to date.
//
// A pointer or a view would arrive pointing into the wrong process, so a type that holds one anywhere does not compile.
// A class with private members has to define `static auto members_of(auto& self)`, which returns a std::tie of them.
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

template <class Class>
concept ListsItsMembers = requires(Class& value) { Class::members_of(value); };

template <ListsItsMembers Class>
auto members_of(Class& value) {
  return Class::members_of(value);
}

template <class Struct>
auto members_of(Struct& value) {
  constexpr auto count = member_count<std::remove_const_t<Struct>>();
  static_assert(count <= 16, "group some of this struct's members into a struct of their own");
#define GPUINFO_TIE(n, ...)       \
  if constexpr (count == (n)) {   \
    auto& [__VA_ARGS__] = value;  \
    return std::tie(__VA_ARGS__); \
  }
  GPUINFO_TIE(1, a)
  GPUINFO_TIE(2, a, b)
  GPUINFO_TIE(3, a, b, c)
  GPUINFO_TIE(4, a, b, c, d)
  GPUINFO_TIE(5, a, b, c, d, e)
  GPUINFO_TIE(6, a, b, c, d, e, f)
  GPUINFO_TIE(7, a, b, c, d, e, f, g)
  GPUINFO_TIE(8, a, b, c, d, e, f, g, h)
  GPUINFO_TIE(9, a, b, c, d, e, f, g, h, i)
  GPUINFO_TIE(10, a, b, c, d, e, f, g, h, i, j)
  GPUINFO_TIE(11, a, b, c, d, e, f, g, h, i, j, k)
  GPUINFO_TIE(12, a, b, c, d, e, f, g, h, i, j, k, l)
  GPUINFO_TIE(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  GPUINFO_TIE(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  GPUINFO_TIE(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  GPUINFO_TIE(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef GPUINFO_TIE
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
    return []<class... Members>(std::type_identity<std::tuple<Members&...>>) {
      return (can_carry<Members, T, Outer...>() && ...);
    }(std::type_identity<decltype(members_of(std::declval<T&>()))>{});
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
    std::apply([&](const auto&... members) { (write(bytes, members), ...); }, members_of(value));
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
    std::apply([&]<class... Members>(Members&... members) { ((members = read<Members>(bytes)), ...); },
               members_of(value));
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
