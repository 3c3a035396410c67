#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "node/gpu.hpp"

namespace gpuinfo::node {

// The GPUs that the user named with --device.
class Selection {
 public:
  // Selects all GPUs.
  Selection() = default;

  // Takes one or more selectors, separated by commas. A malformed selector is refused only in apply(), since only then
  // can the message list the valid ones.
  void add(std::string_view selectors);

  [[nodiscard]] bool was_given() const { return all_ || !selectors_.empty(); }
  [[nodiscard]] bool is_all() const { return all_ || selectors_.empty(); }
  [[nodiscard]] bool needs_cuda() const;

  // Throws UsageError unless all are selected.
  void require_all(std::string_view option) const;

  // False only if the index alone shows that the GPU is not selected, so that it need not be read.
  [[nodiscard]] bool may_include(NvmlIndex index, int gpu_count) const;

  // Whether no GPU outside these could change the outcome, so that the rest need not be waited for.
  [[nodiscard]] bool is_settled_by(const std::vector<const Gpu*>& gpus) const;

  // Drops the GPUs and MIG instances that are not selected. Throws UsageError.
  void apply(Node& node) const;

  // For a file, whose devices have nothing but a number. Throws UsageError.
  [[nodiscard]] std::vector<int> choose_numbers(const std::vector<int>& present) const;

 private:
  struct Malformed {};
  struct UuidPrefix {
    std::string text;
  };
  struct Selector {
    std::string text;
    std::variant<Malformed, NvmlIndex, CudaOrdinal, Rank, UuidPrefix, PciAddress> meaning;

    [[nodiscard]] bool matches(const Gpu& gpu) const;
    [[nodiscard]] bool could_match_unread(const Gpu& gpu) const;
    [[nodiscard]] std::vector<const Gpu*> find_in(const Node& node) const;
    [[nodiscard]] bool counts_by_cuda() const;
  };

  static Selector parse(std::string_view text);

  std::vector<Selector> selectors_;
  bool all_ = false;
};

}  // namespace gpuinfo::node
