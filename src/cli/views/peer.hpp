#pragma once

#include "cli/report_types.hpp"
#include "diagnostics/peer/peer.hpp"

namespace gpuinfo::cli {

// `peer_copies` and `peer_all_at_once`, and their matrix.
Record peer_fields(const peer::Result& result, const std::vector<node::Gpu>& gpus);

}  // namespace gpuinfo::cli
