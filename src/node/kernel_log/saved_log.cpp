// Reads a kernel log that a user has saved, perhaps with other programs' lines, wrapped, or from several hosts.

#include <algorithm>

#include <fmt/format.h>

#include "core/input_file.hpp"
#include "core/text.hpp"
#include "node/kernel_log/event_collector.hpp"
#include "node/kernel_log/line_origin.hpp"

namespace gpuinfo::node {
namespace {

// Removes what would break the matching: the escape codes of dmesg --color, and the no-break spaces of a log that was
// copied from a web page.
std::string as_plain_text(std::string_view line) {
  std::string plain;
  for (auto start = line.find("\x1b["); start != std::string_view::npos; start = line.find("\x1b[")) {
    plain += line.substr(0, start);
    line.remove_prefix(std::min(line.find_first_not_of("0123456789;", start + 2), line.size() - 1) + 1);
  }
  plain += line;
  constexpr std::string_view no_break_space = "\u00a0";
  for (auto at = plain.find(no_break_space); at != std::string::npos; at = plain.find(no_break_space, at))
    plain.replace(at, no_break_space.size(), 1, ' ');
  return plain;
}

class SavedLogReader {
 public:
  explicit SavedLogReader(InputFile& file) : file_{file} {}

  KernelLog read() && {
    for (auto line = file_.read_line(64 * KiB); !line.empty(); line = file_.read_line(64 * KiB)) {
      if (!trim(line).empty()) add_line(as_plain_text(line));
    }
    finish_line();
    if (!is_kernel_log_) {
      throw file_.error(
          "is not a kernel log", "No line is marked as the kernel's or the driver's.",
          "Save the output of dmesg or journalctl -k as root, or ask the administrator or provider for it.");
    }
    auto log = std::move(collector_).finish(std::nullopt);
    log.file = file_.name();
    return log;
  }

 private:
  // A whole line, once the parts that a terminal or a mail program wrapped have been joined again.
  struct Line {
    std::string text{};
    std::string label{};
    bool has_stamp = false;
    int parts = 1;
  };

  void add_line(std::string_view text) {
    if (is_heading(trim(text))) return;
    const auto label = take_label(text);
    text = trim(text);
    const auto stamp = parse_log_stamp(text);
    if (!stamp && label.empty() && goes_on_with(text)) {
      line_.text.append(1, ' ').append(text);
      ++line_.parts;
      return;
    }
    finish_line();
    line_ = {std::string{text}, label.empty() ? heading_ : std::string{label}, stamp.has_value()};
    if (stamp) collector_.note_time(*stamp);
    const bool is_tagged = has_kernel_tag(text);
    has_tags_ = has_tags_ || is_tagged;
    if (is_tagged || (stamp && stamp->is_of_dmesg)) note_kernel_line(is_tagged ? syslog_host_of(text) : "");
  }

  // dshbak and clush -b put a host's name between two rules.
  bool is_heading(std::string_view text) {
    const bool is_rule = text.size() >= 10 && text.find_first_not_of('-') == std::string_view::npos;
    if (is_rule && lines_since_rule_ == 1 && !line_.has_stamp && !contains(line_.text, ":")) heading_ = line_.text;
    lines_since_rule_ = is_rule ? 0 : std::min(lines_since_rule_ + 1, 2);
    const auto host = host_in_heading(text);
    if (!host.empty()) heading_ = host;
    if (!is_rule && host.empty()) return false;
    finish_line();
    return true;
  }

  [[nodiscard]] bool goes_on_with(std::string_view text) const {
    constexpr int most_parts = 6;
    const bool is_cut_xid = contains(line_.text, "Xid") && !contains(line_.text, ",");
    const bool starts_message = find_driver_message(text) == 0 && !line_.text.ends_with("NVRM:");
    return (line_.has_stamp || is_cut_xid) && line_.parts < most_parts && !starts_message && !has_kernel_tag(text);
  }

  void finish_line() {
    if (const auto start = find_driver_message(line_.text); start != std::string::npos) {
      const auto message = std::string_view{line_.text}.substr(start);
      const auto author = author_of(std::string_view{line_.text}.substr(0, start), message);
      if (!message.starts_with("-- ") && !message.starts_with("Linux version ")) {
        is_kernel_log_ = true;
        if (!line_.has_stamp) note_kernel_line("");
      }
      collector_.add_message(message, author);
    }
    line_ = {};
    if (collector_.has_overflowed())
      throw file_.error("is too large", fmt::format("It has over {} different events.", EventCollector::most_events),
                        "Save a shorter period.");
  }

  [[nodiscard]] Author author_of(std::string_view prefix, std::string_view message) const {
    if (message.starts_with("-- ")) return prefix.empty() ? Author::kernel : Author::unknown;
    // Without a stamp, it may be the rest of a program's message, or follow a program's name in the output of dmesg -t.
    const bool may_be_quoted =
        has_tags_ || message.starts_with("Linux version ") || (!line_.label.empty() && has_unlabelled_lines_);
    return is_kernels_prefix(prefix) && (line_.has_stamp || !prefix.empty() || !may_be_quoted) ? Author::kernel
                                                                                               : Author::unknown;
  }

  // Every host has the same PCI addresses, so one host's errors, reloads and boots would be taken for another's.
  void note_kernel_line(std::string_view syslog_host) {
    is_kernel_log_ = true;
    has_unlabelled_lines_ = has_unlabelled_lines_ || line_.label.empty();
    // Where syslog names the host, a label may only be one of that host's rotated files.
    auto& known = syslog_host.empty() ? label_ : host_;
    const auto host = syslog_host.empty() ? std::string_view{line_.label} : syslog_host;
    if (host.empty() || host == known || (syslog_host.empty() && !host_.empty())) return;
    if (!known.empty()) {
      throw file_.error("has the logs of several hosts", fmt::format("Among them are {} and {}.", known, host),
                        "Give only this machine's lines: filter the file with grep, or save the log on this machine.");
    }
    known = host;
  }

  InputFile& file_;
  EventCollector collector_;
  Line line_;
  std::string host_;
  std::string label_;
  std::string heading_;
  int lines_since_rule_ = 2;
  bool is_kernel_log_ = false;
  bool has_tags_ = false;
  bool has_unlabelled_lines_ = false;
};

}  // namespace

KernelLog read_saved_kernel_log(const std::string& file_name) {
  InputFile file{file_name, largest_log_bytes};
  file.decompress_if_gzip();
  // dmesg -r starts with a level such as "<4>", which must not be refused as XML.
  if (!file.peek(3).substr(0, 3).ends_with('>')) file.refuse_known_wrong_kinds("a kernel log");
  return SavedLogReader{file}.read();
}

}  // namespace gpuinfo::node
