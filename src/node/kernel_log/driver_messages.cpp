// The formats are those of NVIDIA's open kernel modules.

#include "node/kernel_log/driver_messages.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/text.hpp"

namespace gpuinfo::node {
namespace {

constexpr std::size_t longest_line = 400;

// What follows the marker, or nothing.
std::string_view after(std::string_view text, std::string_view marker) {
  const auto start = text.find(marker);
  return start == std::string_view::npos ? std::string_view{} : text.substr(start + marker.size());
}

std::optional<unsigned> leading_number(std::string_view text, int base = 10) {
  return to_integer<unsigned>(text.substr(0, text.find_first_not_of(base == 16 ? "0123456789abcdef" : "0123456789")),
                              base);
}

std::optional<PciAddress> leading_address(std::string_view text) {
  if (text.starts_with("PCI:")) text.remove_prefix(4);
  text = text.substr(0, text.find_first_not_of("0123456789abcdefABCDEF:."));
  if (text.ends_with(':') || text.ends_with('.')) text.remove_suffix(1);
  auto address = PciAddress::parse(text);
  if (address) address->function = 0;
  return address;
}

// Parses what follows "Xid (" or "SXid (", such as "PCI:0000:3b:00 GPU-I:05): 79, …".
std::optional<LogEvent> parse_numbered(LogEventKind kind, std::string_view text) {
  const auto address = leading_address(text);
  const auto number = leading_number(after(text, "): "));
  if (!address || !number) return std::nullopt;
  return LogEvent{kind, address, *number};
}

std::optional<LogEvent> parse_xid(std::string_view text) {
  auto event = parse_numbered(LogEventKind::xid, text);
  if (!event) return std::nullopt;
  if (contains(text, " Nonfatal ")) event->fatal = false;
  if (contains(text, " Fatal ")) event->fatal = true;
  event->caused_by_xid = leading_number(after(text, "caused by previous Xid "));
  // Recovery actions are read by number, because their names differ between driver versions.
  event->recovery_action = leading_number(after(after(text, "recovery action changed"), " to 0x"), 16);
  event->earlier_recovery_action = leading_number(after(text, "recovery action changed from 0x"), 16);
  event->asks_for_reset = contains(text, "RST: Yes");
  return event;
}

std::optional<LogEvent> parse_sxid(std::string_view text) {
  auto event = parse_numbered(LogEventKind::sxid, text);
  const auto detail = after(text, ", ");
  // These lines only add register values to an error that has a line of its own.
  if (!event || detail.starts_with("Severity") || detail.starts_with("Data") || detail.starts_with("Time"))
    return std::nullopt;
  if (detail.starts_with("Fatal") || detail.starts_with("Non-fatal")) event->fatal = detail.starts_with("Fatal");
  return event;
}

std::optional<PciAddress> gpu_named_in(std::string_view text) {
  for (const auto* marker : {"GPU at ", "GPU ", "(PCI:", "probe of ", "nvidia "}) {
    if (auto address = leading_address(after(text, marker))) return address;
  }
  return std::nullopt;
}

}  // namespace

std::size_t find_driver_message(std::string_view line) {
  constexpr std::array starts{"NVRM: ",         "nvidia-nvswitch", "nvidia: probe of ",
                              "Linux version ", "-- Boot ",        "-- Reboot --"};
  auto first = contains(line, ": probe with driver nvidia failed") ? line.find("nvidia ") : std::string_view::npos;
  for (const auto* start : starts) first = std::min(first, line.find(start));
  return first;
}

std::optional<LogEvent> DriverMessageParser::parse(std::string_view line) {
  line = trim(line.substr(0, longest_line));
  if (find_driver_message(line) != 0) return std::nullopt;
  auto event = line.starts_with("NVRM: Xid (") ? parse_xid(after(line, "("))
               : contains(line, ": SXid (")    ? parse_sxid(after(line, "SXid ("))
                                               : parse_plain(line.starts_with("NVRM: ") ? line.substr(6) : line, line);
  if (event && event->line.empty()) event->line = line;
  return event;
}

std::optional<LogEvent> DriverMessageParser::parse_plain(std::string_view text, std::string_view line) {
  using enum LogEventKind;
  if (text.starts_with("Linux version ") || text.starts_with("-- ")) return LogEvent{boot};
  if (text.starts_with("loading NVIDIA")) return LogEvent{driver_loaded};
  if (text.starts_with("GPU at PCI:") && contains(text, ": GPU-")) return LogEvent{gpu_initialized, gpu_named_in(text)};

  if (text.starts_with("The NVIDIA GPU ") || text.starts_with("This PCI I/O region")) opening_lines_.clear();
  const bool goes_on = !opening_lines_.empty() && opening_lines_.size() < longest_line && !text.starts_with("GPU ");
  const auto whole = goes_on ? opening_lines_ + ' ' + std::string{text} : std::string{line};
  opening_lines_.clear();
  const auto event_of = [&](LogEventKind kind) { return LogEvent{kind, gpu_named_in(whole), 0, whole}; };
  if (contains(whole, "fallen off the bus")) return event_of(fell_off_bus);
  if (contains(whole, "is not supported by")) return event_of(unsupported_gpu);
  if (contains(whole, "RmInitAdapter failed") || contains(whole, "necessary power cables") ||
      (contains(whole, "I/O region") && contains(whole, "(PCI:")))
    return event_of(init_failed);
  if (contains(text, "probe") && contains(text, "failed with error"))
    return LogEvent{std::exchange(named_legacy_gpu_, false) ? unsupported_gpu : init_failed, gpu_named_in(text)};
  if (contains(text, "Legacy drivers")) named_legacy_gpu_ = true;
  if (goes_on || text.starts_with("The NVIDIA GPU ") || text.starts_with("This PCI I/O region")) opening_lines_ = whole;
  return std::nullopt;
}

}  // namespace gpuinfo::node
