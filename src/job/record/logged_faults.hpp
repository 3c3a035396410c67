#pragma once

#include "job/model/run_recording.hpp"
#include "node/host/host.hpp"

namespace gpuinfo::job::record {

// The page in the kernel log's Xid 31 for that process's fault on that GPU, at about that time. Often the log is
// unreadable.
std::optional<std::uint64_t> logged_page_of_fault(const node::Host& host, const model::RunGpu& gpu, std::uint32_t pid,
                                                  Seconds time);

}  // namespace gpuinfo::job::record
