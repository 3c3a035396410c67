#pragma once

#include "cli/views/brief.hpp"
#include "job/model/job_log.hpp"

namespace gpuinfo::cli {

// For each GPU that the log names. `card_bytes` serves where a message lacks the card's size.
std::vector<std::pair<DeviceReport, GpuBrief>> report_on_log(const job::model::JobLog& log,
                                                             std::optional<std::uint64_t> card_bytes);

}  // namespace gpuinfo::cli
