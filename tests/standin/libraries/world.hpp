#pragma once

#include <string>
#include <string_view>

#include "scenario.hpp"

// What the two simulated libraries share. Facts that must outlive a process are files in the machine's folder.
namespace standin {

const Scenario& scenario();

// The program under test has broken a rule of the driver's.
[[noreturn]] void misuse(const std::string& what);

// Hangs, crashes or waits as the scenario says, and returns the code that the call has to fail with, or 0.
int apply_faults(std::string_view call, int gpu);

bool is_lost(int gpu);

void note_load(int gpu);
const Sensors& sensors(int gpu);

// Of a card or an instance, by the scenario's processes.
std::uint64_t bytes_held(const Process& process);
std::uint64_t bytes_held(const std::vector<Process>& processes);

}  // namespace standin
