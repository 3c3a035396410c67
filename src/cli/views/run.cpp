#include "cli/views/run.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "cli/views/crash.hpp"
#include "cli/views/snapshot_pictures.hpp"
#include "core/checks/job.hpp"
#include "core/text.hpp"

namespace gpuinfo::cli {
namespace {

using job::diagnose::GpuAnalysis;
using job::diagnose::RunProfile;
using job::model::Holder;

template <class T>
Reading<T> known_or(const std::optional<T>& value, const char* reason) {
  return value ? Reading<T>{*value} : Reading<T>{Unknown{reason}};
}

Reading<std::string> text_or(const std::string& text, const char* reason) {
  return known_or(text.empty() ? std::nullopt : std::optional{text}, reason);
}

Table holder_table(const std::vector<job::model::Holder>& holders, const char* key, const char* label) {
  Table table{.shown_rows = 8};
  for (const auto& holder : holders) {
    constexpr const char* unread = "it could not be read";
    table.rows.push_back(Record{}
                             .add("pid", "PID", holder.pid)
                             .add_data("name", text_or(holder.name, unread))
                             .add("user", "User", text_or(holder.user, unread))
                             .add(key, label, holder.bytes)
                             .add("command", "Command", text_or(holder.command, unread))
                             .shortenable());
  }
  return table;
}

std::uint64_t bytes_outside_pools(const job::diagnose::PeakLedger& ledger) {
  auto bytes = ledger.other_requests_bytes;
  for (const auto& share : ledger.other_pools) bytes = saturating_subtract(bytes, share.reserved_bytes);
  return bytes;
}

void add_ledger(Record& body, const job::diagnose::PeakLedger& ledger) {
  const bool has_pytorch = ledger.tensors_bytes + ledger.pytorch_cache_bytes + ledger.pytorch_undivided_bytes > 0;
  Record fields;
  Table table;
  const auto show = [&](const std::string& label, const Reading<std::uint64_t>& bytes) {
    if (bytes.is(0)) return;
    auto& row = table.rows.emplace_back().show("Held by", label).add("bytes", "Size", bytes).show("Share", "");
    if (bytes) row.with_meter(ratio(*bytes, ledger.total_bytes), 20);
  };
  const auto add = [&](const char* key, const char* label, const Reading<std::uint64_t>& bytes) {
    fields.add_data(key, bytes);
    show(label, bytes);
  };
  add("tensors_bytes", "Tensors", ledger.tensors_bytes);
  add("pytorch_cache_bytes", "PyTorch's cache", ledger.pytorch_cache_bytes);
  add("pytorch_undivided_bytes", "PyTorch, tensors and cache", ledger.pytorch_undivided_bytes);
  job::model::PoolShare in_pools;
  for (const auto& [pool, reserved_bytes, used_bytes] : ledger.other_pools) {
    in_pools.reserved_bytes += reserved_bytes;
    in_pools.used_bytes += used_bytes;
    show(fmt::format("{}'s arrays", name_of(pool)), used_bytes);
    show(fmt::format("The rest of {}'s pool", name_of(pool)), reserved_bytes - used_bytes);
  }
  fields.add_data("other_requests_bytes", ledger.other_requests_bytes)
      .add_data("pool_arrays_bytes", in_pools.used_bytes)
      .add_data("pool_cache_bytes", in_pools.reserved_bytes - in_pools.used_bytes);
  show(has_pytorch || !ledger.other_pools.empty() ? "Other libraries" : "The job's allocations",
       bytes_outside_pools(ledger));
  add("context_and_rest_bytes", "CUDA context and other", ledger.context_and_rest_bytes);
  table.rows.push_back(Record{}.show("Held by", "Total").add("bytes", "Size", ledger.total_bytes));
  body.add_data("ledger", fields.add_data("total_bytes", ledger.total_bytes)).show("Memory at the peak", table);
}

Record card_fields(const job::model::Policy& policy, const job::model::RunGpu& gpu) {
  return Record{}
      .add_data("card_bytes", known_or(policy.card_bytes, "--card was not given"))
      .add("peak_spilled_bytes", "Spilled to the host",
           policy.spills ? Reading{gpu.card.peak_spilled_bytes} : Unknown{"--spill was not given"})
      .shown_if(policy.spills);
}

Record outside_fields(const job::model::RunGpu& gpu) {
  const auto& view = gpu.outside;
  const auto& failures = view.at_failures;
  Record fields;
  fields
      .add_data("total_bytes",
                known_or(gpu.total_bytes > 0 ? std::optional{gpu.total_bytes} : std::nullopt, "it was not read"))
      .add("peak_used_bytes", "Peak used, sampled", view.peak_used_bytes)
      .shown_if(view.peak_used_bytes)
      .add("mean_utilization_ratio", "The GPU's mean utilisation",
           known_or(view.mean_utilization, "it was not sampled"))
      .shown_if(view.mean_utilization)
      .add("slowdowns", "Throttle reasons", List{{view.slowdowns.begin(), view.slowdowns.end()}})
      .hidden_if(view.slowdowns.empty())
      .add("processes", "The job's processes", holder_table(view.processes, "peak_used_bytes", "Peak"))
      .shown_at(summary_if(view.processes.size() > 1))
      .add("neighbours", "Other processes", holder_table(view.neighbours, "peak_used_bytes", "Peak"))
      .shown_if(failures.empty());
  return fields.add("neighbours_at_failure", "Other processes at the last failure",
                    holder_table(failures.empty() ? std::vector<job::model::Holder>{} : failures.back().others,
                                 "used_bytes", "Memory"));
}

Record pool_fields(const job::diagnose::PoolAnalysis& pool, int place, const SnapshotDetail& detail) {
  return Record{}
      .add_data("name", key_of(pool.recorded->pool))
      .add_data("pid", pool.recorded->pid)
      .add_data("rank", known_or(pool.recorded->rank, "RANK was not set"))
      .append(snapshot_fields(*pool.profile, place, pool.analysis, detail))
      .add_data("peak_allocated_bytes", pool.peak_allocated_bytes)
      .add("limit_bytes", "The pool's limit", known_or(pool.limit_bytes, "the pool did not tell of one"))
      .shown_if(pool.limit_bytes);
}

// Of each library's pools, only the first gets a full section. Every pool also gets a table row, which has the full
// data in JSON and is shown if there are several.
void add_pools(Record& body, const job::diagnose::GpuAnalysis& analysis, const SnapshotDetail& detail) {
  using job::model::Pool;
  const bool has_several = analysis.pools.size() > 1;
  Table pools;
  Table pytorch_pools;
  Record sections;
  std::set<Pool> shown;
  std::vector<job::diagnose::Footprint> footprints;
  for (const auto& each : analysis.pools) {
    const auto kind = each.recorded->pool;
    const auto& failures = each.analysis.out_of_memory;
    const auto fields = pool_fields(each, analysis.place, detail);
    pools.rows.push_back(Record{}
                             .show("Process", each.title())
                             .show("Library", name_of(kind))
                             .add("tensors_bytes", "Peak requested", each.analysis.peak_requested_bytes)
                             .show("Out of memory", failures.empty() ? "-" : name_of(failures.back().diagnosis))
                             .append(fields, Detail::hidden));
    if (kind == Pool::pytorch) {
      pytorch_pools.rows.push_back(pools.rows.back());
      footprints.push_back(footprint_of(each.title(), analysis.place, each.analysis, each.profile->sites));
    }
    if (!shown.insert(kind).second) continue;
    const auto label = fmt::format("Inside {}{}", name_of(kind), has_several ? ": " + each.title() : "");
    sections.add(kind == Pool::pytorch ? report::Key{"pytorch"} : std::nullopt, label, fields);
  }
  if (!shown.contains(Pool::pytorch)) sections.add_data("pytorch", Unknown{"no tensor of PyTorch's was recorded"});
  add_side_by_side(body, footprints);
  body.add("pools", "The job's pools", pools)
      .shown_if(has_several)
      .add_data("pytorch_processes", pytorch_pools)
      .append(sections);
}

// The driver's refusals, and then those of the pools that have no section under `pytorch`.
Record failure_fields(const job::diagnose::RunProfile& profile, const job::diagnose::GpuAnalysis& analysis,
                      const job::diagnose::Analysis& driver) {
  Table table{.shown_rows = 10};
  const auto failed = find_failure(profile, analysis);
  for (const auto& refusal : driver.out_of_memory) {
    // The driver sees only a pool's segments. If the pool gave up, it knows why.
    const bool pool_knows =
        failed && failed->pool != nullptr && !refusal.survived &&
        pool_behind(profile.driver.recording, refusal.request.stack) == failed->pool->recorded->pool;
    table.rows.push_back(refusal_fields(refusal, profile.driver.sites)
                             .append(pool_knows
                                         ? cause_fields(failed->analysis->out_of_memory.back(), failed->profile->sites)
                                         : cause_fields(refusal, profile.driver.sites))
                             .add_data("pool", Unknown{"the driver refused it"}));
  }
  auto count = driver.out_of_memory_count;
  for (const auto& each : analysis.pools) {
    if (each.recorded->pool == job::model::Pool::pytorch) continue;
    for (auto& row : failure_table(*each.profile, each.analysis).rows)
      table.rows.push_back(row.add_data("pool", key_of(each.recorded->pool)));
    count += each.analysis.out_of_memory_count;
  }
  return Record{}.add("out_of_memory", "Out of memory", table).add_data("out_of_memory_count", count);
}

void add_without_driver_view(Record& body, const job::model::OutsideView& outside, Seconds duration) {
  const Unknown untraced{"the driver's view did not see this GPU"};
  body.add_data("peak_requested_bytes", untraced)
      .add_data("requested_bytes", untraced)
      .add_data("sites", Table{})
      .add_data("out_of_memory", Table{})
      .add_data("leak", untraced);
  const auto& samples = outside.used_bytes_over_time;
  if (samples.size() < 2) return;
  picture::MemoryTimeline timeline{{"Time", Unit::seconds}, {}, {"used"}};
  for (const auto bytes : samples) {
    timeline.positions.push_back(duration.count() * ratio(timeline.positions.size(), samples.size() - 1));
    timeline.used.values.push_back(static_cast<double>(bytes));
  }
  body.draw("Memory in use over time, sampled", {timeline});
}

}  // namespace

Record job_fields(const job::model::JobOutcome& job, const job::model::HostMemory& host) {
  return Record{}
      .add_data("command", List{{job.command.begin(), job.command.end()}})
      .add_data("pid", job.pid)
      .add_data("exit_code",
                known_or(job.exit_code, job.is_running ? "it is still running" : "only its parent learns it"))
      .add_data("signal", known_or(job.signal, "it was not seen to end by a signal"))
      .add_data("seconds", job.duration)
      .add_data("running", job.is_running)
      .add_data("peak_host_bytes", host.peak_bytes)
      .add_data("oom_killed", host.ended_by_oom_killer);
}

Record need_fields(const Reading<job::diagnose::Need>& need) {
  using job::diagnose::Need;
  const auto expandable = need.and_then([](const Need& each) {
    return known_or(each.expandable_bytes, "no pool was replayed that could switch to expandable segments");
  });
  return Record{}
      .add("needed_bytes", "Smallest card that fits", need.map(&Need::bytes))
      .shown_if(need)
      .shown_as(need ? describe(*need) + (need->caveat.empty() ? "" : ", since " + need->caveat) : "")
      .add_data("needed_basis", need.map([](const Need& each) { return std::string{name_of(each.basis)}; }))
      .add("needed_with_expandable_segments_bytes", "With expandable segments", expandable)
      .shown_if(expandable)
      .shown_at(summary_if(expandable && ratio(*expandable, need->bytes) < 0.98));
}

Record host_fields(const job::diagnose::RunProfile& profile) {
  const auto growth = find_host_growth(profile);
  const auto& peak = profile.run.host.peak_bytes;
  return Record{}
      .add("peak_bytes", "Host memory at its peak", peak)
      .shown_if(peak)
      .add("growth_bytes_per_second", "Its steady growth",
           growth ? Reading{growth->bytes_per_second} : Unknown{"it was not seen to grow steadily"})
      .shown_if(growth);
}

std::vector<Check> checks_of_views(const job::model::RunRecording& run) {
  std::vector<Check> checks;
  for (const auto& [view, message, remedy] : run.gaps) {
    const std::array ids{checks::run_outside_view, checks::run_driver_view, checks::run_pytorch_view,
                         checks::run_pool_view, checks::run_python_stacks};
    const auto id = ids.at(static_cast<std::size_t>(view));
    const auto earlier = std::ranges::find(checks, id, &Check::id);
    if (earlier == checks.end()) {
      checks.push_back({id, CheckStatus::warn, message, remedy, true});
    } else {
      earlier->message += ' ' + message;
      earlier->remedy = trim(earlier->remedy + ' ' + remedy);
    }
  }
  return checks;
}

std::vector<Check> checks_of(const job::diagnose::GpuFindings& findings, const JobCheckIds& ids) {
  std::vector checks{check_from(ids.out_of_memory, findings.out_of_memory)};
  if (findings.crash) {
    auto& crash = checks.emplace_back(check_from(ids.crash, *findings.crash));
    crash.status = std::min(crash.status, ids.gravest_crash);
  }
  if (findings.leak) checks.push_back(check_from(ids.leak, *findings.leak));
  if (findings.jax_preallocation)
    checks.push_back(check_from(checks::run_jax_preallocation, *findings.jax_preallocation));
  if (findings.card) checks.push_back(check_from(checks::run_card, *findings.card));
  if (findings.spill) checks.push_back(check_from(checks::run_spill, *findings.spill));
  if (findings.peak) checks.push_back(check_from(ids.peak, *findings.peak));
  return checks;
}

DeviceReport report_on_gpu(const job::diagnose::RunProfile& profile, const job::diagnose::GpuAnalysis& analysis,
                           const SnapshotDetail& detail) {
  const auto& gpu = *analysis.gpu;
  constexpr const char* unlisted = "NVML did not show this GPU";
  DeviceReport device{known_or(gpu.index, unlisted), text_or(gpu.uuid, unlisted), text_or(gpu.name, unlisted),
                      text_or(gpu.pci_address, unlisted)};

  auto& body = device.body;
  body.append(crash_fields(profile, analysis));
  if (analysis.ledger) add_ledger(body, *analysis.ledger);
  body.append(need_fields(analysis.need)).append(card_fields(profile.run.policy, gpu)).append(outside_fields(gpu));
  Record at_driver;
  if (analysis.driver) {
    const auto leak = analysis.leak(profile);
    at_driver.append(failure_fields(profile, analysis, *analysis.driver))
        .append(leak ? leak_fields(*leak->profile, *leak->analysis, leak->until_full)
                     : leak_fields(profile.driver, *analysis.driver, {}))
        .append(memory_fields(profile.driver, analysis.place, *analysis.driver, detail));
  } else {
    add_without_driver_view(body, gpu.outside, profile.run.job.duration);
  }
  body.append(at_driver, analysis.pools.empty() ? Detail::summary : Detail::hidden);
  add_pools(body, analysis, detail);
  if (analysis.ledger && !analysis.pools.empty()) {
    // The driver's allocations are mostly the pools' segments, which add little to the arrays already shown.
    const bool other_libraries_matter = 10 * bytes_outside_pools(*analysis.ledger) > analysis.ledger->total_bytes;
    body.show("Allocations at the driver level", at_driver).shown_at(summary_if(other_libraries_matter));
  }
  return device;
}

std::string describe_peak(const DeviceReport& device, const job::diagnose::GpuAnalysis& analysis) {
  const auto& used = analysis.gpu->outside.peak_used_bytes;
  if (!analysis.ledger)
    return used ? fmt::format("On {} it used up to {}, as sampled.", device.title(), format_bytes(*used)) : "";
  return fmt::format("On {} it peaked at {}{}.", device.title(), format_bytes(analysis.ledger->total_bytes),
                     used || analysis.ledger->context_and_rest_bytes ? "" : ", not counting its context");
}

}  // namespace gpuinfo::cli
