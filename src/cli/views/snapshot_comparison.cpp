#include "cli/views/snapshot_comparison.hpp"

#include <algorithm>

#include "cli/views/snapshot.hpp"
#include "cli/views/snapshot_pictures.hpp"
#include "core/text.hpp"

namespace gpuinfo::cli {
namespace {

Table increase_table(const char* key, const char* label, const std::vector<job::diagnose::Increase>& increases,
                     std::uint64_t top) {
  Table table{.when_empty = "None"};
  for (const auto& each : std::span{increases}.first(std::min<std::size_t>(top, increases.size()))) {
    table.rows.push_back(Record{}
                             .add("growth_bytes", "Grew by", each.bytes())
                             .add("before_bytes", "Before", each.before_bytes)
                             .add("after_bytes", "Now", each.after_bytes)
                             .add(key, label, each.name)
                             .shortenable());
  }
  return table;
}

}  // namespace

Record baseline_fields(const std::vector<job::diagnose::Footprint>& baseline, const job::diagnose::Footprint& now,
                       std::uint64_t top) {
  const auto& before = *std::ranges::max_element(baseline, {}, [&](const job::diagnose::Footprint& each) {
    return std::pair{each.device_index == now.device_index, each.requested_bytes};
  });
  if (before.is_of_peak != now.is_of_peak) {
    throw UsageError{"Only one of the file and its baseline has an allocation history.",
                     "The peak of one cannot be compared with the final state of the other.",
                     "Record both in the same way."};
  }
  std::vector<job::diagnose::Increase> roles;
  for (const auto role : job::infer::all_roles) {
    if (before.roles && now.roles && (*now.roles)[role] > (*before.roles)[role])
      roles.push_back({lower_case(label_of(role)), (*before.roles)[role], (*now.roles)[role]});
  }
  std::ranges::stable_sort(roles, std::greater{}, &job::diagnose::Increase::bytes);
  const auto sites = sites_that_grew(before, now);
  Record fields;
  fields.add("file", "Baseline file", before.title)
      .add("before_bytes", now.is_of_peak ? "Baseline at its peak" : "Baseline at its end", before.requested_bytes)
      .add("after_bytes", now.is_of_peak ? "This run at its peak" : "This run at its end", now.requested_bytes)
      .add("roles", "Roles that grew", increase_table("role", "Role", roles, roles.size()))
      .shown_if(before.roles)
      .add("sites", "Sites that grew", increase_table("site", "Site", sites, top));
  if (!sites.empty())
    fields.draw("Growth by site", growth_bars(std::span{sites}.first(std::min<std::size_t>(top, sites.size()))))
        .shown_at(Detail::page);
  return fields;
}

Record rank_row(const job::diagnose::Footprint& rank) {
  Record row;
  row.show("Rank", rank.title).shortenable().add("requested_bytes", "Peak", rank.requested_bytes);
  if (!rank.is_of_peak) row.shown_as(format_bytes(rank.requested_bytes) + " at the end");
  if (rank.roles) {
    row.add("state_bytes", "Model state", rank.roles->model_state())
        .add("activations_bytes", "Activations", (*rank.roles)[job::infer::Role::activations]);
  }
  return row.show("Out of memory", rank.failure ? name_of(*rank.failure) : "-");
}

}  // namespace gpuinfo::cli
