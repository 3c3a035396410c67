#include "health/log_meanings.hpp"

#include <algorithm>
#include <array>

#include "health/finding.hpp"
#include "health/rules.hpp"
#include "health/start_failures.hpp"

namespace gpuinfo::health {
namespace {

JudgedEvent judged_as(const node::LogEvent& event, std::string meaning, Culprit culprit, Action action) {
  return {event, std::move(meaning), culprit, action, status_of(action), remedy_for(action)};
}

JudgedEvent interpret_xid(const node::LogEvent& event) {
  const auto [text, culprit, usual_action] = meaning_of_xid(event.number);
  const auto with = [&](std::string_view detail, Culprit whose, Action action) {
    return judged_as(event, fmt::format("Xid {} ({})", event.number, detail), whose, action);
  };
  if (event.caused_by_xid) {
    const auto cause = meaning_of_xid(*event.caused_by_xid);
    return with(fmt::format("a channel was removed after Xid {}, {}", *event.caused_by_xid, cause.text), cause.culprit,
                cause.action);
  }
  if (event.recovery_action) {
    const auto recovery = node::recovery_from_nvml(*event.recovery_action);
    const auto action = recovery == node::Recovery::none     ? Action::none
                        : recovery == node::Recovery::reboot ? Action::reboot
                        : needs_reset_or_reboot(recovery)    ? Action::reset
                                                             : Action::watch;
    return with(fmt::format("the driver asks for {}", describe(recovery)), culprit, action);
  }
  if (event.fatal)
    return *event.fatal ? with("a fatal NVLink error", culprit, Action::inspect_link)
                        : with("an NVLink error that was not fatal", culprit, usual_action);
  return with(text, culprit, event.asks_for_reset && status_of(usual_action) != fail ? Action::reset : usual_action);
}

JudgedEvent interpret_sxid(const node::LogEvent& event) {
  // NVIDIA's Fabric Manager guide asks for no action after these SXids, which are corrected errors and the like.
  constexpr std::array<unsigned, 22> harmless{10001, 10002, 11012, 11021, 11022, 11023, 12021, 12023,
                                              15008, 15011, 19049, 19055, 19057, 19059, 19062, 19065,
                                              19068, 19071, 22013, 24001, 24002, 24003};
  const auto name = [&](const char* what) { return fmt::format("SXid {} ({})", event.number, what); };
  constexpr std::array<unsigned, 2> need_reset{10003, 19084};
  if (event.fatal != true && std::ranges::count(need_reset, event.number) > 0)
    return judged_as(event, name("an NVSwitch error that needs a reset"), Culprit::hardware, Action::inspect_link);
  if (event.fatal == true)
    return judged_as(event, name("a fatal NVSwitch error"), Culprit::hardware, Action::inspect_link);
  if (std::ranges::count(harmless, event.number) > 0)
    return judged_as(event, name("a harmless NVSwitch error"), Culprit::nobody, Action::none);
  return judged_as(event, name("an NVSwitch error"), Culprit::unclear, Action::ask_support);
}

JudgedEvent interpret_start_failure(const node::LogEvent& event) {
  const auto& [text, culprit, action, remedy] = meaning_of(event.start_failure);
  return {event, std::string{text}, culprit, action, status_of(action), or_tell_provider(remedy)};
}

// The digits that are left may be the start of any number, so they can fail the GPU but never pass it.
JudgedEvent unless_cut(JudgedEvent judged) {
  if (!judged.event.is_cut || judged.status == fail) return judged;
  return {judged.event,
          "An Xid whose line is cut short",
          Culprit::unclear,
          Action::none,
          incomplete,
          "Save the log again with whole lines, as with dmesg > FILE or journalctl -k --no-pager > FILE."};
}

}  // namespace

std::optional<JudgedEvent> interpret(const node::LogEvent& event) {
  switch (event.kind) {
    case node::LogEventKind::xid: return unless_cut(interpret_xid(event));
    case node::LogEventKind::sxid: return unless_cut(interpret_sxid(event));
    case node::LogEventKind::fell_off_bus:
      return judged_as(event, "A fallen-off-the-bus error", Culprit::hardware, Action::inspect_card);
    case node::LogEventKind::init_failed:
    case node::LogEventKind::unsupported_gpu: return interpret_start_failure(event);
    case node::LogEventKind::reset_required:
      if (event.recovery_action)
        return judged_as(event, "A fatal error that requires a reboot", Culprit::unclear, Action::reboot);
      return judged_as(event, "A call refused because a GPU requires a reset", Culprit::unclear, Action::reset);
    default: return std::nullopt;
  }
}

}  // namespace gpuinfo::health
