#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "core/output_file.hpp"
#include "node/survey.hpp"

namespace gpuinfo::cli {

enum class Format : std::uint8_t { table, json, junit, prometheus, html };
enum class Color : std::uint8_t { automatic, always, never };
enum class FailOn : std::uint8_t { fail, warn };

// The values of the options that all commands share.
struct Invocation {
  node::Scope scope;
  std::optional<Format> named_format;
  std::optional<std::string> output_file;
  Color color = Color::automatic;
  FailOn fail_on = FailOn::fail;
  bool verbose = false;
  bool quiet = false;
  bool log_calls = false;

  // For --watch. A command shows every round but the last through show_round. The last round is its final report.
  std::function<void()> begin_rounds;
  std::function<void(const Report&)> show_round;

  const OutputFile* opened_output = nullptr;  // null without --output FILE

  // The format from --format or --json, or else the one that the output file's extension suggests.
  [[nodiscard]] Format format() const;

  // An HTML page or a saved text report may be sent to someone else, so it has a heading that identifies the run.
  [[nodiscard]] bool has_heading() const;
};

std::vector<Option> common_options(Invocation& invocation);

}  // namespace gpuinfo::cli
