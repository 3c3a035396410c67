#include "node/kernel_log/kernel_log.hpp"

#include <fcntl.h>

#include <array>
#include <ctime>

#include "core/file_descriptor.hpp"
#include "core/text.hpp"
#include "node/kernel_log/event_collector.hpp"

namespace gpuinfo::node {
namespace {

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
    if (to_integer(header[0]).value_or(8) < 8)
      collector.add_message(record.substr(record.find(';') + 1), Author::kernel);
  }
  if (collector.has_overflowed()) return Unknown{"the kernel log has too many different errors to judge", true};
  return std::move(collector).finish(*uptime - time_suspended());
}

}  // namespace gpuinfo::node
