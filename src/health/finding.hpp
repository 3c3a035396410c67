#pragma once

#include <string>

#include <fmt/format.h>

#include "core/check.hpp"
#include "core/reading.hpp"
#include "core/remedies.hpp"

// Remedies and helpers that the *_rules.cpp files share.
namespace gpuinfo::health {

using enum CheckStatus;

using remedies::or_change_machine;
using remedies::or_tell_provider;
using remedies::reset_gpu;

inline const std::string replace_card = or_change_machine("Replace the card.");
inline const std::string cool = or_change_machine("Check the fans and the air flow.");
inline const std::string check_power_supply = or_change_machine("Check the power supply and its cables.");
inline constexpr const char* see_passive_check = "Run gpuinfo check --level passive for the details and the remedy.";

template <class T, class Rule>
Check apply(CheckId id, const Reading<T>& reading, const Rule& rule) {
  return reading ? check_from(id, rule(*reading)) : not_checked(id, reading.unknown());
}

// If a reading failed (`gap`), it may have hidden a fault, so any result but `fail` becomes `incomplete`.
inline Check unless_gap(const Check& check, const std::optional<Unknown>& gap) {
  return gap && gap->failed && check.status != fail ? not_checked(check.id, *gap) : check;
}

}  // namespace gpuinfo::health
