#include "cli/views/crash.hpp"

#include <fmt/format.h>

#include "cli/views/snapshot.hpp"
#include "core/checks/job.hpp"
#include "core/text.hpp"
#include "job/diagnose/crash_findings.hpp"

namespace gpuinfo::cli {
namespace {

using job::diagnose::CrashDiagnosis;

constexpr std::size_t most_quoted_launches = 3;

template <class T>
Reading<T> seen_or(const std::optional<T>& value, const char* reason) {
  return value ? Reading<T>{*value} : Reading<T>{Unknown{reason}};
}

void add_buffer(Record& fields, const CrashDiagnosis& crash, const job::model::Sites& sites) {
  const auto& buffer = crash.seen.buffer;
  if (!buffer || crash.blame == job::diagnose::Blame::gpu) {
    fields.add_data("buffer",
                    Unknown{crash.seen.address ? "the address is near no buffer" : "the address is not known"});
    return;
  }
  auto record = site_fields(sites, sites.of(buffer->allocated_at));
  record.add_data("bytes", buffer->bytes)
      .add_data("offset_bytes", seen_or(crash.offset_bytes(), "the address is not known"))
      .add_data("freed", buffer->free_time.has_value());
  if (buffer->free_time) record.add_data("freed_at", site_fields(sites, sites.of(buffer->freed_at)));
  fields.add_data("buffer", record);
}

}  // namespace

Record crash_fields(const job::diagnose::RunProfile& profile, const job::diagnose::GpuAnalysis& analysis) {
  if (!analysis.crash) return Record{}.add_data("crash", Unknown{"none was seen"});
  const auto& crash = *analysis.crash;
  const auto& sites = profile.driver.sites;
  Table launches;
  for (const auto& [kernel, site, is_graph] : crash.launches) {
    launches.rows.push_back(
        Record{}
            .show("Launched at", sites.brief_name(site))
            .add("kernel", "Kernel",
                 seen_or(kernel.empty() ? std::nullopt : std::optional{kernel}, "the driver did not name it"))
            .shortenable()
            .add_data("in_graph", is_graph)
            .append(site_fields(sites, site)));
  }
  List xids;
  for (const auto& xid : crash.faults.xids) xids.values.emplace_back(xid.number);
  Record fields;
  fields.add("kind", "Kind", name_of(crash.kind))
      .add("blame", "To blame", name_of(crash.blame))
      .add("cuda_error", "CUDA error",
           seen_or(crash.seen.error != 0 ? std::optional{crash.seen.error} : std::nullopt, "CUDA gave none"))
      .add("xids", "Xids", xids)
      .add_data("pid", crash.seen.pid)
      .add_data("rank", seen_or(crash.seen.rank, "RANK was not set"))
      .add_data("unix_seconds", crash.seen.time)
      .add("certain", "The launch is certain", crash.is_certain)
      .add("launches", "Launches, the likeliest first", launches);
  add_buffer(fields, crash, sites);
  if (const auto& line = crash.seen.in_kernel; line && line->line > 0) {
    fields.add_data("in_kernel", Record{}
                                     .add_data("site", describe(*line))
                                     .add_data("file", line->file)
                                     .add_data("line", line->line)
                                     .add_data("function", line->function));
  } else {
    fields.add_data("in_kernel", Unknown{"that takes --guard, a fault, and a kernel with line information"});
  }
  return Record{}.add("crash", "Crash", fields);
}

GpuBrief brief_of_crash(const std::string& title, const job::diagnose::RunProfile& profile,
                        const CrashDiagnosis& crash) {
  const auto& sites = profile.driver.sites;
  const UserCode code{profile.run.folder, profile.run.source_lines};
  const auto words = word_crash(crash, profile.run, [&](job::model::StackId stack) {
    return stack != job::model::no_stack ? code.place_of(sites.frame(sites.of(stack))) : "";
  });
  GpuBrief gpu{crash.is_only_suspected() ? GpuBrief::Weight::suspected : GpuBrief::Weight::crashed};
  gpu.time = crash.seen.time;
  const auto add = [&](LineKind kind, std::string text, bool follows_gap = false) {
    if (!text.empty()) gpu.brief.lines.push_back({kind, std::move(text), follows_gap});
  };
  const auto where = title + (crash.seen.rank ? fmt::format(" in rank {}", *crash.seen.rank) : "");
  const bool is_sure = crash.is_certain || crash.is_only_suspected();
  add(LineKind::heading, fmt::format("{}{} on {}.{}", upper_case(words.cause.substr(0, 1)), words.cause.substr(1),
                                     where, is_sure || crash.launches.empty() ? "" : " The likeliest launches:"));
  for (std::size_t i = 0; i < std::min(crash.launches.size(), most_quoted_launches); ++i) {
    const auto& launch = crash.launches[i];
    const auto quoted = code.quote(sites.frame(launch.site));
    add(LineKind::source, quoted.empty() ? "(no line)" : quoted, i == 0);
    add(LineKind::source, fmt::format("  {} {}", launch.is_graph ? "replays" : "launches", describe(launch)));
  }
  if (const auto& line = crash.seen.in_kernel; line && line->line > 0)
    add(LineKind::source, "  which faults at " + code.quote(line));
  add(LineKind::text, words.buffer, true);
  add(LineKind::text, words.blame, words.buffer.empty());
  add(LineKind::action, words.remedy, true);

  const auto place = crash.launches.empty() ? "" : code.place_of(sites.frame(crash.launches.front().site));
  gpu.summary = gpu.brief.cause = fmt::format("{}: {}{}.", where, words.cause,
                                              place.empty() ? "" : (is_sure ? ", at " : ", likeliest at ") + place);
  gpu.brief.covers = {checks::run_crash, checks::snapshot_crash};
  return gpu;
}

}  // namespace gpuinfo::cli
