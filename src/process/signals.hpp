#pragma once

#include <vector>

#include "core/cancellation.hpp"
#include "core/units.hpp"

namespace gpuinfo::process {

// How long a worker has to stop after SIGTERM, before it is killed.
inline constexpr Seconds stop_grace{2};

// In the parent: the first INT, TERM or HUP is noted so that a partial report can be written; a second exits at once.
void catch_interrupts();

// A shell stops its script or loop on Ctrl-C only if the program died of SIGINT, and not if it exited with 130.
[[noreturn]] void die_of_interrupt();

// The signals by which people and schedulers tell a job something.
std::vector<int> signals_for_a_job();

// In a child that is about to exec: restores the signal dispositions that gpuinfo itself inherited.
void restore_inherited_signals();

// In a worker: SIGTERM, which is also sent when the parent dies, sets stop_requested(). It also sets an alarm that
// kills the worker if it does not stop.
void catch_stop_requests();
bool stop_requested();
void throw_if_stop_requested();

// In a worker: how often SIGCONT has resumed it. A timing is invalid if this count changed during the measurement.
unsigned resumptions();

}  // namespace gpuinfo::process
