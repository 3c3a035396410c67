// The actions follow NVIDIA's Xid catalogue (docs.nvidia.com/deploy/xid-errors); Xids from 173 on are from the driver's
// source. gpuinfo departs from the catalogue in two cases. It warns of a sign of failing hardware even where the
// catalogue asks for no action. And it only warns of Xid 109, which consumer cards also log after a program has hung.

#include "health/xid_catalog.hpp"

#include <algorithm>
#include <array>

#include "core/remedies.hpp"
#include "core/text.hpp"

namespace gpuinfo::health {
namespace {

struct XidEntry {
  std::string_view numbers;  // numbers and ranges, separated by spaces: "39-41 85"
  XidMeaning meaning;
};

constexpr std::array<XidEntry, 89> xid_entries{{
    {"8", {"a channel stopped making progress", Culprit::program, Action::restart_program}},
    {"11", {"a bad command stream", Culprit::program, Action::restart_program}},
    {"13", {"an exception in a running kernel", Culprit::program, Action::restart_program}},
    {"14", {"an error injected for a test", Culprit::nobody, Action::none}},
    {"16", {"a display timed out", Culprit::driver, Action::ask_support}},
    {"25", {"an illegal command stream", Culprit::program, Action::restart_program}},
    {"31", {"a memory page fault", Culprit::program, Action::restart_program}},
    {"32", {"a corrupt command stream", Culprit::program, Action::restart_program}},
    {"37", {"the firmware lacks a method", Culprit::driver, Action::none}},
    {"38", {"a firmware watchdog expired", Culprit::driver, Action::none}},
    {"39-41 70-72 75-77 85 126-135", {"a copy engine error", Culprit::program, Action::restart_program}},
    {"43", {"a channel was stopped after its program's fault", Culprit::program, Action::none}},
    {"44", {"a fault during a context switch", Culprit::program, Action::none}},
    {"45", {"a channel was removed, after an error or a killed program", Culprit::program, Action::none}},
    {"46", {"the GPU timed out", Culprit::unclear, Action::reset}},
    {"47 65 73 142", {"a video encoder error", Culprit::unclear, Action::ask_support}},
    {"48", {"a double-bit ECC error", Culprit::hardware, Action::reset}},
    {"54", {"the auxiliary power is not connected", Culprit::hardware, Action::check_power}},
    {"56", {"a display engine error", Culprit::unclear, Action::ask_support}},
    {"57", {"the memory interface could not be trained", Culprit::hardware, Action::ask_support}},
    {"58", {"unstable video memory", Culprit::hardware, Action::ask_support}},
    {"59", {"a power controller error", Culprit::driver, Action::ask_support}},
    {"60", {"an exception in the security engine", Culprit::program, Action::restart_program}},
    {"61", {"the power controller met a breakpoint", Culprit::driver, Action::ask_support}},
    {"62", {"a microcontroller halted", Culprit::hardware, Action::reset}},
    {"63", {"a memory row or page was marked bad", Culprit::hardware, Action::watch}},
    {"64", {"a bad memory row or page could not be remapped or retired", Culprit::hardware, Action::replace}},
    {"66 67", {"the driver made an illegal access", Culprit::driver, Action::none}},
    {"68 83 84 88 89 96-98", {"a video decoder error", Culprit::program, Action::restart_program}},
    {"69", {"a graphics class error", Culprit::program, Action::restart_program}},
    {"74", {"an NVLink error", Culprit::hardware, Action::inspect_link}},
    {"78", {"a virtual GPU could not start", Culprit::driver, Action::update_software}},
    {"79", {"the GPU fell off the bus", Culprit::hardware, Action::inspect_card}},
    {"80", {"command data failed its checksum", Culprit::program, Action::restart_program}},
    {"81", {"a VGA subsystem error", Culprit::hardware, Action::ask_support}},
    {"82 99-105", {"a JPEG decoder error", Culprit::program, Action::restart_program}},
    {"86 139", {"an optical flow engine error", Culprit::program, Action::restart_program}},
    {"90", {"an L2 cache error", Culprit::hardware, Action::ask_support}},
    {"92", {"many single-bit ECC errors", Culprit::hardware, Action::watch}},
    {"93", {"the infoROM was written too often", Culprit::nobody, Action::none}},
    {"94", {"an ECC error that was contained to one program", Culprit::hardware, Action::watch}},
    {"95", {"an uncontained ECC error", Culprit::hardware, Action::reset}},
    {"106 107", {"a test message of the management bus", Culprit::nobody, Action::none}},
    {"108", {"an NVLink address could not be translated", Culprit::program, Action::none}},
    {"109", {"a context switch timed out", Culprit::unclear, Action::reset_if_hung}},
    {"110", {"a security fault", Culprit::hardware, Action::reset}},
    {"119", {"the GSP firmware did not answer", Culprit::driver, Action::reset}},
    {"120", {"a GSP firmware error", Culprit::driver, Action::reset}},
    {"121", {"a corrected error on the link to the CPU", Culprit::nobody, Action::none}},
    {"122-124", {"the flash memory could not be accessed", Culprit::hardware, Action::ask_support}},
    {"125", {"the infoROM's file system is damaged", Culprit::hardware, Action::ask_support}},
    {"136", {"an NVLink could not be trained", Culprit::hardware, Action::reset}},
    {"137", {"a forbidden access over NVLink", Culprit::program, Action::none}},
    {"140", {"an ECC error that the driver could not handle", Culprit::hardware, Action::reset}},
    {"141", {"an error on CUDA's fast path", Culprit::program, Action::none}},
    {"143", {"the GPU failed to initialise", Culprit::hardware, Action::reset}},
    {"144-150", {"an NVLink error", Culprit::hardware, Action::watch}},
    {"151", {"an encryption key could not be rotated", Culprit::driver, Action::reboot}},
    {"152 153", {"an error of the deep learning accelerator", Culprit::program, Action::none}},
    {"154", {"the driver's recovery action changed", Culprit::unclear, Action::watch}},
    {"155", {"an NVLink error that software raised", Culprit::unclear, Action::reset}},
    {"156", {"a compute unit was retired", Culprit::hardware, Action::reset}},
    {"157", {"a compute unit could not be retired", Culprit::hardware, Action::watch}},
    {"158", {"a fatal time-out", Culprit::hardware, Action::reset}},
    {"159", {"an error on the coherent link to the CPU", Culprit::hardware, Action::reset_if_hung}},
    {"160", {"a memory channel was retired", Culprit::hardware, Action::watch}},
    {"161", {"a memory channel could not be retired", Culprit::hardware, Action::watch}},
    {"162 163", {"power smoothing was switched on or off", Culprit::nobody, Action::none}},
    {"164 165", {"the power smoothing circuit is wearing out", Culprit::hardware, Action::ask_support}},
    {"166", {"NVLink traffic came before encryption was ready", Culprit::driver, Action::ask_support}},
    {"167", {"a fatal PCIe time-out", Culprit::hardware, Action::inspect_card}},
    {"168", {"the usable memory was reduced", Culprit::hardware, Action::ask_support}},
    {"169", {"the security controller halted", Culprit::hardware, Action::reset}},
    {"170", {"an NVLink interrupt in confidential mode", Culprit::unclear, Action::ask_support}},
    {"171", {"an uncorrectable error in DRAM", Culprit::hardware, Action::reset}},
    {"172", {"an uncorrectable error in SRAM", Culprit::hardware, Action::reset}},
    {"173", {"the link to the CPU failed", Culprit::hardware, Action::reboot}},
    {"175", {"the memory subsystem timed out", Culprit::hardware, Action::reset}},
    {"176", {"many corrected PCIe errors", Culprit::hardware, Action::watch}},
    {"177", {"a memory bank was marked bad", Culprit::hardware, Action::watch}},
    {"178", {"a remote address translation gave poisoned data", Culprit::hardware, Action::reset_if_hung}},
    {"179", {"an error on the link to the CPU was contained", Culprit::hardware, Action::reset}},
    {"180", {"an error of the run-time self-test", Culprit::hardware, Action::ask_support}},
    {"181", {"the link to the CPU could not be trained", Culprit::hardware, Action::reboot}},
    {"182", {"a PCIe reset failed", Culprit::hardware, Action::reboot}},
    {"183", {"the GSP firmware ran out of memory", Culprit::driver, Action::reset_if_hung}},
    {"185", {"a spare part was put to use", Culprit::hardware, Action::watch}},
    {"186", {"a coherency error", Culprit::unclear, Action::ask_support}},
    {"1-7 9 10 12 15 17-24 26-30 33-36 42 49-53 55 87 91 111-118 138 174 184",
     {"an error that current drivers do not raise", Culprit::unclear, Action::ask_support}},
}};

struct ActionEntry {
  std::string_view name;
  CheckStatus status;
  std::string_view remedy;
  std::string (*add_advice_for_renter)(std::string_view) = nullptr;
};

// In the order of Action.
constexpr std::array<ActionEntry, 14> action_entries{{
    {"none", CheckStatus::pass, ""},
    {"restart_program", CheckStatus::pass, ""},
    {"watch", CheckStatus::warn, "If the error keeps recurring, reset the GPU and run gpuinfo check --level full.",
     remedies::or_tell_provider},
    {"reset_if_hung", CheckStatus::warn,
     "If programs hang or crash on this GPU, reset it (nvidia-smi -r, as root) or reboot.", remedies::or_tell_provider},
    {"reset", CheckStatus::fail, "Reset the GPU (nvidia-smi -r, as root) or reboot.", remedies::or_tell_provider},
    {"reboot", CheckStatus::fail, "Reboot the machine.", remedies::or_tell_provider},
    {"inspect_link", CheckStatus::fail,
     "Reset all the GPUs or reboot. If the error returns, have the NVLink inspected.", remedies::or_change_machine},
    {"inspect_card", CheckStatus::fail, "Reboot. If the error returns, reseat the card and its power cables.",
     remedies::or_change_machine},
    {"check_power", CheckStatus::fail, "Attach all of the card's power cables.", remedies::or_change_machine},
    {"replace", CheckStatus::fail,
     "Reset the GPU. If gpuinfo check still finds a failed remapping or retirement, replace the card.",
     remedies::or_change_machine},
    {"update_software", CheckStatus::warn, "Update the vGPU software of the host and of the guest, so that they match.",
     remedies::or_tell_provider},
    {"install_driver", CheckStatus::warn, "To use that GPU, install a driver that supports it.",
     remedies::or_tell_provider},
    {"ask_support", CheckStatus::warn,
     "If the error returns, send the output of nvidia-bug-report.sh (run as root) to NVIDIA.",
     remedies::or_tell_provider},
    {"configure_host", CheckStatus::fail, ""},  // each failure to start has a remedy of its own
}};

bool covers(std::string_view numbers, unsigned number) {
  return std::ranges::any_of(split(numbers, ' '), [number](std::string_view range) {
    const auto ends = split(range, '-');
    return to_integer(ends.front()) <= number && number <= to_integer(ends.back());
  });
}

const ActionEntry& entry_for(Action action) {
  return action_entries.at(static_cast<std::size_t>(action));
}

}  // namespace

XidMeaning meaning_of_xid(unsigned number) {
  const auto* entry =
      std::ranges::find_if(xid_entries, [number](const XidEntry& each) { return covers(each.numbers, number); });
  return entry != xid_entries.end() ? entry->meaning
                                    : XidMeaning{"unknown to gpuinfo", Culprit::unclear, Action::ask_support};
}

bool ends_kernels_by_hardware_fault(unsigned xid) {
  // The hardware's other Xids are notices, as of a remapped row, or come as the GPU starts.
  return covers("48 58 62 74 79 90 94 95 110 140 158 159 167 169 171-173 175 178 179", xid);
}

CheckStatus status_of(Action action) {
  return entry_for(action).status;
}

std::string remedy_for(Action action) {
  const auto& entry = entry_for(action);
  return entry.add_advice_for_renter != nullptr ? entry.add_advice_for_renter(entry.remedy) : std::string{entry.remedy};
}

std::string_view name_of(Action action) {
  return entry_for(action).name;
}

std::string_view name_of(Culprit culprit) {
  return std::array{"nobody", "program", "driver", "hardware", "unclear"}.at(static_cast<std::size_t>(culprit));
}

}  // namespace gpuinfo::health
