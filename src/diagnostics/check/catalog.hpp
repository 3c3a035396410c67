#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The one table of stages and check ids. `check` runs its stages in this order, --skip takes its ids from here, and
// the tables of docs/checks.md are generated from it.
namespace gpuinfo::check {

enum class Level : std::uint8_t { passive, quick, full };

const std::vector<std::string>& level_names();
std::string_view name_of(Level level);

// The load that a stage puts on the GPUs.
enum class Work : std::uint8_t { none, launch, memtest, burn, streams, benchmarks, peers };

// Whether --skip accepts a check. It refuses the checks that say whether the run itself can be trusted, and those that
// only other commands make.
enum class Skippable : std::uint8_t { no, yes };

// Checks that share a rule. The texts are Markdown.
struct CheckEntry {
  std::string_view ids;  // separated by spaces
  Skippable skippable;
  std::string_view rule;
  std::string remedy{};
};

struct Stage {
  std::string_view name;             // --skip with this name saves the stage's time
  std::optional<Level> first_level;  // none for the checks that only other commands make
  Work work;
  std::vector<CheckEntry> checks;

  [[nodiscard]] bool loads() const { return work != Work::none; }
};

const std::vector<Stage>& stages();
const Stage& stage_of(Work work);

// The values that --skip accepts: each skippable id, and its group (the part before the dot).
std::vector<std::string> skippable_ids();

}  // namespace gpuinfo::check
