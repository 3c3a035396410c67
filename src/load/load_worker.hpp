#pragma once

#include <functional>
#include <vector>

#include "load/harness.hpp"

namespace gpuinfo::load {

// What a worker tells the harness of each GPU once it has a context on it.
struct ContextNote {
  bool has_watchdog = false;
};

// The worker's side of the harness.
class LoadWorker {
 public:
  using Work = std::function<void(const std::vector<const TargetGpu*>&, const Publisher&)>;

  // Creates a context on each GPU, runs the work, waits for what it queued, and releases the contexts. If any driver
  // call returned a hardware error, that error is thrown at the end, in place of any other Error.
  static void run(const std::vector<node::Gpu>& gpus, const node::Host& host, bool nvml_works, const Work& work,
                  const process::Channel& channel);

 private:
  static void run_in_contexts(const std::vector<node::Gpu>& gpus, const node::Host& host, bool nvml_works,
                              const Work& work, const process::Channel& channel);
};

}  // namespace gpuinfo::load
