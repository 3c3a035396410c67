#include "job/formats/migration.hpp"

#include "core/cancellation.hpp"
#include "job/model/running_totals.hpp"

namespace gpuinfo::job::formats {
namespace {

model::Trends trends_of(const model::DeviceRecording& device, const std::vector<bool>& is_in_trend) {
  model::RunningTotals totals;
  for (const auto& event : device.events) {
    cancellation_point(model::analysing);
    if (event.action == model::Action::free) totals.free(event.address, event.time);
    if (event.action == model::Action::allocate)
      totals.allocate({event.address, event.bytes, 0, event.stack, 0, is_in_trend[event.stack]}, event.time);
  }
  auto trends = totals.trends();
  if (!device.events.empty()) trends.until = device.events.back().time;
  return trends;
}

}  // namespace

model::RunRecording migrate_format_1(model::RunRecording run) {
  const Unknown unrecorded{"a recording of format 1 does not have it"};
  run.host = {unrecorded, unrecorded};
  for (auto& pool : run.pools) pool.recording.is_of_whole_run = false;
  std::vector<bool> is_in_trend(run.driver.stacks.size());
  for (model::StackId stack = 0; stack < is_in_trend.size(); ++stack)
    is_in_trend[stack] = model::pool_behind(run.driver, stack) != model::Pool::pytorch;
  for (auto& [place, device] : run.driver.devices) device.trends = trends_of(device, is_in_trend);
  return run;
}

}  // namespace gpuinfo::job::formats
