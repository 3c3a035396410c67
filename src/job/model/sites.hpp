#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/reading.hpp"
#include "job/model/frames.hpp"
#include "job/model/history.hpp"

// Attributes each allocation to the line that the user can change.
namespace gpuinfo::job::model {

// A frame's index plus one, or 0 for allocations without a stack.
using SiteId = std::uint32_t;

struct LibraryLine {
  SiteId line = 0;
  std::uint64_t bytes = 0;
};

struct SiteUse {
  SiteId site = 0;
  std::uint64_t bytes_at_peak = 0;
  std::uint64_t bytes_at_end = 0;
  std::uint64_t blocks_at_peak = 0;
  std::uint64_t blocks_at_end = 0;
  StackId stack = no_stack;  // of its largest allocation
  // The library lines called from this site that hold the most at the peak, the largest first.
  std::vector<LibraryLine> library_lines{};
};

// The test that the stack is in, or else the outermost of the user's functions other than main.
Reading<std::string> calling_function(const Recording& recording, StackId stack);

class Sites {
 public:
  explicit Sites(const Recording& recording);

  // The innermost frame of the user's own code. A backward pass has none, and gets its autograd node.
  [[nodiscard]] SiteId of(StackId stack) const { return of_stack_[stack].site; }

  // The innermost frame of the user's code outside the model, which is the line that called the model.
  [[nodiscard]] SiteId caller_of(StackId stack) const { return of_stack_[stack].caller; }

  // The innermost frame of a library under the site, or else of the framework; the site itself if there is neither.
  [[nodiscard]] SiteId library_line_of(StackId stack) const { return of_stack_[stack].library_line; }

  [[nodiscard]] std::optional<Frame> frame(SiteId site) const;
  [[nodiscard]] std::string name(SiteId site) const;
  [[nodiscard]] std::string brief_name(SiteId site) const;

  // The largest first.
  [[nodiscard]] std::vector<SiteUse> uses(const History& history, Moment peak,
                                          const std::map<StackId, BlockTotal>& held_at_exit) const;

 private:
  struct Attribution {
    SiteId site = 0;
    SiteId caller = 0;
    SiteId library_line = 0;
  };

  const Recording* recording_;
  std::vector<Attribution> of_stack_;
};

}  // namespace gpuinfo::job::model
