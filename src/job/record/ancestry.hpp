#pragma once

#include <sys/types.h>

#include <string>

#include "core/text.hpp"
#include "node/host/host.hpp"

namespace gpuinfo::job::record {

// 0 if the process has no parent, or is gone.
inline pid_t parent_of(pid_t pid) {
  const auto field = node::Host{}.read_field("/proc/" + std::to_string(pid) + "/status", "PPid");
  return to_integer<pid_t>(field.value_or("")).value_or(0);
}

inline bool descends_from(pid_t pid, pid_t ancestor) {
  while (pid > 1 && pid != ancestor) pid = parent_of(pid);
  return pid == ancestor;
}

}  // namespace gpuinfo::job::record
