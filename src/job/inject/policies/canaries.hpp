#pragma once

#include <map>
#include <optional>

#include "job/inject/policies/guarded_ranges.hpp"

namespace gpuinfo::job::inject {

// Known bytes in the slack after a guarded buffer, and just before it, which a stray write changes. Reading them back
// takes as long as a small kernel, so the ones before a buffer are only for the job's own kernels.
class Canaries {
 public:
  void lay(GuardedRange& range, CUcontext context, bool with_head);

  // The address of the changed byte that is nearest to the buffer, or before it, of that byte's word.
  std::optional<CUdeviceptr> find_break(const GuardedRange& range, CUcontext context, bool with_head);

  void end_context(CUcontext context) { streams_.erase(context); }

 private:
  bool copy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUcontext context);

  std::map<CUcontext, CUstream> streams_;  // none of the job's streams waits for these
};

}  // namespace gpuinfo::job::inject
