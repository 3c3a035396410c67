#pragma once

#include "health/xid_catalog.hpp"
#include "node/kernel_log/kernel_log.hpp"

// Each known reason why a GPU cannot start, with its own remedy.
namespace gpuinfo::health {

struct StartFailureMeaning {
  std::string_view text;
  Culprit culprit;
  Action action;
  std::string_view remedy;
};

const StartFailureMeaning& meaning_of(node::StartFailure cause);

}  // namespace gpuinfo::health
