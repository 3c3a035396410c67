#include "diagnostics/check/options.hpp"

#include <algorithm>

#include "core/checks/health.hpp"

namespace gpuinfo::check {
namespace {

bool is_among(std::string_view name, const std::vector<std::string>& skipped) {
  return std::ranges::any_of(skipped,
                             [&](const std::string& each) { return name == each || name.starts_with(each + '.'); });
}

}  // namespace

bool Options::skips(CheckId id) const {
  // Scripts skip health.xid for the whole log.
  return is_among(id.text(), skipped) || (id == checks::node_kernel_log && skips(checks::health_xid));
}

bool Options::runs(const Stage& stage) const {
  return loads() && !is_among(stage.name, skipped);
}

std::vector<CheckId> Options::skipped_stages() const {
  std::vector<CheckId> ids;
  for (const auto& stage : stages()) {
    if (loads() && !runs(stage) && stage.when_skipped) ids.push_back(*stage.when_skipped);
  }
  return ids;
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
  names.insert(names.end(), {"compute.fp32", "host_to_device.pinned", "device_to_host.pinned"});
  return {names};
}

}  // namespace gpuinfo::check
