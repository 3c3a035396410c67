#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/check_id.hpp"

// The loads that `check` puts on the GPUs, in their order.
namespace gpuinfo::check {

enum class Level : std::uint8_t { passive, quick, full };

const std::vector<std::string>& level_names();
std::string_view name_of(Level level);

enum class Work : std::uint8_t { launch, memtest, burn, streams, benchmarks, peers };

struct Stage {
  std::string_view name;  // --skip with this name saves the stage's time
  Work work;
  std::optional<CheckId> when_skipped{};  // reports the skip, unless the stage's only check already does
};

const std::vector<Stage>& stages();
const Stage& stage_of(Work work);

// The values that --skip accepts: each skippable id, and its group (the part before the dot).
std::vector<std::string> skippable_ids();

}  // namespace gpuinfo::check
