#pragma once

#include "cli/report_types.hpp"
#include "node/sampling/process_history.hpp"

namespace gpuinfo::cli {

Table closing_summary(const node::ProcessHistory& history);

Reading<Table> process_table(const node::Gpu& gpu, const node::ProcessHistory* history);

Record account_of(const node::Gpu& gpu, const Reading<Table>& processes);

// The compact view of several GPUs, made to fit a screen: a row for each GPU, and one table of all processes.
struct MemstatSummary {
  Table ledgers;
  Table processes{.when_empty = "No process uses these GPUs."};

  void add(const node::Gpu& gpu, const Reading<Table>& own_processes);
};

}  // namespace gpuinfo::cli
