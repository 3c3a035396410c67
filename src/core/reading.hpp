#pragma once

#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace gpuinfo {

struct Unknown {
  std::string reason;
  bool failed = false;  // true if the query failed; false if this card or platform simply lacks the value
};

// A value, or the reason why there is none. An unreadable counter must never turn into a zero.
template <class T>
class Reading {
 public:
  Reading() : Reading{Unknown{"gpuinfo did not get as far as reading it", true}} {}
  Reading(T value) : value_{std::move(value)} {}
  Reading(Unknown unknown) : unknown_{std::move(unknown)} {}

  explicit operator bool() const { return value_.has_value(); }
  const T& operator*() const { return value_.value(); }
  T& operator*() { return value_.value(); }
  const T* operator->() const { return &**this; }
  T* operator->() { return &**this; }

  [[nodiscard]] bool failed() const { return !*this && unknown().failed; }
  [[nodiscard]] const Unknown& unknown() const { return unknown_; }
  [[nodiscard]] const std::string& reason() const { return unknown().reason; }
  [[nodiscard]] T value_or(const T& fallback) const { return *this ? **this : fallback; }
  [[nodiscard]] bool is(const T& value) const { return *this && **this == value; }

  // Applies a function or member pointer to the value; an unknown keeps its reason.
  template <class Function>
  [[nodiscard]] auto map(const Function& function) const {
    using Mapped = Reading<std::remove_cvref_t<std::invoke_result_t<const Function&, const T&>>>;
    return *this ? Mapped{std::invoke(function, **this)} : Mapped{unknown()};
  }

  // As map, for a function that itself returns a Reading.
  template <class Function>
  [[nodiscard]] auto and_then(const Function& function) const {
    using Mapped = std::remove_cvref_t<std::invoke_result_t<const Function&, const T&>>;
    return *this ? Mapped{std::invoke(function, **this)} : Mapped{unknown()};
  }

 private:
  // Not a std::variant, which is slow to compile for each of so many types.
  std::optional<T> value_;
  Unknown unknown_;
};

// The reason of the first reading that has no value, if any. A failed query takes precedence over a value that the card
// lacks, since only a failure forbids a pass.
template <class... Values>
std::optional<Unknown> first_unknown(const Reading<Values>&... readings) {
  std::optional<Unknown> found;
  const auto look_at = [&](const auto& reading) {
    if (!reading && (!found || (reading.failed() && !found->failed))) found = reading.unknown();
  };
  (look_at(readings), ...);
  return found;
}

// The first of the readings that failed, if any.
template <class... Values>
std::optional<Unknown> first_failure(const Reading<Values>&... readings) {
  auto found = first_unknown(readings...);
  return found && found->failed ? found : std::nullopt;
}

}  // namespace gpuinfo
