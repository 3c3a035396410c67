#pragma once

#include "cli/report_types.hpp"
#include "health/log_rules.hpp"

namespace gpuinfo::cli {

// Adds `kernel_log`. `gpus` must be the list that the log was judged against, since its events index into it.
void add_kernel_log(Record& body, const Reading<health::JudgedLog>& log, const std::vector<node::Gpu>& gpus);

}  // namespace gpuinfo::cli
