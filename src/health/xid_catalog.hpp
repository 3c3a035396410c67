#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/check.hpp"

// Every Xid of NVIDIA's catalogue: what it means, whose fault it is, and what to do.
namespace gpuinfo::health {

enum class Culprit : std::uint8_t { nobody, program, driver, hardware, unclear };

enum class Action : std::uint8_t {
  none,
  restart_program,
  watch,  // no action, unless the Xid keeps recurring
  reset_if_hung,
  reset,
  reboot,
  inspect_link,
  inspect_card,
  check_power,
  replace,
  update_software,
  install_driver,
  ask_support,
  configure_host,
};

struct XidMeaning {
  std::string_view text;
  Culprit culprit;
  Action action;
};

// A number that the catalogue lacks gets Culprit::unclear and Action::ask_support.
XidMeaning meaning_of_xid(unsigned number);

bool ends_kernels_by_hardware_fault(unsigned xid);

CheckStatus status_of(Action action);
std::string remedy_for(Action action);

std::string_view name_of(Culprit culprit);
std::string_view name_of(Action action);

}  // namespace gpuinfo::health
