#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "gpuinfo/error.hpp"
#include "report/record.hpp"

namespace gpuinfo::report {

inline constexpr int schema_version = 1;
std::string_view gpuinfo_version();

// "2027-01-31T12:00:00Z"
std::string utc_text(Seconds unix_time);

// In rising order of severity.
enum class Status : std::uint8_t { pass, warn, incomplete, unavailable, error, fail };

std::string_view name_of(Status status);
std::string_view name_of(CheckStatus status);
std::string_view name_of(ErrorKind kind);

struct DeviceReport {
  Reading<int> index{};
  Reading<std::string> uuid{};
  Reading<std::string> name{};
  Reading<std::string> pci_address{};
  Record body{};
  std::vector<Check> checks{};
  std::string file{};                    // tells apart the devices of several recordings
  Reading<std::string> serial_number{};  // these two are read only for the heading of a page or a saved text
  Reading<std::string> vbios_version{};

  [[nodiscard]] Record identity() const;

  // "GPU 0", or "GPU 0 MIG-1a2b3c4d" for a MIG instance.
  [[nodiscard]] std::string title() const;
};

struct PlacedCheck {
  const DeviceReport* device;  // null for a check of the whole node
  const Check* check;
};

// A check with the same id, status and message on one or more GPUs, so that it is shown only once.
struct MergedCheck {
  const Check* check;
  std::string place;  // "GPU 0,2", or empty for the node
};

// A few lines that stand for all the tables. The terminal shows them without -v, and a page shows them first.
struct Brief {
  struct Line {
    enum class Kind : std::uint8_t { heading, source, text, action, aside };
    Kind kind;
    std::string text;
    bool follows_gap = false;
  };

  std::vector<Line> lines{};
  std::vector<CheckId> covers{};  // the checks that these lines tell of
  std::string cause{};            // the verdict's reason, in place of the worst check's message
  Record pictures{};
  bool replaces_tables = true;
};

// The whole result of one run of a command. Every output format and the exit code derive from it.
struct Report {
  explicit Report(std::string command_name);

  // The node's checks, then the devices'.
  [[nodiscard]] std::vector<PlacedCheck> all_checks() const;
  [[nodiscard]] std::vector<MergedCheck> merged_checks(const std::function<bool(const Check&)>& is_wanted) const;

  [[nodiscard]] Status status() const;
  [[nodiscard]] int exit_code(bool fail_on_warning) const;

  // The status and its most severe reason, on one line.
  [[nodiscard]] std::string verdict() const;

  std::string command;
  std::vector<std::string> arguments;
  std::string host;
  std::chrono::system_clock::time_point started = std::chrono::system_clock::now();
  std::string time;
  Record system;
  Record body;
  std::deque<DeviceReport> devices;
  std::vector<Check> checks;
  std::optional<Problem> error;  // what ended the command as a whole
  std::optional<int> signal;
  std::optional<int> job_exit_code;  // set by `run`; overrides the exit code that the status would give

  std::optional<int> job_signal;
  bool keeps_earlier_files = false;  // it says too little to replace an earlier report

  // For the terminal and the page only.
  Detail detail = Detail::summary;  // the terminal's
  Brief brief;
  std::string banner;
  bool checks_first = false;
  bool only_findings = false;  // no line for a check that passed or was skipped
  bool error_is_among_checks = false;
  Table overview;
  std::string success;  // the verdict's reason for a pass
  bool ends_with_verdict = true;
  bool only_looked = false;                // it tested nothing, so a page must not be headed PASS
  std::optional<std::string> bare_output;  // replaces the whole table, for a shell to capture
};

}  // namespace gpuinfo::report
