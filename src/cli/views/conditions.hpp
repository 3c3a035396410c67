#pragma once

#include "cli/report_types.hpp"
#include "load/harness.hpp"

namespace gpuinfo::cli {

struct ConditionsShown {
  Detail detail = Detail::verbose;  // of the summaries
  bool has_charts = true;
};

// Adds a chart over time to the HTML page. Lines without any value are dropped, and so is a chart without lines.
void add_time_chart(Record& body, const std::string& title, Unit unit, picture::LineChart chart);

// Adds `conditions`: the error counters before and after a load, and the sampler's summaries and series.
void add_conditions(Record& body, const load::Watch& watch, ConditionsShown shown);

}  // namespace gpuinfo::cli
