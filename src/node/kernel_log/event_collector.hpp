#pragma once

#include <map>

#include "node/kernel_log/driver_messages.hpp"
#include "node/kernel_log/stamps.hpp"

namespace gpuinfo::node {

// Makes a KernelLog from a log's lines, in bounded memory.
class EventCollector {
 public:
  // Beyond the first of these, like events of one boot are folded into the latest, which is the one that decides.
  static constexpr std::size_t most_unfolded_events = 2000;
  static constexpr std::size_t most_events = 10'000;

  // A line without a time stamp inherits that of the line before.
  void note_time(const LogStamp& stamp);
  // For syslog, which may give the time since boot after the time of day.
  void note_uptime(Seconds uptime);
  // For a stamp whose month is in another language.
  void note_unknown_month(Seconds time_in_month) { count_step(time_in_month); }
  // Where another file's lines begin, an earlier time does not mean that the clock was set back.
  void note_other_file() { latest_excuse_ = {}; }
  void add_message(std::string_view message, Author author);

  // Whether events were dropped, so that the log must not be judged.
  [[nodiscard]] bool has_overflowed() const { return has_overflowed_; }

  // Whether the lines run backwards, with no dates by which to put errors and reboots in order.
  [[nodiscard]] bool is_reversed_without_dates() const;

  // For the live log, `now` is the present time on the log's clock. A saved log has none, and ends at its newest line.
  KernelLog finish(std::optional<Seconds> now) &&;

 private:
  struct Entry {
    LogEvent event;
    std::optional<Seconds> time;
    Seconds latest_excuse;   // the time of day of the last boot or reload above it
    std::uint64_t position;  // among the log's events
    std::uint64_t clock;     // how often a clock that counts from boot had started again
  };

  void add(LogEvent event);
  void note_leap(Seconds from, Seconds to);
  void count_step(Seconds time);
  void restart_clock(Seconds now);

  DriverMessageParser parser_;
  std::optional<LogStamp> first_;
  std::optional<Seconds> latest_;
  std::optional<Seconds> newest_time_of_day_;
  std::optional<Seconds> before_leap_forward_;
  std::optional<Seconds> stepped_to_;
  std::uint64_t steps_forward_ = 0;
  std::uint64_t steps_back_ = 0;
  Seconds latest_excuse_{};
  Seconds uptime_{};
  Seconds earlier_boots_{};
  std::uint64_t clock_ = 0;
  std::uint64_t boots_ = 0;
  std::uint64_t event_count_ = 0;
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> folded_;  // indices into entries_
  bool has_overflowed_ = false;
};

}  // namespace gpuinfo::node
