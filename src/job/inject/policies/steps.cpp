// What gpuinfo_hook.py calls to tell of an optimizer's steps. ctypes lets go of the GIL meanwhile.

#include <chrono>
#include <thread>

#include "job/inject/policies/ledger.hpp"
#include "job/inject/writer.hpp"

extern "C" {

[[gnu::visibility("default")]] bool gpuinfo_wants_steps() {
  using namespace gpuinfo::job::inject;
  return ring() != nullptr && ring()->policy.last_step > 0;
}

// After the last step the process waits for gpuinfo to end it, so that it does not begin, say, to save a checkpoint.
// It goes on if that does not happen, since the other processes may need it to get as far.
[[gnu::visibility("default")]] void gpuinfo_note_step(std::uint64_t count) {
  using namespace gpuinfo::job::inject;
  if (own_account() == nullptr) return;  // it trains on the CPU
  GpuAccount::measure_all_contexts();
  write_event({.kind = EventKind::step, .bytes = count});
  constinit static std::atomic<bool> has_waited{false};
  if (count == ring()->policy.last_step && !has_waited.exchange(true))
    std::this_thread::sleep_for(std::chrono::seconds{5});
}
}
