#include "cli/views/snapshot_pictures.hpp"

#include <algorithm>

#include "cli/views/snapshot.hpp"

namespace gpuinfo::cli {
namespace {

std::vector<double> as_numbers(const std::vector<std::uint64_t>& bytes) {
  std::vector<double> numbers(bytes.size());
  std::ranges::transform(bytes, numbers.begin(), [](std::uint64_t each) { return static_cast<double>(each); });
  return numbers;
}

std::vector<picture::Stacking> stackings_of(const job::diagnose::Composition& composition,
                                            const job::model::Sites& sites) {
  picture::Stacking by_role{"By role"};
  for (const auto& [role, bytes] : composition.by_role)
    by_role.layers.push_back({label_of(static_cast<job::infer::Role>(role.value_or(0))), as_numbers(bytes)});
  picture::Stacking by_site{"By site"};
  for (const auto& [site, bytes] : composition.by_site)
    by_site.layers.push_back({site ? sites.brief_name(*site) : "Other", as_numbers(bytes)});
  std::vector stackings{by_role, by_site};
  std::erase_if(stackings, [](const picture::Stacking& each) { return each.layers.empty(); });
  return stackings;
}

picture::CodeOwner owner_of(const std::optional<job::model::Frame>& frame) {
  switch (frame ? origin_of(*frame) : job::model::Origin::allocator) {
    case job::model::Origin::user:
    case job::model::Origin::user_native: return picture::CodeOwner::user;
    case job::model::Origin::library: return picture::CodeOwner::library;
    default: return picture::CodeOwner::framework;
  }
}

picture::FlameGraphs flame_graphs_of(const job::diagnose::Composition& composition, const job::model::Sites& sites) {
  picture::FlameGraphs flames;
  for (const auto& [name, tree] : {std::pair{"At the peak", &composition.at_peak},
                                   {"At the failure", &composition.at_failure},
                                   {"At the end", &composition.at_end}}) {
    if (tree->empty()) continue;
    auto& graph = flames.graphs.emplace_back(picture::FlameGraph{name});
    for (const auto& [frame, depth, bytes] : *tree)
      graph.frames.push_back({sites.brief_name(frame), depth, bytes, owner_of(sites.frame(frame))});
  }
  return flames;
}

// Neighbouring blocks that are too small to draw become one span, which says how full it is.
std::vector<picture::Span> spans_of(const job::model::Segment& segment, const job::model::Sites& sites,
                                    double least_bytes) {
  std::vector<picture::Span> spans;
  for (const auto& block : segment.blocks) {
    if (!block.active) continue;
    const auto start = static_cast<double>(block.address - segment.address);
    const auto bytes = static_cast<double>(block.bytes);
    if (spans.empty() || start + bytes - spans.back().start > least_bytes) {
      spans.push_back({sites.brief_name(sites.of(block.stack)), start, start + bytes});
      continue;
    }
    auto& last = spans.back();
    const auto filled = (last.filled_share * (last.end - last.start)) + bytes;
    last = {"Several blocks", last.start, start + bytes, filled / (start + bytes - last.start)};
  }
  return spans;
}

}  // namespace

job::diagnose::Resolution resolution_for(const Invocation& invocation, std::size_t history_count) {
  if (invocation.format() != Format::html) return {};
  const auto stretch_count = std::max<std::size_t>(600 / std::max<std::size_t>(history_count, 1), 16);
  return {stretch_count, 4 * stretch_count};
}

void add_timeline(Record& body, const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis) {
  if (const auto& timeline = analysis.timeline; !timeline.positions.empty()) {
    const picture::MemoryTimeline drawn{
        timeline.is_in_time ? picture::Axis{"Time", Unit::seconds} : picture::Axis{"Events"},
        timeline.positions,
        {"requested", as_numbers(timeline.requested_bytes)},
        analysis.peak_reserved_bytes ? as_numbers(timeline.reserved_bytes) : std::vector<double>{},
        timeline.failures,
        stackings_of(analysis.composition, profile.sites),
        timeline.is_in_time ? std::vector<double>(timeline.moments.begin(), timeline.moments.end())
                            : std::vector<double>{}};
    body.draw(
        timeline.is_in_time ? "Memory over " + format_duration(Seconds{timeline.positions.back()}) : "Memory by event",
        {drawn});
  }
}

void add_memory_pictures(Record& body, const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis) {
  add_timeline(body, profile, analysis);
  if (auto flames = flame_graphs_of(analysis.composition, profile.sites); !flames.graphs.empty())
    body.draw("Which calls held the memory", {std::move(flames)}).shown_at(Detail::page);
}

Picture segment_map(const std::vector<job::model::Segment>& segments, const job::model::Sites& sites,
                    std::size_t shown_in_terminal, job::diagnose::Resolution resolution) {
  std::vector<std::pair<std::uint64_t, const job::model::Segment*>> by_free_bytes;
  for (const auto& segment : segments) {
    auto free_bytes = segment.bytes;
    for (const auto& block : segment.blocks)
      free_bytes = saturating_subtract(free_bytes, block.active ? block.bytes : 0);
    by_free_bytes.emplace_back(free_bytes, &segment);
  }
  std::ranges::stable_sort(by_free_bytes, std::greater{},
                           [](const auto& each) { return std::pair{each.first, each.second->bytes}; });
  const auto count = std::min(segments.size(), std::max(shown_in_terminal, resolution.stretch_count / 2));
  const auto spans_per_segment = std::clamp(ratio(10 * resolution.stretch_count, count), 56.0, 1000.0);
  picture::Tracks map{Unit::bytes, "in use", {}, shown_in_terminal};
  for (const auto& [free_bytes, segment] : by_free_bytes) {
    const auto bytes = static_cast<double>(segment->bytes);
    if (map.tracks.size() < count) {
      map.tracks.push_back({format_bytes(segment->bytes), bytes, spans_of(*segment, sites, bytes / spans_per_segment),
                            segment->in_private_pool ? "graph" : ""});
    } else {
      ++map.omitted_count;
      map.omitted_extent += bytes;
    }
  }
  return {std::move(map)};
}

void add_side_by_side(Record& body, const std::vector<job::diagnose::Footprint>& footprints) {
  if (footprints.size() < 2) return;
  const bool has_roles = std::ranges::all_of(
      footprints, [](const job::diagnose::Footprint& each) { return static_cast<bool>(each.roles); });
  picture::Bars bars{{"Requested at the peak", Unit::bytes}};
  if (has_roles) std::ranges::transform(job::infer::all_roles, std::back_inserter(bars.part_names), label_of);
  for (const auto& each : footprints) {
    bars.bars.push_back({each.title + (each.failure ? " (ran out)" : ""),
                         Unit::bytes,
                         has_roles ? as_numbers({each.roles->bytes.begin(), each.roles->bytes.end()})
                                   : as_numbers({each.requested_bytes}),
                         {},
                         each.failure.has_value()});
  }
  body.draw("Peak memory, side by side", {bars}).shown_at(Detail::page);
}

Picture growth_bars(std::span<const job::diagnose::Increase> increases) {
  picture::Bars bars{{"Requested", Unit::bytes}, {"In the baseline", "Growth"}};
  for (const auto& each : increases)
    bars.bars.push_back({each.name, Unit::bytes, as_numbers({each.before_bytes, each.bytes()})});
  return {bars};
}

}  // namespace gpuinfo::cli
