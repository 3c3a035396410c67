#include "node/kernel_log/event_collector.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/text.hpp"

namespace gpuinfo::node {
namespace {

// A clock that was read in the wrong time zone is off by at most this.
constexpr std::chrono::hours longest_clock_step{15};

// All that the rules look at, apart from the time.
std::string likeness_of(const LogEvent& event) {
  const auto detail = [](const auto& value) { return value ? static_cast<std::int64_t>(*value) : -1; };
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", event.boot, static_cast<int>(event.kind),
                     event.address ? event.address->text() : "", event.number, detail(event.fatal),
                     detail(event.caused_by_xid), detail(event.recovery_action), detail(event.earlier_recovery_action),
                     event.asks_for_reset, event.is_cut, event.awaits_address, static_cast<int>(event.start_failure));
}

}  // namespace

void EventCollector::note_uptime(Seconds uptime) {
  if (uptime + most_disorder < std::exchange(uptime_, uptime)) ++boots_;
}

void EventCollector::note_time(const LogStamp& stamp) {
  if (!stamp.is_time_of_day) note_uptime(stamp.time);
  if (first_ && first_->is_time_of_day != stamp.is_time_of_day) return;
  if (!first_) first_ = stamp;
  if (!stamp.is_time_of_day && latest_ && stamp.time + most_disorder < *latest_) restart_clock(stamp.time);
  if (latest_) note_leap(*latest_, stamp.time);
  count_step(stamp.time);
  latest_ = stamp.time;
  first_->time = std::min(first_->time, stamp.time);
  if (stamp.is_time_of_day) newest_time_of_day_ = std::max(newest_time_of_day_.value_or(stamp.time), stamp.time);
}

// An older file starts at a leap back in time. But a leap that undoes one forward corrects a clock that was ahead.
void EventCollector::note_leap(Seconds from, Seconds to) {
  if (to > from + longest_clock_step) before_leap_forward_ = from;
  if (to + longest_clock_step >= from) return;
  const auto before = std::exchange(before_leap_forward_, std::nullopt);
  if (!before || to < *before) note_other_file();
}

void EventCollector::count_step(Seconds time) {
  if (stepped_to_ && time != *stepped_to_) ++(time > *stepped_to_ ? steps_forward_ : steps_back_);
  stepped_to_ = time;
}

// In order, a clock steps back only at a boot or at a month's end.
bool EventCollector::is_reversed_without_dates() const {
  return !newest_time_of_day_ && steps_back_ > 1 + (4 * steps_forward_) &&
         std::ranges::any_of(entries_, [](const Entry& each) { return is_excuse(each.event); });
}

// These time stamps count from boot, so the age of an event from an earlier boot is unknown.
void EventCollector::restart_clock(Seconds now) {
  earlier_boots_ += *latest_ - first_->time;
  first_->time = now;
  ++clock_;
}

// /dev/kmsg spells the line feeds within one message as \x0a, and rsyslog as #012.
void EventCollector::add_message(std::string_view message, Author author) {
  const std::string_view line_feed = contains(message, "#012") ? "#012" : "\\x0a";
  while (!message.empty()) {
    const auto line = message.substr(0, message.find(line_feed));
    message.remove_prefix(std::min(line.size() + line_feed.size(), message.size()));
    if (auto event = parser_.parse(line, author)) add(*std::move(event));
  }
}

void EventCollector::add(LogEvent event) {
  if (event.kind == LogEventKind::boot) {
    ++boots_;
    if (first_ && !first_->is_time_of_day) restart_clock(*latest_);
  }
  event.boot = boots_;
  if (is_excuse(event)) latest_excuse_ = latest_.value_or(Seconds{});
  Entry entry{std::move(event), latest_, latest_excuse_, event_count_++, clock_};
  if (entries_.size() >= most_unfolded_events && !has_overflowed_) {
    const auto [known, is_new] = folded_.try_emplace(likeness_of(entry.event), entries_.size());
    if (!is_new) {
      auto& kept = entries_[known->second];
      const auto count = kept.event.count + 1;
      if (!newest_time_of_day_ || entry.time >= kept.time) kept = std::move(entry);
      kept.event.count = count;
      return;
    }
  }
  has_overflowed_ = entries_.size() == most_events;
  if (!has_overflowed_) entries_.push_back(std::move(entry));
}

KernelLog EventCollector::finish(std::optional<Seconds> now) && {
  KernelLog log{.reach = LogEvent{}.age};
  const auto end = now.value_or(newest_time_of_day_.value_or(latest_.value_or(Seconds{})));
  const auto age_of = [&](Seconds time) { return std::max(end - time, Seconds{}); };
  if (first_) log.reach = earlier_boots_ + age_of(first_->time);

  // journalctl -r runs backwards, and rotated files may have been joined in any order. But a clock that was set back
  // must not put an error before the boot that it followed, so one step back proves nothing.
  const bool runs_backwards = newest_time_of_day_ && steps_back_ > 1 && steps_back_ > steps_forward_;
  std::map<std::pair<Seconds, std::uint64_t>, Entry*> in_order;
  for (auto& entry : entries_) {
    const auto time = std::max(entry.time.value_or(Seconds{}), runs_backwards ? Seconds{} : entry.latest_excuse);
    in_order[{newest_time_of_day_ ? time : Seconds{}, runs_backwards ? ~entry.position : entry.position}] = &entry;
  }
  for (const auto& [order, entry] : in_order) {
    auto& event = log.events.emplace_back(std::move(entry->event));
    if (!entry->time || entry->clock != clock_) continue;
    event.age = age_of(*entry->time);
    if (first_->is_time_of_day) event.unix_time = *entry->time;
    if (now) event.unix_time = Seconds{std::chrono::system_clock::now().time_since_epoch()} - *event.age;
  }
  return log;
}

}  // namespace gpuinfo::node
