#pragma once

#include <string>
#include <string_view>

#include "scenario.hpp"

// What the two simulated libraries share. Facts that must outlive a process are files in the machine's folder.
namespace standin {

const Scenario& scenario();

// Aborts, because the program under test has broken a rule of the driver API.
[[noreturn]] void misuse(const std::string& what);

// Hangs, crashes or waits as the scenario says, and returns the code that the call has to fail with, or 0.
int apply_faults(std::string_view call, int gpu);

bool is_lost(int gpu);

void note_load(int gpu);
// Records the process's peak allocation in a file, for tests to read. A later process overwrites it.
void note_allocated(int gpu, std::uint64_t bytes);
bool was_loaded(int gpu);
const Sensors& sensors(int gpu);

// For this process's fault. It goes into the kernel log too, if the machine has one.
void raise_xid(int gpu, unsigned number, const std::string& details);
std::vector<unsigned> raised_xids(int gpu);

// The checks for misuse are for gpuinfo and its library. A job under `run` may do all that the real driver allows.
bool is_in_gpuinfo();

// As with the real driver, a process is in a device's list for as long as it has a context there.
void note_context(const std::string& device_uuid, bool exists);
void note_held(const std::string& device_uuid, std::uint64_t bytes);
std::vector<Process> context_owners(const std::string& device_uuid);

// The memory that the scenario's processes hold on a card or a MIG instance.
std::uint64_t bytes_held(const Process& process);
std::uint64_t bytes_held(const std::vector<Process>& processes);

}  // namespace standin
