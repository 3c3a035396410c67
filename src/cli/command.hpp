#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/report_types.hpp"
#include "core/quantities.hpp"

namespace gpuinfo::cli {

struct Invocation;

// What an option's value is, for the help and for shell completion.
enum class Takes : std::uint8_t { nothing, text, file, directory, devices, command };

// Commands describe their options with this struct, not with CLI11, which only command_line.cpp includes. CLI11's
// number parsing has traps, and its header is slow to compile.
struct Option {
  std::string names;  // "-d,--device", or a bare word for a positional argument
  std::string value_name;
  std::string help;
  std::function<void(std::string_view)> set;  // throws UsageError
  Takes takes = Takes::text;
  std::vector<std::string> choices{};
  bool repeats = false;
  bool required = false;
  bool is_gpu_memory = false;

  [[nodiscard]] bool is_argument() const { return !names.starts_with('-'); }
  [[nodiscard]] std::string long_name() const { return names.substr(names.rfind(',') + 1); }
};

struct Example {
  std::string arguments;
  std::string purpose;
};

struct Command {
  std::string name;
  std::string summary;
  std::string description;
  std::vector<Option> options;
  std::vector<Example> examples;

  // Fills in the report. If it throws, whatever it has added so far is still shown.
  std::function<void(const Invocation&, Report&)> run;
  bool leaves_stdout_to_job = false;  // if so, the report goes to stderr
};

// Binds a command's function to the settings that its options write to, and keeps the settings alive.
template <class Settings>
auto with_settings(std::shared_ptr<Settings> settings, void (*run)(const Settings&, const Invocation&, Report&)) {
  return [settings = std::move(settings), run](const Invocation& invocation, Report& report) {
    run(*settings, invocation, report);
  };
}

Option flag(std::string names, std::string help, bool& target);

Option required(Option option);
// Marks an option whose value is an amount of GPU memory. A small number without a unit then gets a warning: it means
// bytes, but nvidia-smi's users think in MiB.
Option gpu_memory(Option option);

template <class Target, class Parse>
Option value(std::string names, std::string value_name, std::string help, Target& target, const Parse& parse) {
  return {std::move(names), std::move(value_name), std::move(help),
          [&target, parse = std::decay_t<const Parse&>{parse}](std::string_view text) { target = parse(text); }};
}

template <class Target>
Option count(std::string names, std::string help, Target& target, std::uint64_t least, std::uint64_t most) {
  return value(std::move(names), "N", std::move(help), target,
               [=](std::string_view text) { return parse_count(text, least, most); });
}

template <class Target>
Option file(std::string names, std::string help, Target& target) {
  auto option =
      value(std::move(names), "FILE", std::move(help), target, [](std::string_view text) { return std::string{text}; });
  option.takes = Takes::file;
  return option;
}

// One or more file names, as positional arguments.
Option files(std::string help, std::vector<std::string>& target);

// Another program's command line: everything after `--`, or from the first word that is not an option.
Option command_words(std::string help, std::vector<std::string>& target);

// The position of a word among the choices, ignoring case. Throws UsageError if the word is not among them.
std::size_t choose(std::string_view word, std::span<const std::string> choices);

// `choices` must be in the order of the target's enumerators.
template <class Target>
Option choice(std::string names, std::string value_name, std::string help, Target& target,
              std::vector<std::string> choices) {
  using Enumeration = decltype(std::optional{target})::value_type;  // Target may be a std::optional
  auto option = value(std::move(names), std::move(value_name), std::move(help), target,
                      [choices](std::string_view word) { return static_cast<Enumeration>(choose(word, choices)); });
  option.choices = std::move(choices);
  return option;
}

// Any number of the choices, separated by commas or given by repeating the option.
Option some_of(std::string names, std::string value_name, std::string help, std::vector<std::string>& target,
               std::vector<std::string> choices);

// The candidate that the word is most likely a misspelling of.
std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates);

}  // namespace gpuinfo::cli
