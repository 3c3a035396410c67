#include "cli/help.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/text.hpp"
#include "report/formats/text_layout.hpp"

namespace gpuinfo::cli {
namespace {

constexpr std::size_t page_width = 80;

std::string two_columns(std::string left, std::size_t left_width, std::string_view right) {
  std::string text;
  if (!left.empty() && left.size() + 2 > left_width) text = fmt::format("  {}\n", std::exchange(left, ""));
  for (const auto& line : report::wrap(right, page_width - 2 - left_width)) {
    text += fmt::format("  {:<{}}{}\n", std::exchange(left, ""), left_width, line);
  }
  return text;
}

std::string option_list(std::string_view heading, std::span<const Option> options) {
  if (options.empty()) return "";
  auto text = fmt::format("\n{}:\n", heading);
  for (const auto& option : options) text += two_columns(synopsis_of(option), 25, explanation_of(option));
  return text;
}

std::string example_text(const Example& example) {
  return fmt::format("  # {}\n  gpuinfo {}\n", example.purpose, example.arguments);
}

}  // namespace

std::string synopsis_of(const Option& option) {
  if (option.is_argument()) return option.value_name + (option.repeats ? "..." : "");
  const auto names = split(option.names, ',');
  return std::string{trim(fmt::format("{} {}", join({names.begin(), names.end()}, ", "), option.value_name))};
}

std::string synopsis_of(const Command& command) {
  auto text = fmt::format("gpuinfo {} [OPTIONS]", command.name);
  for (const auto& option : command.options) {
    if (option.takes == Takes::command) {
      text += " -- " + synopsis_of(option);
    } else if (option.is_argument()) {
      text += option.required ? fmt::format(" {}", synopsis_of(option)) : fmt::format(" [{}]", synopsis_of(option));
    }
  }
  return text;
}

std::string explanation_of(const Option& option) {
  constexpr std::size_t most_listed = 16;
  if (option.choices.empty() || option.choices.size() > most_listed) return option.help;
  return fmt::format("{}: {}", option.help, join(option.choices, ", "));
}

std::string general_help(std::span<const Command> commands, std::span<const Option> common) {
  auto text = fmt::format("{}.\n\nUsage: gpuinfo [COMMAND] [OPTIONS]\n\nCommands:\n", tagline);
  for (const auto& command : commands) text += two_columns(command.name, 13, command.summary);
  text += option_list("Options", common);
  text += "\nExit codes: 0 pass, 1 fault, 2 bad usage, 3 no usable GPU, 4 incomplete.\n\nExamples:\n";
  for (const auto& command : commands) text += fmt::format("  gpuinfo {}\n", command.examples.front().arguments);
  return text;
}

std::string command_help(const Command& command, std::span<const Option> common) {
  auto text =
      fmt::format("{}\n\nUsage: {}\n", join(report::wrap(command.description, page_width), "\n"), synopsis_of(command));
  std::vector<std::string> common_names(common.size());
  std::ranges::transform(common, common_names.begin(), &Option::long_name);
  text += option_list("Options", command.options) + "\nCommon options (see gpuinfo --help):\n" +
          two_columns("", 0, join(common_names, ", ")) + "\nExamples:\n";
  for (const auto& example : command.examples) text += example_text(example);
  return text;
}

}  // namespace gpuinfo::cli
