#include "cli/views/snapshot.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "cli/views/snapshot_pictures.hpp"
#include "core/text.hpp"
#include "job/diagnose/wording.hpp"

namespace gpuinfo::cli {
namespace {

using job::diagnose::Analysis;
using job::diagnose::Diagnosis;
using job::diagnose::OutOfMemory;
using job::model::Sites;

bool is_of_fragmentation(const job::diagnose::OutOfMemory& failure) {
  return failure.diagnosis == job::diagnose::Diagnosis::fragmentation ||
         failure.diagnosis == job::diagnose::Diagnosis::private_pool;
}

Reading<std::string> holder_or_reason(const std::string& holder) {
  return holder.empty() ? Unknown{"no variable of the job was found to refer to it"} : Reading{holder};
}

std::string holder_behind(const OutOfMemory& failure) {
  if (failure.diagnosis == Diagnosis::leak && failure.leak) return failure.leak->holder;
  if (failure.diagnosis != Diagnosis::idle_tensors) return failure.largest.holder;
  return failure.remedies.front().fix == job::diagnose::Fix::drop_unused ? failure.unused.holder : failure.kept.holder;
}

Record role_fields(const job::infer::RoleBytes& roles) {
  Record fields;
  for (const auto role : job::infer::all_roles) fields.add_data(key_of(role), roles[role]);
  return fields;
}

Record growth_fields(const job::infer::Growth& growth) {
  auto fields = Record{}.add_data("grown_bytes", growth.bytes).add_data("growth_per_step_bytes", growth.bytes_per_step);
  if (growth.bytes_per_second > 0) fields.add_data("growth_bytes_per_second", growth.bytes_per_second);
  return fields;
}

// The figures behind the advice, such as batch_ratio, appear only with a diagnosis that they apply to.
Table role_table(const job::diagnose::Analysis& analysis) {
  Table table;
  if (has_only_blocks(analysis.source)) return table;
  for (const auto role : job::infer::all_roles) {
    const auto at_failure = analysis.out_of_memory.empty() ? 0 : analysis.out_of_memory.back().roles[role];
    const auto at_peak = analysis.peak_roles ? (*analysis.peak_roles)[role] : 0;
    if (at_failure + at_peak == 0) continue;
    auto& row = table.rows.emplace_back().show("Role", label_of(role));
    if (!analysis.out_of_memory.empty()) row.add("failure_bytes", "At the failure", at_failure);
    if (analysis.peak_roles) row.add("peak_bytes", "At the peak", at_peak);
  }
  return table;
}

// Without a history there is no peak, so the sites and their library lines describe the final state.
void add_sites(Record& body, const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis,
               const SnapshotDetail& detail) {
  const auto& sites = profile.sites;
  const bool has_peak = analysis.coverage != job::diagnose::Coverage::none;
  Table table;
  Table shown;
  picture::Listing stacks;
  const auto show = [&](std::uint64_t bytes, const std::string& at_end, const std::string& name) {
    auto& row = shown.rows.emplace_back().add("first_bytes", has_peak ? "At the peak" : "At the end", bytes);
    if (has_peak) row.add("end_bytes", detail.is_live ? "Now" : "At the end", 0).shown_as(at_end);
    row.show("Allocated by", name).shortenable();
  };
  for (const auto& use : std::span{analysis.sites}.first(std::min<std::size_t>(detail.top, analysis.sites.size()))) {
    auto& row = table.rows.emplace_back();
    if (has_peak) row.add_data("peak_bytes", use.bytes_at_peak).add_data("peak_blocks", use.blocks_at_peak);
    row.add_data("end_bytes", use.bytes_at_end)
        .add_data("end_blocks", use.blocks_at_end)
        .append(site_fields(sites, use.site))
        .add_data("called_from", job::model::calling_function(profile.recording, use.stack));
    if (analysis.holders.contains(use.site)) row.add_data("held_by", holder_or_reason(analysis.holders.at(use.site)));
    show(use.bytes_at_peak, format_bytes(use.bytes_at_end), sites.brief_name(use.site));

    Table lines;
    for (const auto& [line, bytes] : use.library_lines) {
      lines.rows.push_back(
          Record{}.add_data(has_peak ? "peak_bytes" : "end_bytes", bytes).append(site_fields(sites, line)));
      // Without -v, library lines are shown only under the larger sites, to keep the table short.
      if (detail.verbose || 20 * use.bytes_at_peak >= analysis.sites.front().bytes_at_peak)
        show(bytes, "", "of that, in " + sites.brief_name(line));
    }
    row.add_data("library_lines", lines);

    if (!detail.verbose || use.stack == job::model::no_stack) continue;
    List frames;
    stacks.lines.push_back(sites.name(use.site));
    for (const auto frame : profile.recording.stacks[use.stack]) {
      frames.values.emplace_back(describe(profile.recording.frames[frame]));
      stacks.lines.push_back("  " + describe(profile.recording.frames[frame]));
    }
    row.add_data("stack", frames);
  }
  body.add_data("site_count", analysis.sites.size()).add_data("sites", table).show("Who held the memory", shown);
  if (!stacks.lines.empty())
    body.draw("Stack of each site's largest allocation, innermost frame first", {stacks}).shown_at(Detail::verbose);
}

Record totals(const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis,
              const SnapshotDetail& detail, bool shows_packing) {
  const auto coverage = static_cast<std::size_t>(analysis.coverage);
  const auto& end = analysis.at_end;
  const bool is_at_driver = analysis.source == job::model::Source::driver;
  const auto cost = analysis.peak_reserved_bytes.and_then([&](std::uint64_t own) {
    return analysis.pool_peak_reserved_bytes.map([&](std::uint64_t pool) { return saturating_subtract(own, pool); });
  });
  const auto packing = has_only_blocks(analysis.source) ? Detail::hidden : summary_if(shows_packing);
  return Record{}
      .add("history", "Allocation history", std::array{"none", "partial", "whole"}.at(coverage))
      .hidden_if(is_at_driver || profile.recording.is_of_whole_run)
      .shown_as(std::array{"none", "starts mid-run; the earlier state is inferred", "whole"}.at(coverage))
      .add("reserved_bytes", detail.is_live ? "Reserved now" : "Reserved at the end", end.reserved_bytes)
      .shown_if(end.reserved_bytes)
      .add("allocated_bytes", detail.is_live ? "Allocated now" : "Allocated at the end", end.allocated_bytes)
      .shown_at(packing)
      .add("requested_bytes",
           detail.is_live ? "Requested now"
           : is_at_driver ? "Still held at exit"
                          : "Requested at the end",
           end.requested_bytes)
      .add("largest_free_block_bytes", "Largest free block", end.largest_free_block_bytes)
      .shown_at(packing)
      .add("private_pool_bytes", "In CUDA graph pools", end.private_pool_bytes)
      .shown_if(end.private_pool_bytes > 0)
      .add_data("expandable_segments", end.expandable)
      .add("peak_requested_bytes", "Peak requested", analysis.peak_requested_bytes)
      .shown_if(analysis.peak_requested_bytes)
      .add("peak_reserved_bytes", "Peak reserved", analysis.peak_reserved_bytes)
      .shown_if(analysis.peak_reserved_bytes)
      .add("pool_peak_reserved_bytes", "Peak reserved with gpuinfo's pool", analysis.pool_peak_reserved_bytes)
      .shown_at(std::max(packing, Detail::verbose))
      .add("fragmentation_cost_bytes", "Saving with gpuinfo's pool", cost)
      .shown_at(std::max(packing, Detail::verbose));
}

}  // namespace

std::string label_of(job::infer::Role role) {
  return std::array{"Parameters", "Gradients", "Optimizer", "Activations", "Cache", "Other"}.at(
      static_cast<std::size_t>(role));
}

std::string key_of(job::infer::Role role) {
  return lower_case(label_of(role)) + "_bytes";
}

Record site_fields(const job::model::Sites& sites, job::model::SiteId site) {
  const auto frame = sites.frame(site);
  const auto known =
      frame ? Reading{*frame} : Reading<job::model::Frame>{Unknown{"no stack was recorded, as in the backward pass"}};
  return Record{}
      .add_data("site", sites.name(site))
      .add_data("file", known.map(&job::model::Frame::file))
      .add_data("line", known.map(&job::model::Frame::line))
      .add_data("function", known.map(&job::model::Frame::function));
}

Record refusal_fields(const job::diagnose::OutOfMemory& failure, const job::model::Sites& sites) {
  const auto site = sites.of(failure.request.stack);
  const auto cause = failure.idle.map([&](const job::measure::IdleMemory&) {
    return std::string{is_of_fragmentation(failure) ? "fragmentation" : "demand"};
  });
  return Record{}
      .add("requested_bytes", "Request", failure.request.bytes)
      .add("live_bytes", "Live", failure.live_bytes)
      .add("cached_bytes", "Cached", failure.idle.map(&job::measure::IdleMemory::bytes))
      .shown_if(failure.idle)
      .add_data("largest_free_block_bytes", failure.idle.map(&job::measure::IdleMemory::largest_block_bytes))
      .add("device_free_bytes", "Device free", failure.device_free_bytes)
      .add_data("cause", cause)
      .add_data("process_limit", failure.process_limit)
      .add_data("survived", failure.survived)
      .add_data("roles", role_fields(failure.roles))
      .show("At", sites.brief_name(site).substr(0, sites.brief_name(site).rfind(" (")))
      .shortenable()
      .append(site_fields(sites, site));
}

Record cause_fields(const job::diagnose::OutOfMemory& failure, const job::model::Sites& sites) {
  Record fields;
  fields.add("diagnosis", "Diagnosis", name_of(failure.diagnosis))
      .add_data("runner_up", failure.runner_up ? Value{name_of(*failure.runner_up)} : Value{Unknown{"there is none"}});
  if (failure.leak &&
      (failure.diagnosis == job::diagnose::Diagnosis::leak || failure.runner_up == job::diagnose::Diagnosis::leak))
    fields.add_data("growing_site", sites.name(failure.leak->site));
  Table remedies;
  for (const auto& text : advice_for(failure)) {
    const auto& remedy = failure.remedies.at(remedies.rows.size());
    remedies.rows.push_back(Record{}
                                .add_data("text", text)
                                .add_data("saves_bytes", remedy.saves_bytes)
                                .add_data("basis", std::array{"measured", "replayed", "inferred"}.at(
                                                       static_cast<std::size_t>(remedy.basis))));
  }
  fields.add_data("remedies", remedies).add_data("held_by", holder_or_reason(holder_behind(failure)));
  if (const auto share = fitting_batch_ratio(failure)) fields.add_data("batch_ratio", *share);
  if (const auto steps = fitting_step_count(failure)) fields.add_data("fitting_step_count", *steps);
  if (const auto bytes = advised_bytes(failure)) fields.add_data("advised_bytes", *bytes);
  if (failure.diagnosis == job::diagnose::Diagnosis::model_state)
    fields.add_data("model_state_bytes", failure.complete_state.model_state());
  return fields;
}

Table failure_table(const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis) {
  Table table{.shown_rows = 10};
  for (const auto& failure : analysis.out_of_memory)
    table.rows.push_back(refusal_fields(failure, profile.sites).append(cause_fields(failure, profile.sites)));
  return table;
}

Record leak_fields(const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis,
                   const Reading<Seconds>& until_full) {
  const Unknown none{"no line was seen to leak"};
  if (!analysis.leak) return Record{}.add_data("leak", none).add_data("growing_site", none);
  const auto& leak = *analysis.leak;
  const auto rate = leak.bytes_per_second > 0 ? Reading{leak.bytes_per_second} : Unknown{"the file has no times"};
  return Record{}
      .add_data("leak", site_fields(profile.sites, leak.site)
                            .add_data("bytes", leak.bytes)
                            .add_data("bytes_per_second", rate)
                            .add_data("until_full_seconds", until_full)
                            .add_data("held_by", holder_or_reason(leak.holder)))
      .add_data("growing_site", profile.sites.name(leak.site))
      .append(growth_fields(leak));
}

Record snapshot_fields(const job::diagnose::Profile& profile, int device_index, const job::diagnose::Analysis& analysis,
                       const SnapshotDetail& detail) {
  return Record{}
      .add("out_of_memory", "Out of memory", failure_table(profile, analysis))
      .add_data("out_of_memory_count", analysis.out_of_memory_count)
      .append(leak_fields(profile, analysis, Unknown{"only a run's report of a whole GPU has it"}))
      .append(memory_fields(profile, device_index, analysis, detail));
}

Record memory_fields(const job::diagnose::Profile& profile, int device_index, const job::diagnose::Analysis& analysis,
                     const SnapshotDetail& detail) {
  const auto& failures = analysis.out_of_memory;
  const bool shows_packing = !failures.empty() && is_of_fragmentation(failures.back());
  Record body;
  body.show("What the memory was for", role_table(analysis));
  if (analysis.peak_roles) {
    body.add_data("peak_roles", role_fields(*analysis.peak_roles));
  } else {
    body.add_data("peak_roles", analysis.peak_roles.unknown());
  }
  add_sites(body, profile, analysis, detail);
  body.append(totals(profile, analysis, detail, shows_packing));

  add_memory_pictures(body, profile, analysis);
  // After a failure the job unwinds and frees its tensors, so its final segments no longer show the cause.
  const bool at_failure = !analysis.segments_at_failure.empty();
  const auto& segments =
      at_failure ? analysis.segments_at_failure : profile.recording.devices.at(device_index).segments;
  if (!segments.empty() && analysis.source == job::model::Source::pytorch)
    body.draw(at_failure ? "Segments at the failure" : "Segments at the end",
              segment_map(segments, profile.sites, detail.top, detail.resolution))
        .shown_at(summary_if(shows_packing));
  return body;
}

}  // namespace gpuinfo::cli
