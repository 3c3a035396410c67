// What gpuinfo_hook.py calls after each step of an optimizer. ctypes lets go of the GIL meanwhile.

#include <chrono>
#include <thread>

#include "job/inject/census/census.hpp"
#include "job/inject/policies/ledger.hpp"
#include "job/inject/writer.hpp"

extern "C" [[gnu::visibility("default")]] void gpuinfo_note_step(std::uint64_t count) {
  using namespace gpuinfo::job::inject;
  if (ring() == nullptr || own_account() == nullptr) return;  // it trains on the CPU
  // By now the parameters, their gradients and the optimizer's state all exist.
  if (constinit static std::atomic<bool> has_stepped{false}; !has_stepped.exchange(true)) take_census_of_step();
  const auto last_step = ring()->policy.last_step;
  if (last_step > 0) GpuAccount::measure_all_contexts();
  write_event({.kind = EventKind::step, .bytes = count});
  // A trial now waits for gpuinfo to end it, so that it does not begin, say, to save a checkpoint. It goes on if that
  // does not happen, since the other processes may need it to get as far.
  if (constinit static std::atomic<bool> has_waited{false}; count == last_step && !has_waited.exchange(true))
    std::this_thread::sleep_for(std::chrono::seconds{5});
}
