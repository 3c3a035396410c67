#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/invocation.hpp"
#include "cli/views/node.hpp"
#include "core/units.hpp"

namespace gpuinfo::cli {

// Lines on stderr that are redrawn in place and wiped at the end. They show only on a terminal.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(const Invocation& invocation);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  // Whether the display is enabled, and enough time has passed to redraw it.
  [[nodiscard]] bool due() const;
  void draw(const std::vector<std::string>& lines);

 private:
  bool enabled_;
  std::size_t lines_shown_ = 0;
  std::optional<Stopwatch> since_drawn_;
};

// Shows a line for each GPU.
template <class Result>
load::Observer<Result> progress_of(ProgressDisplay& display, std::string (*describe)(const Result&)) {
  return [&display, describe](const load::NodeRun<Result>& run) {
    if (!display.due()) return;
    std::vector<std::string> lines;
    for (const auto& [gpu, result, watch] : run.gpus) {
      if (!gpu.problem) lines.push_back(title_of(gpu) + "  " + (result ? describe(*result) : "starting"));
    }
    display.draw(lines);
  };
}

}  // namespace gpuinfo::cli
