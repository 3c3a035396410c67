#pragma once

#include <chrono>
#include <memory>
#include <mutex>

#include <cuda.h>

#include "job/inject/policies/context_meter.hpp"

// This process's part in the job's Ledger. No call of CUDA or NVML is made under the ledger's lock.
namespace gpuinfo::job::inject {

inline constexpr std::uint64_t MiB = 1U << 20U;
inline constexpr std::uint64_t GiB = 1024 * MiB;

bool keeps_ledger();

// What all of the job's processes hold of a GPU, with their contexts.
std::uint64_t bytes_of_job_on(const GpuId& id);

// Where a request's bytes lie. The driver's own pool keeps what is freed to it.
enum class Place : std::uint8_t { gpu, driver_pool, host };

// Bytes in the ledger. Make it before the driver allocates them, and let it go after the driver has freed them.
class Booking;

// One process on one GPU.
class GpuAccount {
 public:
  // Null without a ledger, and for a device that CUDA does not have. An account is never destroyed.
  static GpuAccount* of(CUdevice device);
  static void measure_all_contexts();
  static void measure_all_contexts_afresh();  // after the end of one

  GpuAccount(CUdevice device, const GpuId& id, std::size_t column);

  // Null if the job would then hold more than `limit_bytes`, of this GPU or of the host.
  std::shared_ptr<Booking> book(std::uint64_t bytes, Place place, std::uint64_t limit_bytes);

  // Returns whether the card has room for a context that has just been made.
  bool admit_context();

  // Call this once the driver has served a request from its pool.
  void note_growth_of_pool() { peak_pooled_bytes_ = std::max(peak_pooled_bytes_.load(), pooled_bytes_.load()); }

  // Tells gpuinfo if the job holds more than its card.
  void tell_of_excess() const;

  [[nodiscard]] std::uint64_t bytes_of_job();
  [[nodiscard]] std::optional<std::uint64_t> free_bytes_of_gpu() const { return meter_.free_bytes(); }

 private:
  friend class Booking;
  using Clock = std::chrono::steady_clock;

  void add(std::int64_t bytes, Place place);
  void measure_context();
  void measure_context_if_due(std::uint64_t room_bytes);
  void tell_of_context();

  CUdevice device_;
  std::size_t column_;
  std::atomic<std::uint64_t> requested_bytes_{0};  // outside the driver's pool
  std::atomic<std::uint64_t> pooled_bytes_{0};
  std::atomic<std::uint64_t> peak_pooled_bytes_{0};
  std::atomic<std::uint64_t> context_bytes_{0};

  std::mutex meter_lock_;  // guards the rest
  ContextMeter meter_;
  bool has_had_context_ = false;
  bool is_measured_ = false;
  std::optional<std::uint64_t> told_context_bytes_;
  Clock::time_point measured_at_;
  Clock::duration cost_of_measuring_{};
};

// Says once that the card's limit does not cover something. `what` is a sentence for the report.
void tell_of_gap_in_card(std::atomic<bool>& has_told, std::string_view what);

}  // namespace gpuinfo::job::inject
