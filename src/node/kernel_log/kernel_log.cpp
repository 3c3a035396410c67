#include "node/kernel_log/kernel_log.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "core/file_descriptor.hpp"
#include "core/input_file.hpp"
#include "core/text.hpp"
#include "node/kernel_log/driver_messages.hpp"
#include "node/kernel_log/stamps.hpp"

namespace gpuinfo::node {
namespace {

constexpr std::uint64_t largest_log_bytes = 256 * MiB;

// How long the machine has been suspended. /proc/uptime includes that time, but the log's time stamps do not.
Seconds time_suspended() {
  const auto now_on = [](clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
  };
  const auto awake = now_on(CLOCK_MONOTONIC);
  return now_on(CLOCK_BOOTTIME) - awake;
}

class EventCollector {
 public:
  // A line without a time stamp inherits that of the line before.
  void note_time(const LogStamp& stamp) {
    if (first_ && first_->is_time_of_day != stamp.is_time_of_day) return;
    if (!first_) first_ = stamp;
    latest_ = stamp.time;
    if (!stamp.is_time_of_day) return;
    first_->time = std::min(first_->time, stamp.time);
    newest_time_of_day_ = std::max(newest_time_of_day_.value_or(stamp.time), stamp.time);
  }

  // /dev/kmsg spells the line feeds within one message as \x0a.
  void add_message(std::string_view message) {
    constexpr std::string_view line_feed = "\\x0a";
    while (!message.empty()) {
      const auto line = message.substr(0, message.find(line_feed));
      message.remove_prefix(std::min(line.size() + line_feed.size(), message.size()));
      auto event = parser_.parse(line);
      if (!event) continue;
      if (event->kind == LogEventKind::boot && first_ && !first_->is_time_of_day) restart_clock();
      events_.push_back(*std::move(event));
      times_.push_back(latest_);
    }
  }

  // For the live log, `now` is the present time on the log's clock. A saved log has none, and ends at its newest line.
  KernelLog finish(std::optional<Seconds> now) && {
    KernelLog log{.reach = LogEvent{}.age, .events = std::move(events_)};
    if (!first_) return log;
    const auto end = now.value_or(newest_time_of_day_.value_or(*latest_));
    const auto age_of = [&](Seconds time) { return std::max(end - time, Seconds{}); };
    log.reach = age_of(first_->time);
    for (std::size_t i = 0; i < times_.size(); ++i) {
      if (!times_[i]) continue;
      log.events[i].age = age_of(*times_[i]);
      if (first_->is_time_of_day) log.events[i].unix_time = *times_[i];
      if (now)
        log.events[i].unix_time = Seconds{std::chrono::system_clock::now().time_since_epoch()} - age_of(*times_[i]);
    }
    if (newest_time_of_day_) {
      // journalctl -r runs backwards, and rotated files may have been joined in any order.
      if (*latest_ == first_->time && *latest_ < end) std::ranges::reverse(log.events);
      std::ranges::stable_sort(log.events, {},
                               [](const LogEvent& event) { return event.unix_time.value_or(Seconds{}); });
    }
    return log;
  }

 private:
  // These time stamps count from boot, so the age of an event from an earlier boot is unknown.
  void restart_clock() {
    std::ranges::fill(times_, std::nullopt);
    first_->time = std::min(first_->time, *latest_);
  }

  DriverMessageParser parser_;
  std::optional<LogStamp> first_;
  std::optional<Seconds> latest_;
  std::optional<Seconds> newest_time_of_day_;
  std::vector<LogEvent> events_;
  std::vector<std::optional<Seconds>> times_;
};

// Each read of /dev/kmsg returns one record. EPIPE only means that older records were overwritten meanwhile.
Reading<std::string> read_records(const Host& host) {
  const FileDescriptor log{open(host.resolve("/dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (!log)
    return Unknown{"the kernel log cannot be read (" + errno_text(errno) +
                   "); run as root, or pass a saved log with --kernel-log"};
  std::string text;
  std::array<char, 8192> record{};
  while (text.size() < largest_log_bytes) {
    const auto size = read(log.number(), record.data(), record.size());
    if (size > 0) text.append(record.data(), static_cast<std::size_t>(size));
    if (size == 0 || (size < 0 && errno == EAGAIN)) break;
    if (size < 0 && errno != EPIPE && errno != EINTR)
      return Unknown{"reading the kernel log failed: " + errno_text(errno), !text.empty()};
  }
  if (text.empty()) return Unknown{"the kernel log is empty here, as in a sandbox"};
  return text;
}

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

// Whether the text at `start` is the kernel's own message, as opposed to a program's quotation of one.
bool starts_kernel_message(std::string_view line, std::size_t start) {
  const auto before = trim(line.substr(0, start));
  return before.ends_with("kernel:") || (!before.empty() && !contains(before, ": ") && !before.ends_with(':')) ||
         before.ends_with(']');
}

}  // namespace

Reading<KernelLog> read_kernel_log(const Host& host) {
  const auto records = read_records(host);
  if (!records) return records.unknown();
  const auto uptime = host.uptime();
  if (!uptime) return Unknown{"the time since boot cannot be read"};

  EventCollector collector;
  for (const auto record : split(*records, '\n')) {
    // "4,1893,70123456,-;NVRM: …" starts with its priority, its number, and microseconds since boot.
    const auto header = split(record.substr(0, record.find(';')), ',');
    const auto microseconds = header.size() < 3 ? std::nullopt : to_integer<std::int64_t>(header[2]);
    if (!microseconds) continue;
    collector.note_time({std::chrono::microseconds{*microseconds}});
    // A priority of 8 or more marks a record that a user process wrote, so it cannot be the driver's.
    if (to_integer(header[0]).value_or(8) < 8) collector.add_message(record.substr(record.find(';') + 1));
  }
  return std::move(collector).finish(*uptime - time_suspended());
}

KernelLog read_saved_kernel_log(const std::string& file_name) {
  InputFile file{file_name, largest_log_bytes};
  file.decompress_if_gzip();
  // dmesg -r starts with a level such as "<4>", which must not be refused as XML.
  if (!file.peek(3).substr(0, 3).ends_with('>')) file.refuse_known_wrong_kinds("a kernel log");
  EventCollector collector;
  bool is_kernel_log = false;
  for (auto piece = file.read_line(64 * KiB); !piece.empty(); piece = file.read_line(64 * KiB)) {
    const auto plain = as_plain_text(piece);
    for (const auto line : split(plain, '\r')) {
      const auto stamp = parse_log_stamp(line);
      if (stamp) collector.note_time(*stamp);
      is_kernel_log = is_kernel_log || (stamp && stamp->is_of_dmesg) || contains(line, " kernel: ");
      const auto start = find_driver_message(line);
      if (start == std::string_view::npos) continue;
      const auto message = line.substr(start);
      if (message.starts_with("Linux version ") && !(stamp && starts_kernel_message(line, start))) continue;
      is_kernel_log = is_kernel_log || !message.starts_with("-- ");
      collector.add_message(message);
    }
  }
  if (!is_kernel_log) {
    throw file.error("is not a kernel log", "No line is marked as the kernel's or the driver's.",
                     "Save the output of dmesg or journalctl -k as root, or ask the administrator or provider for it.");
  }
  auto log = std::move(collector).finish(std::nullopt);
  log.file = file_name;
  return log;
}

}  // namespace gpuinfo::node
