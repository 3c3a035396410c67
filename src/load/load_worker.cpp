#include "load/load_worker.hpp"

#include <cstdlib>
#include <memory>
#include <mutex>
#include <numeric>

#include "core/text.hpp"
#include "core/threads.hpp"
#include "driver/cuda.hpp"
#include "gpuinfo/stream.hpp"
#include "node/visibility.hpp"

namespace gpuinfo::load {
namespace {

// Creating the contexts of eight GPUs one after the other would take seconds.
void create_contexts_side_by_side(std::size_t count, const Publisher& publish) {
  std::mutex mutex;
  std::vector<std::size_t> pending(count);
  std::iota(pending.begin(), pending.end(), 0);
  device_count();  // runs cuInit now, so that a stall in it is not blamed on any member
  publish.name_busy_members(pending);
  run_on_threads(count, [&](std::size_t member) {
    ContextView::primary(CudaOrdinal{static_cast<int>(member)});
    const std::scoped_lock lock{mutex};
    std::erase(pending, member);
    publish.name_busy_members(pending);
  });
}

}  // namespace

void LoadWorker::run(const std::vector<node::Gpu>& gpus, const node::Host& host, bool nvml_works, const Work& work,
                     const process::Channel& channel) {
  // With only its own GPUs visible, a worker's cuInit is faster, and another GPU that hangs cannot block it.
  std::vector<std::string> uuids;
  uuids.reserve(gpus.size());
  for (const auto& gpu : gpus) uuids.push_back(gpu.id.uuid->text);
  setenv(node::visibility_variable, join(uuids, ",").c_str(), 1);

  try {
    run_in_contexts(gpus, host, nvml_works, work, channel);
  } catch (const Error&) {
    driver::throw_if_hardware_failed();
    throw;
  }
  driver::throw_if_hardware_failed();
}

void LoadWorker::run_in_contexts(const std::vector<node::Gpu>& gpus, const node::Host& host, bool nvml_works,
                                 const Work& work, const process::Channel& channel) {
  const Publisher publish{channel};
  if (gpus.size() > 1) create_contexts_side_by_side(gpus.size(), publish);
  std::vector<std::unique_ptr<TargetGpu>> owned;
  std::vector<const TargetGpu*> targets;
  for (std::size_t member = 0; member < gpus.size(); ++member) {
    const auto& gpu = gpus[member];
    const auto on_job_seen = [&channel, member] { channel.send(Publisher::Message::job_seen, member); };
    publish.name_busy_members({member});
    owned.emplace_back(
        new TargetGpu{gpu, host, CudaOrdinal{static_cast<int>(member)}, nvml_works && gpu.id.index, on_job_seen});
    targets.push_back(owned.back().get());
    channel.send(Publisher::Message::context, ContextNote{targets.back()->properties.features.watchdog});
  }
  publish.name_busy_members({});

  work(targets, publish);

  for (std::size_t member = 0; member < owned.size(); ++member) {
    publish.name_busy_members({member});
    synchronize(owned[member]->ordinal);
  }
  publish.name_busy_members({});
}

}  // namespace gpuinfo::load
