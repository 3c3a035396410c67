#pragma once

#include "health/log_rules.hpp"

namespace gpuinfo::health {

// What an event means on its own, whatever has happened since. Nothing for an event that is no error.
std::optional<JudgedEvent> interpret(const node::LogEvent& event);

}  // namespace gpuinfo::health
