#pragma once

#include "diagnostics/peer/peer.hpp"
#include "report/record.hpp"

namespace gpuinfo::cli {

// `peer_copies` and `peer_all_at_once`, and their matrix.
Record peer_fields(const peer::Result& result, const std::vector<Gpu>& gpus);

}  // namespace gpuinfo::cli
