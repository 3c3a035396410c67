#include "libraries/queue.hpp"

#include <algorithm>
#include <list>
#include <set>

#include "libraries/memory.hpp"

namespace standin {
namespace {

struct Clock {
  double host = 0;  // the latest moment that the host has waited for
  std::map<std::pair<const CUctx_st*, Engine>, double> engine_free;
};

Clock& clock() {
  static auto& instance = *new Clock;
  return instance;
}

std::list<CUstream_st>& streams() {
  static auto& all = *new std::list<CUstream_st>;
  return all;
}

// The engine that the task needs exclusively, if any.
Engine exclusive_engine(const Task& task) {
  const auto& gpu = gpu_of(*task.stream);
  const auto engine = task.work.engine;
  const bool is_copy = engine == Engine::upload || engine == Engine::download;
  if (engine != Engine::none && (gpu.suffers("serial_copies") || gpu.card.copy_engines == 0)) return Engine::whole_gpu;
  if (is_copy) return gpu.suffers("one_copy_direction") || gpu.card.copy_engines == 1 ? Engine::upload : engine;
  return engine == Engine::whole_gpu ? engine : Engine::none;
}

void finish(Task& task) {
  auto& stream = *task.stream;
  double start = std::max(task.not_before, stream.busy_until);
  for (const auto& earlier : task.after) start = std::max(start, earlier->end.value_or(0));
  const auto engine = exclusive_engine(task);
  const bool yields =
      task.work.engine == Engine::kernel && (stream.priority == 0 || gpu_of(stream).suffers("ignores_priorities"));
  if (engine != Engine::none || yields)
    start = std::max(start, clock().engine_free[{stream.context, engine == Engine::none ? Engine::whole_gpu : engine}]);

  try {
    task.work.run();
  } catch (const Failure& failure) {
    stream.context->sticky_error = failure.result;
  }
  apply_stuck_bits(*stream.context->device);
  task.end = stream.busy_until = start + task.work.seconds;
  if (engine != Engine::none) clock().engine_free[{stream.context, engine}] = *task.end;
  task.after.clear();
  task.work = {};
}

enum class Patience : std::uint8_t { stop_at_a_spin, outlast_a_spin };

bool run_until(const std::shared_ptr<Task>& target, Patience patience);

// A spinning kernel lets the other streams run. If none of them raises its flag, the kernel times out.
bool outwait(Task& task, Patience patience) {
  if (!std::exchange(task.started, true)) task.work.start();
  if (task.work.ready()) return true;
  if (patience == Patience::stop_at_a_spin) return false;
  for (auto& other : streams()) {
    const bool may_run = &other != task.stream && !other.pending.empty() && !gpu_of(other).suffers("serial_kernels");
    if (may_run && !task.work.ready()) run_until(other.pending.back(), Patience::stop_at_a_spin);
  }
  return true;
}

bool run_until(const std::shared_ptr<Task>& target, Patience patience) {
  const auto keep = target;  // NOLINT(performance-unnecessary-copy-initialization): the queue may drop the original
  while (!keep->end) {
    auto& pending = keep->stream->pending;
    const auto next = pending.front();
    for (const auto& earlier : std::vector{next->after}) {
      if (!run_until(earlier, patience)) return false;
    }
    if (!next->end && next->work.ready && !outwait(*next, patience)) return false;
    if (next->end) continue;
    finish(*next);
    pending.pop_front();
  }
  return true;
}

}  // namespace

void throw_sticky_error(const CUctx_st& context) {
  if (context.sticky_error != CUDA_SUCCESS) throw Failure{context.sticky_error};
}

CUstream_st& stream_for(CUstream handle) {
  if (handle != nullptr) {
    owner_of(handle, "stream");
    return *handle;
  }
  auto& context = current_context();
  const auto legacy =
      std::ranges::find_if(streams(), [&](const CUstream_st& each) { return each.legacy && each.context == &context; });
  return legacy != streams().end() ? *legacy : streams().emplace_back(CUstream_st{&context, true});
}

CUstream_st& create_stream(bool blocking, int priority) {
  auto& context = current_context();
  auto& stream = streams().emplace_back(CUstream_st{
      &context, false, blocking || context.device->simulated().suffers("blocks_on_legacy_stream"), priority});
  context.add(&stream, "stream");
  return stream;
}

void destroy_stream(CUstream_st& stream) {
  if (!stream.pending.empty()) run_until(stream.pending.back(), Patience::outlast_a_spin);
  forget(&stream, "stream");
  streams().remove_if([&](const CUstream_st& each) { return &each == &stream; });
}

bool is_any_stream_captured() {
  return std::ranges::any_of(streams(), [](const CUstream_st& each) { return each.capture != nullptr; });
}

void stop_capturing_to(const CUgraph_st* graph) {
  for (auto& stream : streams()) {
    if (stream.capture == graph) stream.capture = nullptr;
  }
}

const Gpu& gpu_of(const CUstream_st& stream) {
  return stream.context->device->simulated();
}

std::shared_ptr<Task> enqueue(CUstream_st& stream, Work work, std::shared_ptr<Task> after) {
  if (stream.capture != nullptr) {
    stream.capture->nodes.push_back(std::move(work));
    return nullptr;
  }
  const auto& gpu = gpu_of(stream);
  auto task = std::make_shared<Task>(Task{std::move(work), &stream, {}, clock().host});
  if (after) task->after.push_back(std::move(after));
  for (const auto& other : streams()) {
    const bool linked =
        other.context == stream.context && ((stream.legacy && other.blocking) || (stream.blocking && other.legacy));
    if (linked && !other.pending.empty() && !gpu.suffers("ignores_legacy_stream"))
      task->after.push_back(other.pending.back());
  }
  const auto is_plain_kernel = [](const Task& each) { return each.work.engine == Engine::kernel && !each.work.ready; };
  if (gpu.suffers("reorders_kernels") && stream.pending.size() > 40 && is_plain_kernel(*task) &&
      is_plain_kernel(*stream.pending.back())) {
    std::swap(task->work, stream.pending.back()->work);
  }
  stream.pending.push_back(task);
  return task;
}

void wait_for(const std::shared_ptr<Task>& task) {
  if (!task) return;
  const auto keep = task;  // NOLINT(performance-unnecessary-copy-initialization): the queue may drop the original
  const auto* context = keep->end ? nullptr : keep->stream->context;
  run_until(keep, Patience::outlast_a_spin);
  clock().host = std::max(clock().host, keep->end.value_or(0));
  if (context != nullptr) throw_sticky_error(*context);
}

bool poll(const std::shared_ptr<Task>& task) {
  if (!task || task->end) return true;
  static auto& asked_before = *new std::set<std::weak_ptr<Task>, std::owner_less<>>;
  std::erase_if(asked_before, [](const std::weak_ptr<Task>& each) { return each.expired(); });
  return !asked_before.insert(task).second && run_until(task, Patience::stop_at_a_spin);
}

void wait_for_all(CUctx_st& context) {
  for (auto& stream : streams()) {
    if (stream.context == &context && !stream.pending.empty()) wait_for(stream.pending.back());
  }
  throw_sticky_error(context);
}

void drop_work_of(const CUctx_st& context) {
  for (auto& stream : streams()) {
    if (stream.context != &context) continue;
    for (const auto& task : stream.pending) task->end = 0;
  }
  streams().remove_if([&](const CUstream_st& stream) { return stream.context == &context; });
}

}  // namespace standin
