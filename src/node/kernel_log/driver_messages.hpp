#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "node/kernel_log/kernel_log.hpp"

namespace gpuinfo::node {

// An error counts whoever logged it, since a monitor may have copied it. Only the kernel's own line can excuse one.
enum class Author : std::uint8_t { kernel, unknown };

// Recognises the driver's messages. Feed it every line in order, since some messages span several lines.
class DriverMessageParser {
 public:
  // Takes a line without its time stamp. The caller fills in the event's time.
  std::optional<LogEvent> parse(std::string_view line, Author author);

 private:
  std::optional<LogEvent> parse_plain(std::string_view text, std::string_view line);
  std::optional<LogEvent> parse_start_failure(const std::string& message);

  // What has been seen since the driver was loaded.
  struct Attempt {
    std::string opening_lines{};  // the lines so far of a multi-line message
    // Many lines give a cause and no address. The next failure's line has the address.
    StartFailure pending_cause = StartFailure::unexplained;
    std::map<PciAddress, StartFailure> causes{};
  };

  Attempt attempt_;
  std::set<PciAddress> lacking_space_;  // for a BAR, in this boot
};

// Where a driver message or a boot marker starts in a line that may have any prefix; npos if there is none.
std::size_t find_driver_message(std::string_view line);

}  // namespace gpuinfo::node
