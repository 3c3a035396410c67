#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "libraries/cuda.hpp"

// Asynchronous work. Nothing runs until something waits for it, and then only what that wait requires, so a missing
// wait gives wrong data. Time is a model: each piece of work says how long it would have taken.
//
// A card's "defects" break the rules: reorders_kernels, ignores_events, ignores_legacy_stream, blocks_on_legacy_stream,
// drops_other_threads_kernels, serial_kernels, serial_copies, one_copy_direction, ignores_priorities, early_callbacks,
// forgets_graph_nodes, claims_idle, corrupts_uploads, corrupts_downloads, corrupts_peer_copies, leaks_memory,
// skips_last_tile, ignores_flips, bad_arithmetic, bad_shared_memory, blind_verify, blind_invert, blind_half_step,
// drops_peer_writes (other GPUs' writes to this card), corrupts_peer_reads (reads by this card's kernels),
// acs_redirect, no_peer_access, bad_register, bad_l2; and in a burn bad_fp64, bad_tensor_cores, bad_traffic,
// ignores_planted_faults, drops_a_block, unreachable_sm, slow_sm, sags.
namespace standin {

enum class Engine : std::uint8_t { none, kernel, whole_gpu, upload, download };

struct Work {
  std::function<void()> run = [] {};
  Engine engine = Engine::none;
  double seconds = 0;

  // For a kernel that spins on a flag. `start` is called first, and `run` once `ready` is true or the spin times out.
  std::function<void()> start{};
  std::function<bool()> ready{};

  // Of a captured launch.
  CUfunction kernel = nullptr;
  std::vector<std::string> arguments{};
  std::vector<void*> argument_addresses{};
};

struct Task {
  Work work;
  CUstream_st* stream = nullptr;
  std::vector<std::shared_ptr<Task>> after{};
  double not_before = 0;
  bool started = false;
  std::optional<double> end{};
};

CUstream_st& stream_for(CUstream handle);
std::shared_ptr<Task> enqueue(CUstream_st& stream, Work work, std::shared_ptr<Task> after = nullptr);
void wait_for(const std::shared_ptr<Task>& task);

// Whether the task has finished. The first poll of a task runs nothing. Later polls run its work, but stop at a
// spinning kernel rather than let it time out.
bool poll(const std::shared_ptr<Task>& task);

void throw_sticky_error(const CUctx_st& context);
void wait_for_all(CUctx_st& context);
void drop_work_of(const CUctx_st& context);

CUstream_st& create_stream(bool blocking, int priority);
void destroy_stream(CUstream_st& stream);
bool is_any_stream_captured();
void stop_capturing_to(const CUgraph_st* graph);

const Gpu& gpu_of(const CUstream_st& stream);

}  // namespace standin

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
struct CUgraph_st {
  std::vector<standin::Work> nodes;
};

struct CUstream_st {
  CUctx_st* context = nullptr;
  bool legacy = false;
  bool blocking = false;
  int priority = 0;
  std::deque<std::shared_ptr<standin::Task>> pending{};
  double busy_until = 0;
  CUgraph_st* capture = nullptr;
};
// NOLINTEND(readability-identifier-naming)
