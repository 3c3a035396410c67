#pragma once

#include "cli/invocation.hpp"
#include "cli/report_types.hpp"
#include "job/diagnose/comparison.hpp"

// The pictures of a job's memory, for `snapshot` and `run`.
namespace gpuinfo::cli {

// The more histories an HTML page shows, the coarser each one is drawn, which limits the page's size.
job::diagnose::Resolution resolution_for(const Invocation& invocation, std::size_t history_count);

void add_timeline(Record& body, const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis);

// Adds the timeline, and for the HTML page also the flame graphs.
void add_memory_pictures(Record& body, const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis);

// The segments with the most free memory come first, since they show where the cache was lost.
Picture segment_map(const std::vector<job::model::Segment>& segments, const job::model::Sites& sites,
                    std::size_t shown_in_terminal, job::diagnose::Resolution resolution);

// Adds a bar for each footprint to the HTML page, if there are at least two.
void add_side_by_side(Record& body, const std::vector<job::diagnose::Footprint>& footprints);

Picture growth_bars(std::span<const job::diagnose::Increase> increases);

}  // namespace gpuinfo::cli
