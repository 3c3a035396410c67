#include "job/inject/policies/ledger.hpp"

#include <algorithm>
#include <cerrno>

#include "job/inject/blocks.hpp"
#include "job/inject/driver.hpp"
#include "job/inject/writer.hpp"

namespace gpuinfo::job::inject {
namespace {

constinit std::array<std::atomic<GpuAccount*>, most_gpus> accounts_by_ordinal{};

// If a stopped process holds the lock, the others go on without it rather than hang.
class LedgerLock {
 public:
  LedgerLock() {
    const timespec deadline{time(nullptr) + 2, 0};
    const int result = pthread_mutex_timedlock(&ring()->ledger.lock, &deadline);
    is_held_ = (result == EOWNERDEAD ? pthread_mutex_consistent(&ring()->ledger.lock) : result) == 0;
  }
  LedgerLock(const LedgerLock&) = delete;
  LedgerLock& operator=(const LedgerLock&) = delete;
  ~LedgerLock() {
    if (is_held_) pthread_mutex_unlock(&ring()->ledger.lock);
  }

 private:
  bool is_held_;
};

// most_gpus if the ledger is full.
std::size_t column_of(const GpuId& id) {
  auto& ledger = ring()->ledger;
  const LedgerLock guard;
  for (std::size_t column = 0; column < most_gpus; ++column) {
    if (column == ledger.gpu_count) ledger.gpus[ledger.gpu_count++] = id;
    if (ledger.gpus[column] == id) return column;
  }
  return most_gpus;
}

std::uint64_t sum_of_column(std::size_t column) {
  std::uint64_t sum = 0;
  for (std::size_t slot = 0; slot < most_gpu_users && column < most_gpus; ++slot) {
    if (ring()->gpu_users[slot].load(std::memory_order_relaxed) != 0)
      sum += ring()->ledger.accounts[slot].on_gpu_bytes[column];
  }
  return sum;
}

std::uint64_t less_by(std::uint64_t from, std::uint64_t amount) {
  return from - std::min(from, amount);
}

}  // namespace

class Booking {
 public:
  Booking(GpuAccount& account, std::uint64_t bytes, Place place)
      : account_{account}, bytes_{static_cast<std::int64_t>(bytes)}, place_{place} {}
  Booking(const Booking&) = delete;
  Booking& operator=(const Booking&) = delete;
  ~Booking() {
    const LedgerLock guard;
    account_.add(-bytes_, place_);
  }

 private:
  GpuAccount& account_;
  std::int64_t bytes_;
  Place place_;
};

bool keeps_ledger() {
  return ring() != nullptr && ring()->policy.keeps_ledger;
}

std::uint64_t bytes_of_job_on(const GpuId& id) {
  tell_of_dead_gpu_users();
  return sum_of_column(column_of(id));
}

void tell_of_gap_in_card(std::atomic<bool>& has_told, std::string_view what) {
  if (!has_told.exchange(true)) write_event({.kind = EventKind::beyond_card}, what);
}

GpuAccount::GpuAccount(CUdevice device, const GpuId& id, std::size_t column)
    : device_{device}, column_{column}, meter_{id} {}

GpuAccount* GpuAccount::of(CUdevice device) {
  if (!keeps_ledger() || device < 0) return nullptr;
  const auto ordinal = static_cast<std::size_t>(device);
  if (auto* known = ordinal < most_gpus ? accounts_by_ordinal[ordinal].load() : nullptr) return known;
  CUuuid uuid{};
  if (!query::uuid(&uuid, device)) return nullptr;
  const auto id = std::to_array(uuid.bytes);
  const auto column = column_of(id);
  if (ordinal >= most_gpus || column >= most_gpus) {
    constinit static std::atomic<bool> has_told{false};
    tell_of_gap_in_card(has_told, "The job used more than 64 GPUs.");
    return nullptr;
  }
  introduce(device);
  auto fresh = std::make_unique<GpuAccount>(device, id, column);
  if (GpuAccount* other = nullptr; !accounts_by_ordinal[ordinal].compare_exchange_strong(other, fresh.get()))
    return other;
  return fresh.release();
}

// Under the ledger's lock.
void GpuAccount::add(std::int64_t bytes, Place place) {
  auto* account = own_account();
  if (account == nullptr) return;
  const auto change = static_cast<std::uint64_t>(bytes);
  (place == Place::host ? account->spilled_bytes : place == Place::gpu ? requested_bytes_ : pooled_bytes_) += change;
  account->on_gpu_bytes[column_] = requested_bytes_ + pooled_bytes_ + context_bytes_;
}

std::shared_ptr<Booking> GpuAccount::book(std::uint64_t bytes, Place place, std::uint64_t limit_bytes) {
  tell_of_dead_gpu_users();
  const auto room = [&] {
    return less_by(limit_bytes, place == Place::host ? ring()->spilled_bytes() : sum_of_column(column_));
  };
  if (place != Place::host) measure_context_if_due(less_by(room(), bytes));
  const LedgerLock guard;
  if (bytes > room()) return nullptr;
  add(static_cast<std::int64_t>(bytes), place);
  return std::make_shared<Booking>(*this, bytes, place);
}

std::uint64_t GpuAccount::bytes_of_job() {
  tell_of_dead_gpu_users();
  measure_context_if_due(0);
  return sum_of_column(column_);
}

// Asking NVML may take a millisecond. It gets a hundredth of the time, and more once the card is nearly full.
void GpuAccount::measure_context_if_due(std::uint64_t room_bytes) {
  const std::unique_lock guard{meter_lock_, std::try_to_lock};
  if (!guard || Clock::now() - measured_at_ < cost_of_measuring_ * (room_bytes < GiB / 2 ? 4 : 100)) return;
  measure_context();
  tell_of_context();
}

void GpuAccount::measure_all_contexts() {
  for (GpuAccount* account : accounts_by_ordinal) {
    if (account == nullptr || own_account() == nullptr) continue;
    const std::scoped_lock guard{account->meter_lock_};
    account->measure_context();
    account->tell_of_context();
  }
}

// Another thread may be amid a request, and the driver's pool may or may not have given back what was freed to it. So
// take the most that the process can have requested, which never overstates the context.
void GpuAccount::measure_context() {
  if (!has_had_context_) return;
  const auto start = Clock::now();
  const auto requested = [this] {
    return requested_bytes_ + std::max(pooled_bytes_.load(), peak_pooled_bytes_.load());
  };
  const auto before = requested();
  const auto used = meter_.used_bytes(before);
  measured_at_ = Clock::now();
  cost_of_measuring_ = measured_at_ - start;
  is_measured_ = is_measured_ || used;
  constinit static std::atomic<bool> has_told{false};
  if (!is_measured_) tell_of_gap_in_card(has_told, "NVML did not tell the size of a process's CUDA context.");
  const LedgerLock guard;
  context_bytes_ = std::max(context_bytes_.load(), less_by(used.value_or(0), std::max(before, requested())));
  add(0, Place::gpu);
}

void GpuAccount::tell_of_context() {
  if (!is_measured_ || told_context_bytes_ == context_bytes_) return;
  told_context_bytes_ = context_bytes_;
  const auto free = meter_.free_bytes();
  write_event({.kind = EventKind::context_size,
               .is_approximate = meter_.is_approximate(),
               .device = static_cast<std::int16_t>(device_),
               .address = free ? *free + sum_of_column(column_) : free_bytes_unknown,
               .bytes = context_bytes_});
  tell_of_excess();
}

void GpuAccount::tell_of_excess() const {
  if (const auto excess = less_by(sum_of_column(column_), ring()->policy.card_bytes); excess > 0)
    write_event({.kind = EventKind::over_card, .device = static_cast<std::int16_t>(device_), .bytes = excess});
}

bool GpuAccount::admit_context() {
  tell_of_dead_gpu_users();
  const std::scoped_lock guard{meter_lock_};
  const auto before = context_bytes_.load();
  has_had_context_ = true;
  measure_context();
  const bool fits =
      context_bytes_ == before || ring()->policy.spills || sum_of_column(column_) <= ring()->policy.card_bytes;
  if (fits) tell_of_context();
  return fits;
}

void GpuAccount::measure_all_contexts_afresh() {
  for (GpuAccount* account : accounts_by_ordinal) {
    if (account != nullptr) account->context_bytes_ = 0;
  }
  measure_all_contexts();
}

}  // namespace gpuinfo::job::inject
