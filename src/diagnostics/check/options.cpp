#include "diagnostics/check/options.hpp"

#include <algorithm>

namespace gpuinfo::check {

bool Options::skips(std::string_view id) const {
  if (id == "node.kernel_log" && skips("health.xid")) return true;  // scripts skip health.xid for the whole log
  return std::ranges::any_of(skipped,
                             [&](const std::string& each) { return id == each || id.starts_with(each + '.'); });
}

bool Options::runs(const Stage& stage) const {
  return stage.first_level && level >= *stage.first_level && !skips(stage.name);
}

std::vector<std::string> Options::skipped_stages() const {
  std::vector<std::string> names;
  for (const auto& stage : stages()) {
    // A stage that is named after a single check, such as bench.peer, already shows as that check's skip.
    const bool is_group = stage.name.find('.') == std::string_view::npos;
    if (stage.loads() && is_group && level >= *stage.first_level && skips(stage.name)) names.emplace_back(stage.name);
  }
  return names;
}

memtest::Options Options::memory_test() const {
  return {.run = {{level == Level::full ? memtest::Level::standard : memtest::Level::quick, {}, seed}}};
}

burn::Options Options::burn() const {
  return {.duration = Seconds{level == Level::full ? 30 : 0}, .seed = seed, .spares_a_job = true};
}

bench::Options Options::benchmarks() const {
  if (level == Level::full) return {};
  auto names = bench::expand_name("memory");
  names.insert(names.end(), {"host_to_device.pinned", "device_to_host.pinned"});
  return {names};
}

}  // namespace gpuinfo::check
