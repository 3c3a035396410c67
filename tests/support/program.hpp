#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <nlohmann/json.hpp>

#include "support/files.hpp"

namespace testing {

using Json = nlohmann::json;
using Variables = std::map<std::string, std::string>;

template <class Condition>
bool within(std::chrono::seconds limit, const Condition& holds) {
  for (const auto end = std::chrono::steady_clock::now() + limit; !holds();
       std::this_thread::sleep_for(std::chrono::milliseconds{2})) {
    if (std::chrono::steady_clock::now() > end) return false;
  }
  return true;
}

struct Outcome {
  int exit_code = -1;
  std::string out;
  std::string err;
  bool left_processes = false;

  // Throws unless stdout is exactly one valid document.
  [[nodiscard]] Json json() const { return Json::parse(out); }
  [[nodiscard]] Json device(std::size_t position = 0) const { return json().at("devices").at(position); }

  // The first with this id, on this GPU if one is given. If there is none, one whose status is "absent".
  [[nodiscard]] Json check(const std::string& id, int device = -1) const;
  [[nodiscard]] std::string status(const std::string& id, int device = -1) const {
    return check(id, device).at("status");
  }
  [[nodiscard]] std::string message(const std::string& id, int device = -1) const {
    return check(id, device).at("message");
  }
};

// A line for sh, run in a session of its own with these variables and no others. In it, $GPUINFO is the program.
class Process {
 public:
  Process(const std::string& shell_line, Variables variables);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int signal_number) const;
  void signal_all(int signal_number) const;
  // Signals only its children that run the same program, and returns how many it reached.
  [[nodiscard]] unsigned signal_workers(int signal_number) const;

  // These give up after a minute or two.
  void await_stderr(const std::string& text) const;
  Outcome finish();

 private:
  Folder folder_;
  pid_t pid_;
  bool finished_ = false;
};

// The arguments are split as a shell does.
Outcome run_gpuinfo(const std::string& arguments, const Variables& variables);

std::vector<std::string> lines_of(const std::string& text);

// With every run of blanks as one space, so that a test does not depend on where lines wrap.
std::string unwrapped(const std::string& text);

}  // namespace testing
