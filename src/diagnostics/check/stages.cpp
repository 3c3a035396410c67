#include "diagnostics/check/stages.hpp"

#include <algorithm>

#include "core/checks/load.hpp"

namespace gpuinfo::check {
const std::vector<std::string>& level_names() {
  static const std::vector<std::string> names{"passive", "quick", "full"};
  return names;
}

std::string_view name_of(Level level) {
  return level_names().at(static_cast<std::size_t>(level));
}

const std::vector<Stage>& stages() {
  static const std::vector<Stage> all{{"doctor", Work::launch},
                                      {"memtest", Work::memtest, checks::memtest_stage},
                                      {"stream", Work::streams, checks::stream_stage},
                                      {"bench", Work::benchmarks, checks::bench_stage},
                                      {"burn", Work::burn, checks::burn_stage},
                                      {"bench.peer", Work::peers}};
  return all;
}

const Stage& stage_of(Work work) {
  return *std::ranges::find(stages(), work, &Stage::work);
}

std::vector<std::string> skippable_ids() {
  std::vector<std::string> ids;
  for (const auto& check : checks::all()) {
    if (!check.skippable) continue;
    // Skipping all of "driver" would also skip driver.cuda.
    const auto group = check.id.substr(0, check.id.find('.'));
    if (group != "driver" && std::ranges::count(ids, group) == 0) ids.emplace_back(group);
    ids.emplace_back(check.id);
  }
  return ids;
}

}  // namespace gpuinfo::check
