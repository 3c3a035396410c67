#include "diagnostics/kernel/arguments.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include <fmt/format.h>

#include "core/heartbeat.hpp"
#include "core/input_file.hpp"
#include "core/quantities.hpp"
#include "core/text.hpp"
#include "kernels/hash.hpp"

namespace gpuinfo::kernel {
namespace {

constexpr std::uint64_t largest_array_bytes = 256 * GiB;

long double parse_number(std::string_view text, ScalarType type) {
  auto digits = lower_case(trim(text));
  if (digits == "true" || digits == "false") digits = digits == "true" ? "1" : "0";
  if (digits.starts_with('+')) digits.erase(0, 1);
  long double number = 0;
  const auto hex = digits.starts_with("0x") ? to_integer(digits.substr(2), 16) : std::nullopt;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  const std::string_view suffix{end, digits.data() + digits.size()};  // as in C++: 2.0f, 10u
  if (hex) {
    number = static_cast<long double>(*hex);
  } else if (error != std::errc{} || suffix.find_first_not_of("ful") != std::string_view::npos) {
    throw UsageError{fmt::format("\"{}\" is not a number.", text),
                     suffix.starts_with(',') ? "A comma is ambiguous: it may mark decimals or thousands." : ""};
  }
  if (std::uint64_t stored = 0; !store_scalar(type, number, &stored))
    throw UsageError{fmt::format("\"{}\" does not fit {}.", text, name_of(type))};
  return number;
}

void read_array(BoundArgument& array, const std::string& file_name) {
  InputFile file{file_name, largest_array_bytes};
  if (file.peek(6).starts_with("\x93NUMPY"))
    throw file.error("is not raw data", "It has a NumPy header.", "Write it with array.tofile().");
  array.fill = Fill::file;
  array.file_contents = file.read_rest();
  array.count = array.file_contents.size() / size_of(array.parameter.type);
  if (array.count == 0 || array.bytes() != array.file_contents.size()) {
    throw file.error(fmt::format("is not an array of {}", name_of(array.parameter.type)),
                     fmt::format("It has {}.", format_count(array.file_contents.size(), "byte")));
  }
}

void bind(BoundArgument& argument, std::string_view value) {
  const auto type = argument.parameter.type;
  if (!argument.parameter.is_array) {
    argument.number = parse_number(value, type);
  } else if (value.starts_with('@')) {
    read_array(argument, std::string{value.substr(1)});
  } else {
    const auto colon = value.find(':');
    const auto fill = colon == std::string_view::npos ? "zeros" : lower_case(trim(value.substr(colon + 1)));
    argument.count = parse_count(value.substr(0, colon), 1, largest_array_bytes / size_of(type));
    argument.fill = fill == "random" ? Fill::random : fill == "iota" ? Fill::iota : Fill::constant;
    if (argument.fill == Fill::constant)
      argument.number = fill == "zeros" ? 0 : fill == "ones" ? 1 : parse_number(fill, type);
  }
}

std::pair<BoundArgument*, std::string_view> split_assignment(std::vector<BoundArgument>& arguments,
                                                             std::string_view text) {
  const auto equals = text.find('=');
  const auto name = trim(text.substr(0, equals));
  const auto found =
      std::ranges::find_if(arguments, [&](const BoundArgument& each) { return each.parameter.name == name; });
  if (equals != std::string_view::npos && found != arguments.end()) return {&*found, trim(text.substr(equals + 1))};
  std::vector<std::string> names(arguments.size());
  std::ranges::transform(arguments, names.begin(), [](const BoundArgument& each) { return each.parameter.name; });
  throw UsageError{fmt::format("\"{}\" is not NAME=VALUE for a parameter.", text),
                   fmt::format("The signature has {}.", names.empty() ? "none" : join(names, ", "))};
}

// A pseudo-random number in [0, 1).
long double fraction(std::uint64_t index, std::uint64_t key) {
  return static_cast<long double>(kernels::scramble(index, key) >> 11U) * 0x1p-53L;
}

// Integers wrap around, as they would in a cast.
void store_wrapped(ScalarType type, std::uint64_t number, char* destination) {
  if (is_floating(type)) {
    std::ignore = store_scalar(type, static_cast<long double>(number), destination);
  } else {
    if (type == ScalarType::boolean) number %= 2;
    std::memcpy(destination, &number, size_of(type));
  }
}

}  // namespace

std::vector<BoundArgument> bind_arguments(std::vector<Parameter> parameters, const std::vector<std::string>& values,
                                          const std::vector<std::string>& saves) {
  std::vector<BoundArgument> arguments;
  for (auto& parameter : parameters) {
    if (parameter.name.empty()) parameter.name = std::to_string(arguments.size());
    arguments.push_back({std::move(parameter)});
  }

  std::vector<const BoundArgument*> bound;
  for (const auto& text : values) {
    const auto [argument, value] = split_assignment(arguments, text);
    if (std::ranges::count(bound, argument) > 0)
      throw UsageError{fmt::format("{} is given twice.", argument->parameter.name)};
    bound.push_back(argument);
    try {
      bind(*argument, value);
    } catch (const UsageError& error) {
      throw UsageError{fmt::format("--arg {}: {}", argument->parameter.name, error.problem().what), error.problem().why,
                       argument->parameter.is_array && !value.starts_with('@')
                           ? "An array is COUNT, COUNT:zeros, :ones, :iota, :random or :NUMBER, or @FILE."
                           : error.problem().remedy};
    }
  }
  for (const auto& argument : arguments) {
    if (std::ranges::count(bound, &argument) > 0) continue;
    const auto& name = argument.parameter.name;
    throw UsageError{fmt::format("{} has no value.", name), "",
                     fmt::format("Add --arg {}={}.", name, argument.parameter.is_array ? "COUNT:zeros" : "NUMBER")};
  }
  for (const auto& text : saves) {
    const auto [argument, file] = split_assignment(arguments, text);
    if (!argument->parameter.is_array)
      throw UsageError{fmt::format("{} is not an array, so it cannot be saved.", argument->parameter.name)};
    argument->save_to.emplace(std::string{file});
  }
  return arguments;
}

std::string initial_bytes(const BoundArgument& array, std::uint64_t guard_bytes, std::uint64_t key) {
  const auto type = array.parameter.type;
  const auto size = size_of(type);
  std::string bytes(array.bytes() + (2 * guard_bytes), '\0');

  // The guard bands hold ordinary numbers and never 0, so that a kernel that clears an element or adds to it changes
  // it.
  for (std::uint64_t offset = 0; offset < 2 * guard_bytes; offset += size) {
    auto* element = &bytes[offset < guard_bytes ? offset : offset + array.bytes()];
    if (is_floating(type)) {
      std::ignore = store_scalar(type, 1 + fraction(offset, ~key), element);
    } else {
      const auto noise = kernels::scramble(offset, ~key) | 0x42U;
      std::memcpy(element, &noise, size);
    }
  }

  if (array.fill == Fill::file) return bytes.replace(guard_bytes, array.bytes(), array.file_contents);
  for (std::uint64_t i = 0; i < array.count; ++i) {
    if (i % MiB == 0) beat();
    auto* element = &bytes[guard_bytes + (i * size)];
    if (array.fill == Fill::iota) {
      store_wrapped(type, i, element);
    } else if (array.fill == Fill::random && !is_floating(type)) {
      store_wrapped(type, kernels::scramble(i, key) % 100, element);
    } else {
      std::ignore = store_scalar(type, array.fill == Fill::random ? fraction(i, key) : array.number, element);
    }
  }
  return bytes;
}

}  // namespace gpuinfo::kernel
