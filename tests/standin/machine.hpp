#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace standin {

// A simulated machine in a temporary folder: the libraries, and a /proc, /sys and /dev that fit the scenario.
class Machine {
 public:
  explicit Machine(const std::string& scenario_json);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  // What a program needs in its environment to run on it.
  [[nodiscard]] std::map<std::string, std::string> variables() const;

 private:
  std::filesystem::path folder_;
};

// The text of a scenario that ships with the project, or of the file with this path.
std::string read_scenario(const std::string& name);

}  // namespace standin
