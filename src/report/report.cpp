#include "report/report.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <map>

#include <fmt/format.h>

#include "core/text.hpp"
#include "gpuinfo/version.hpp"

namespace gpuinfo::report {
namespace {

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

Status status_of(CheckStatus status) {
  switch (status) {
    case CheckStatus::skip:
    case CheckStatus::pass: return Status::pass;
    case CheckStatus::warn: return Status::warn;
    case CheckStatus::fail: return Status::fail;
    case CheckStatus::incomplete: break;
  }
  return Status::incomplete;
}

Status status_of(const Problem& problem) {
  if (problem.blames_gpu()) return Status::fail;
  switch (problem.kind) {
    case ErrorKind::usage: return Status::error;
    case ErrorKind::no_driver:
    case ErrorKind::no_device:
    case ErrorKind::unavailable: return Status::unavailable;
    default: return Status::incomplete;
  }
}

}  // namespace

std::string_view gpuinfo_version() {
  static const auto version =
      fmt::format("{}.{}.{}", GPUINFO_VERSION_MAJOR, GPUINFO_VERSION_MINOR, GPUINFO_VERSION_PATCH);
  return version;
}

std::string utc_text(Seconds unix_time) {
  const auto whole = static_cast<std::time_t>(std::clamp(unix_time.count(), 0.0, 1e11));
  std::tm utc{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&whole, &utc))};
}

std::string_view name_of(Status status) {
  constexpr std::array names{"pass", "warn", "incomplete", "unavailable", "error", "fail"};
  return names.at(static_cast<std::size_t>(status));
}

std::string_view name_of(CheckStatus status) {
  return status == CheckStatus::skip ? "skip" : name_of(status_of(status));
}

std::string_view name_of(ErrorKind kind) {
  constexpr std::array names{"usage",        "no_driver", "no_device", "unavailable", "out_of_memory",
                             "device_fault", "hang",      "stopped",   "internal"};
  return names.at(static_cast<std::size_t>(kind));
}

Record DeviceReport::identity() const {
  auto fields = Record{}
                    .add_data("index", index)
                    .add_data("uuid", uuid)
                    .add_data("name", name)
                    .add_data("pci_address", pci_address);
  return file.empty() ? fields : fields.add_data("file", file);
}

std::string DeviceReport::title() const {
  auto short_uuid = uuid.value_or("?").substr(0, 12);
  if (!index) return uuid ? short_uuid : "GPU";
  if (!file.empty()) return fmt::format("{} GPU {}", file, *index);
  return short_uuid.starts_with("MIG-") ? fmt::format("GPU {} {}", *index, short_uuid) : fmt::format("GPU {}", *index);
}

Report::Report(std::string command_name)
    : command{std::move(command_name)}, host{host_name()}, time{utc_text(started.time_since_epoch())} {}

std::vector<PlacedCheck> Report::all_checks() const {
  std::vector<PlacedCheck> placed;
  placed.reserve(checks.size());
  for (const auto& check : checks) placed.push_back({nullptr, &check});
  for (const auto& device : devices) {
    for (const auto& check : device.checks) placed.push_back({&device, &check});
  }
  return placed;
}

std::vector<MergedCheck> Report::merged_checks(const std::function<bool(const Check&)>& is_wanted) const {
  std::vector<MergedCheck> merged;
  std::map<std::tuple<std::string_view, CheckStatus, std::string_view>, std::size_t> position_of;
  for (const auto& [device, check] : all_checks()) {
    if (!is_wanted(*check)) continue;
    const auto [known, is_new] =
        position_of.try_emplace({check->id.text(), check->status, check->message}, merged.size());
    if (is_new) merged.push_back({check, ""});
    if (device == nullptr) continue;
    auto& place = merged[known->second].place;
    const auto title = device->title();
    constexpr std::string_view shared_start = "GPU ";
    place += place.empty() ? title : ',' + title.substr(title.starts_with(shared_start) ? shared_start.size() : 0);
  }
  return merged;
}

Status Report::status() const {
  if (signal) return Status::incomplete;
  Status worst = error ? status_of(*error) : Status::pass;
  for (const auto& placed : all_checks()) worst = std::max(worst, status_of(placed.check->status));
  return worst;
}

int Report::exit_code(bool fail_on_warning) const {
  if (job_exit_code) return *job_exit_code;
  if (signal) return 128 + *signal;
  switch (status()) {
    case Status::pass: return 0;
    case Status::warn: return fail_on_warning ? 1 : 0;
    case Status::fail: return 1;
    case Status::error: return 2;
    case Status::unavailable: return 3;
    case Status::incomplete: break;
  }
  return 4;
}

std::string Report::verdict() const {
  const auto heading = upper_case(name_of(status()));
  const auto placed = all_checks();
  const auto weight = [](const PlacedCheck& each) { return status_of(each.check->status); };
  const auto worst = std::ranges::max_element(
      placed, {}, [&](const PlacedCheck& each) { return std::pair{weight(each), !each.check->incidental}; });
  const Status worst_status = worst == placed.end() ? Status::pass : weight(*worst);

  if (error && status_of(*error) >= worst_status) return fmt::format("{}: {}", heading, error->summary());
  if (!brief.cause.empty()) return fmt::format("{}: {}", heading, brief.cause);
  if (worst_status == Status::pass) {
    if (signal) return fmt::format("{}: Stopped by signal {}.", heading, *signal);
    return success.empty() ? heading : fmt::format("{}: {}", heading, success);
  }
  const auto others = std::ranges::count_if(placed, [&](const PlacedCheck& each) {
    return each.check != worst->check && weight(each) == worst_status && !each.check->incidental;
  });
  return fmt::format("{}: {}{}{}", heading, worst->device == nullptr ? "" : worst->device->title() + ": ",
                     worst->check->message, others == 0 ? "" : fmt::format(" (and {} more)", others));
}

}  // namespace gpuinfo::report
