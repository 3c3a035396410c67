#include "diagnostics/burn/burner.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "kernels/burn_anchors.hpp"
#include "kernels/images.hpp"
#include "process/signals.hpp"

namespace gpuinfo::burn {

Burner::Burner(const DeviceProperties& device, bool may_use_wgmma)
    : sm_count_{static_cast<std::size_t>(device.processors.count)},
      // 1 KiB is left for the kernels' static shared variables.
      shared_bytes_{static_cast<unsigned>(
          std::max(device.limits.opt_in_shared_bytes_per_block, device.limits.shared_bytes_per_block) - 1024)},
      stream_{default_stream()},
      kernels_{gpuinfo_burn_image} {
  for (std::size_t i = 0; i < most_in_flight; ++i) slots_.emplace_back(sm_count_);
  if (!may_use_wgmma || device.compute_capability != ComputeCapability{9, 0}) return;
  try {
    hopper_kernels_.emplace(gpuinfo_burn_hopper_image);
  } catch (const Error& error) {
    // CUDA_FORCE_PTX_JIT makes the driver refuse an image without PTX.
    if (error.problem().blames_gpu() || !environment_variable("CUDA_FORCE_PTX_JIT")) throw;
  }
}

bool Burner::uses_wgmma(Unit unit) const {
  return hopper_kernels_ && is_tensor(unit) && unit != Unit::tensor_fp64;
}

std::string_view Burner::instruction_of(Unit unit) const {
  return uses_wgmma(unit) ? "wgmma" : is_tensor(unit) ? "mma.sync" : "";
}

std::uint64_t Burner::reserve_for_traffic(std::uint64_t most_bytes, std::uint32_t key) {
  const auto warps = sm_count_ * kernels::traffic_threads / 32;
  const auto tiles_per_warp = most_bytes / warps / kernels::Traffic::tile_bytes;
  if (tiles_per_warp == 0) return 0;
  traffic_memory_.emplace(device_pool(), tiles_per_warp * warps * kernels::Traffic::tile_bytes);
  tiles_done_.emplace(device_pool(), warps);
  stream_.fill(tiles_done_->data(), 0, tiles_done_->size_bytes());
  traffic_ = {traffic_memory_->data(), tiles_done_->data(), static_cast<std::uint32_t>(tiles_per_warp), key};
  return traffic_memory_->size_bytes();
}

void Burner::start(const Round& round) {
  process::throw_if_stop_requested();
  auto& slot = slots_[rounds_started_++ % slots_.size()];
  // Invalidate the slot's old reports, so that a copy that does nothing cannot repeat the last good answers.
  for (auto& report : slot.on_host.span()) report.key = ~round.key;
  const kernels::BurnArguments arguments{round.unit,  round.key, round.steps,
                                         round.fault, traffic_,  slot.on_device.data()};
  const LaunchShape shape{sm_count_, kernels::burn_threads + (round.with_traffic ? kernels::traffic_threads : 0),
                          shared_bytes_};

  slot.start.record(stream_);
  stream_.fill(slot.on_device.data(), 0, slot.on_device.size_bytes());
  if (uses_wgmma(round.unit)) {
    hopper_kernels_->launch(stream_, shape, kernels::BurnWgmma{arguments});
  } else if (round.unit == Unit::tensor_fp64) {
    kernels_.launch(stream_, shape, kernels::BurnMmaFp64{arguments});
  } else if (is_tensor(round.unit)) {
    kernels_.launch(stream_, shape, kernels::BurnMma{arguments});
  } else {
    kernels_.launch(stream_, shape, kernels::BurnScalar{arguments});
  }
  stream_.copy(slot.on_host.data(), slot.on_device.data(), slot.on_device.size_bytes());
  slot.end.record(stream_);
  started_.emplace_back(round, &slot);
}

RoundResult Burner::finish_oldest() {
  const auto [round, slot] = started_.front();
  started_.pop_front();
  const auto path = uses_wgmma(round.unit) ? kernels::TensorPath::wgmma : kernels::TensorPath::mma;
  const auto anchors = anchors_of(path, round.unit, round.key);  // computed while the GPU works
  slot->end.synchronize();

  RoundResult result{round, slot->end.since(slot->start)};
  std::vector<const kernels::BlockReport*> answered;
  std::size_t started = 0;
  for (const auto& report : slot->on_host.span()) {
    if (report.key != round.key) continue;
    ++started;
    if (report.has_instruction == 0) continue;
    answered.push_back(&report);
    result.traffic_bytes += report.traffic.verified_bytes + report.traffic.written_bytes;
    result.verified_bytes += report.traffic.verified_bytes;
    if (report.first_sm == report.last_sm)
      result.time_by_sm[report.first_sm] = std::chrono::nanoseconds{report.nanoseconds};
  }
  result.has_instruction = !answered.empty() || started < sm_count_;
  result.is_whole = started == sm_count_ && (answered.empty() || answered.size() == sm_count_);
  result.operations = static_cast<double>(answered.size()) * round.steps * operations_per_step(path, round.unit);
  result.wrong = find_wrong_results(round.unit, answered, anchors);
  return result;
}

RoundResult Burner::run(const Round& round) {
  start(round);
  return finish_oldest();
}

std::uint32_t steps_for(Seconds wanted, const RoundResult& last) {
  constexpr double fastest_growth = 16;  // a short round is mostly overhead, and predicts a long one badly
  const double factor = std::min(wanted / std::max(last.time, Seconds{1e-6}), fastest_growth);
  return static_cast<std::uint32_t>(std::clamp(factor * last.round.steps, 2.0, 1e7));
}

}  // namespace gpuinfo::burn
