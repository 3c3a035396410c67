#include "report/provenance.hpp"

#include <algorithm>
#include <cctype>

#include "core/text.hpp"

namespace gpuinfo::report {
namespace {

std::string quoted_for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains("-_./:=,+@%", std::string(1, static_cast<char>(c)));
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string{c};
  return quoted + '\'';
}

}  // namespace

Record provenance_of(const Report& report) {
  std::string command_line = "gpuinfo";
  for (const auto& argument : report.arguments) command_line += ' ' + quoted_for_shell(argument);
  Table gpus;
  for (const auto& device : report.devices) {
    if (!device.uuid && !device.name) continue;  // as in a snapshot
    gpus.rows.push_back(Record{}
                            .show("GPU", device.index)
                            .show("Name", device.name)
                            .show("UUID", device.uuid)
                            .show("Serial number", device.serial_number)
                            .show("VBIOS", device.vbios_version)
                            .show("PCI address", device.pci_address));
  }
  return Record{}
      .show("Time", report.time)
      .show("Host", report.host)
      .show("Command", command_line)
      .show("gpuinfo", gpuinfo_version())
      .append(report.system)
      .show(untitled, gpus);
}

}  // namespace gpuinfo::report
