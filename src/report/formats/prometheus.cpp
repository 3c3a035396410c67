#include "report/formats/prometheus.hpp"

#include <algorithm>
#include <ctime>
#include <map>

#include <fmt/format.h>

#include "core/text.hpp"
#include "report/formats/text_layout.hpp"

namespace gpuinfo::report {
namespace {

std::string label(std::string_view name, std::string_view value) {
  auto text = fmt::format(",{}=\"", name);
  for (const char c : printable(value)) text.append(c == '"' || c == '\\' ? 1 : 0, '\\') += c;
  return text + '"';
}

class Exposition {
 public:
  explicit Exposition(const Report& report) : common_labels_{label("command", report.command).substr(1)} {}

  // If two samples have the same name and labels, the greater is kept. For a check, that is the worse status.
  void add(const std::string& name, std::string help, const std::string& labels, double value) {
    auto& family = families_.try_emplace("gpuinfo_" + name, Family{std::move(help)}).first->second;
    auto& sample = family.samples.try_emplace(common_labels_ + labels, value).first->second;
    sample = std::max(sample, value);
  }

  void add(const Record& record, const std::string& path, const std::string& labels,
           const std::vector<std::string>& used_as_labels = {}) {
    for (const auto& entry : record.entries()) {
      if (!entry.key || std::ranges::count(used_as_labels, *entry.key) > 0) continue;
      if (const auto* value = std::get_if<Value>(&entry.content)) add(*value, path + *entry.key, labels);
      if (const auto* section = std::get_if<Record>(&entry.content)) add(*section, path + *entry.key + '.', labels);
      if (const auto* table = std::get_if<Table>(&entry.content)) add(*table, path + *entry.key + '.', labels);
    }
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += fmt::format("# HELP {0} {1}\n# TYPE {0} gauge\n", name, family.help);
      for (const auto& [labels, value] : family.samples) text += fmt::format("{}{{{}}} {}\n", name, labels, value);
    }
    return text;
  }

 private:
  struct Family {
    std::string help;
    std::map<std::string, double> samples{};
  };

  void add(const Value& value, const std::string& path, const std::string& labels) {
    const auto* flag = std::get_if<bool>(&value.content);
    const auto number = flag != nullptr ? std::optional{*flag ? 1.0 : 0.0} : value.number();
    if (!number) return;
    auto name = path;
    std::ranges::replace(name, '.', '_');
    if (name.ends_with("_count")) name.replace(name.size() - 5, 5, "number");  // Prometheus keeps _count for histograms
    add(name, fmt::format("The report's {}.", path), labels, *number);
  }

  void add(const Table& table, const std::string& path, const std::string& labels) {
    if (table.identified_by.empty()) return;
    for (const auto& row : table.rows) {
      auto own = labels;
      for (const auto& entry : row.entries()) {
        if (!entry.key || std::ranges::count(table.identified_by, *entry.key) == 0) continue;
        own += label(entry.key == "uuid" ? "instance_uuid" : *entry.key, cell_text(entry));
      }
      add(row, path, own, table.identified_by);
    }
  }

  std::string common_labels_;
  std::map<std::string, Family> families_;
};

std::string labels_of(const DeviceReport* device) {
  if (device == nullptr) return "";
  return label("gpu", device->index ? std::to_string(*device->index) : "") + label("uuid", device->uuid.value_or("")) +
         (device->file.empty() ? "" : label("file", device->file));
}

}  // namespace

std::string render_prometheus(const Report& report) {
  Exposition metrics{report};
  for (const auto status :
       {Status::pass, Status::warn, Status::incomplete, Status::unavailable, Status::error, Status::fail}) {
    metrics.add("status", "1 for the run's status, and 0 for the others.", label("status", name_of(status)),
                status == report.status() ? 1 : 0);
  }
  metrics.add("run_timestamp_seconds", "When the report was written.", "", static_cast<double>(std::time(nullptr)));

  auto versions = label("gpuinfo_version", gpuinfo_version());
  for (const auto& entry : report.system.entries()) versions += label(*entry.key, cell_text(entry));
  metrics.add("system_info", "The versions, as labels.", versions, 1);

  for (const auto& [device, check] : report.all_checks()) {
    metrics.add("check_status", "-1 skip, 0 pass, 1 warn, 2 incomplete, 3 fail.",
                labels_of(device) + label("check", check->id.text()), static_cast<int>(check->status) - 1);
  }
  metrics.add(report.body, "", "");
  for (const auto& device : report.devices) {
    metrics.add("device_info", "The GPU's name and address, as labels.",
                labels_of(&device) + label("name", device.name.value_or("")) +
                    label("pci_address", device.pci_address.value_or("")),
                1);
    metrics.add(device.body, "", labels_of(&device));
  }
  return metrics.text();
}

}  // namespace gpuinfo::report
