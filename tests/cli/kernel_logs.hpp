#pragma once

#include <fmt/format.h>

#include "cli/simulated.hpp"

namespace testing {

using Lines = std::vector<std::string>;

inline constexpr const char* fell_off = "NVRM: Xid (PCI:0000:18:00): 79, GPU has fallen off the bus.";
inline constexpr const char* driver_loads = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.178.04";

inline std::string xid_line(int number, const std::string& rest = "pid=7, name=job",
                            const std::string& gpu = "0000:18:00") {
  return fmt::format("NVRM: Xid (PCI:{}): {}, {}", gpu, number, rest);
}

// A machine that has been up for a day, whose log has these lines from so many seconds ago.
inline Simulated with_log(const Lines& lines, int age = 60, const std::string& card = "",
                          const std::string& start = "6,1,0,-;start\n") {
  auto log = start;
  for (const auto& line : lines) log += fmt::format("4,2,{}000000,-;{}\n", 86400 - age, line);
  return Simulated{one_gpu(card, R"("host_files": )" + Json{{"/dev/kmsg", log}}.dump())};
}

inline Outcome passive_check(const Simulated& node, const std::string& options = "") {
  return node.json("check --level passive " + options);
}

inline Outcome check_saved(const std::string& text, const std::string& options = "") {
  const Folder folder;
  return passive_check(Simulated{"healthy"}, "--kernel-log " + folder.write("saved.log", text) + ' ' + options);
}

}  // namespace testing
