#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "node/kernel_log/kernel_log.hpp"

namespace gpuinfo::node {

// Recognises the driver's messages. Feed it every line in order, since some messages span several lines.
class DriverMessageParser {
 public:
  // Takes a line without its time stamp. The caller fills in the event's time.
  std::optional<LogEvent> parse(std::string_view line);

 private:
  std::optional<LogEvent> parse_plain(std::string_view text, std::string_view line);

  std::string opening_lines_;      // the lines so far of a multi-line message
  bool named_legacy_gpu_ = false;  // the "Legacy drivers" line has no address; the next failed probe does
};

// Where a driver message or a boot marker starts in a line that may have any prefix; npos if there is none.
std::size_t find_driver_message(std::string_view line);

}  // namespace gpuinfo::node
