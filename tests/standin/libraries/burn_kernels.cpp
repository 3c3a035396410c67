// Only the anchors, the values that the host checks, are really computed. The rest of an answer is made up, the same
// for every SM.

#include <thread>

#include "kernels/burn_anchors.hpp"
#include "libraries/kernels.hpp"
#include "libraries/memory.hpp"

namespace standin {
namespace {

using namespace gpuinfo::kernels;

// The SM that has the scenario's defect, if there is one.
constexpr unsigned bad_sm = 7;

void spoil(Answer& answer, std::uint64_t mask, bool in_first_step) {
  answer = {answer.sum ^ mask, scramble(answer.hash, mask), in_first_step ? answer.anchor ^ mask : answer.anchor};
}

void add_burn_faults(const BurnArguments& arguments, const Gpu& gpu, BlockReport& report) {
  const auto& fault = arguments.fault;
  const bool is_planted_here = fault.mask != 0 && (fault.sm == every_sm || fault.sm == report.first_sm) &&
                               !gpu.suffers("ignores_planted_faults");
  const bool is_bad = report.first_sm == bad_sm;
  if (is_planted_here && !fault.in_traffic) spoil(report.answers[fault.thread], fault.mask, fault.step == 0);
  if (is_bad && gpu.suffers("bad_fp64") && arguments.unit == Unit::fp64) spoil(report.answers[5], 1, false);
  if (gpu.suffers("bad_tensor_cores") && is_tensor(arguments.unit)) spoil(report.answers[5], 1U << 12U, true);
  if (report.traffic.verified_bytes > 0 &&
      ((is_planted_here && fault.in_traffic) || (is_bad && gpu.suffers("bad_traffic"))))
    report.traffic = {report.traffic.verified_bytes, report.traffic.written_bytes, 1, 0, 1};
}

template <class Arguments>
Work burn_round(const Arguments& given, const Launch& launch) {
  const BurnArguments arguments = given;
  const auto path = std::is_same_v<Arguments, BurnWgmma> ? TensorPath::wgmma : TensorPath::mma;
  const auto& gpu = launch.gpu;
  static const auto first_round = std::chrono::steady_clock::now();
  const bool has_sagged =
      gpu.suffers("sags") && std::chrono::steady_clock::now() - first_round > std::chrono::seconds{3};
  const double per_clock =
      (is_tensor(arguments.unit) ? 4096 : 64) * gpu.card.compute_efficiency * (has_sagged ? 0.5 : 1);
  const double seconds = arguments.steps * operations_per_step(path, arguments.unit) / per_clock /
                         (1e6 * std::max(gpu.card.running_megahertz(), 1U));
  const auto traffic_bytes =
      launch.threads_per_block > burn_threads
          ? seconds / memory_seconds(gpu, 2.0 * static_cast<double>(launch.blocks)) + Traffic::tile_bytes
          : 0;

  const auto run = [=, &gpu, blocks = launch.blocks] {
    require_addressable(arguments.reports, blocks * sizeof(BlockReport));
    BlockReport sound{
        .answers = {},
        .key = arguments.key,
        .nanoseconds = static_cast<std::uint64_t>(1e9 * seconds),
        .first_sm = 0,
        .last_sm = 0,
        .has_instruction = 1,
        .traffic = {static_cast<std::uint64_t>(traffic_bytes), static_cast<std::uint64_t>(traffic_bytes), 0, 0, 0},
        .cells = {}};
    for (unsigned thread = 0; const auto anchor : anchors_of(path, arguments.unit, arguments.key))
      sound.answers[thread++] = {scramble(anchor, 1), scramble(anchor, 2), anchor};
    for (unsigned block = 0; block < blocks; ++block) {
      if (block == bad_sm && gpu.suffers("drops_a_block")) continue;
      auto& report = arguments.reports[block] = sound;
      report.first_sm = report.last_sm = block == bad_sm && gpu.suffers("unreachable_sm") ? 0 : block;
      if (block == bad_sm && gpu.suffers("slow_sm")) report.nanoseconds *= 2;
      add_burn_faults(arguments, gpu, report);
    }
    // A burn lasts by the host's clock, and need not keep a core busy meanwhile.
    if (seconds > 0.01) std::this_thread::sleep_for(std::chrono::duration<double>{seconds});
  };
  return {run, Engine::whole_gpu, seconds};
}

}  // namespace

HostKernels burn_kernels() {
  return {builtin(burn_round<BurnScalar>), builtin(burn_round<BurnMma>), builtin(burn_round<BurnMmaFp64>),
          builtin(burn_round<BurnWgmma>)};
}

}  // namespace standin
