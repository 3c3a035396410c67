#include "diagnostics/kernel/inspection.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/checks/others.hpp"
#include "core/heartbeat.hpp"
#include "core/units.hpp"

namespace gpuinfo::kernel {
namespace {

Summary summarize(ScalarType type, std::string_view elements) {
  const Unknown none{"no element is finite"};
  Summary summary{none, none, none};
  const auto size = size_of(type);
  long double sum = 0;
  std::uint64_t finite = 0;
  for (std::size_t offset = 0; offset < elements.size(); offset += size) {
    if (offset % MiB == 0) beat();
    const auto value = static_cast<double>(load_scalar(type, &elements[offset]));
    if (summary.first_values.size() < 4) summary.first_values.push_back(value);
    if (!std::isfinite(value)) continue;
    ++finite;
    sum += value;
    if (!summary.least || value < *summary.least) summary.least = value;
    if (!summary.most || value > *summary.most) summary.most = value;
  }
  summary.not_finite = (elements.size() / size) - finite;
  if (finite > 0) summary.mean = static_cast<double>(sum / static_cast<long double>(finite));
  return summary;
}

std::string describe(const ArrayReport& array, const Changes& changes) {
  const auto& name = array.parameter.name;
  const auto first = fmt::format("{}[{}], at byte offset {}", name, changes.first_index,
                                 changes.first_index * static_cast<std::int64_t>(size_of(array.parameter.type)));
  return changes.count == 1
             ? first
             : fmt::format("{} elements from {}, to {}[{}]", changes.count, first, name, changes.last_index);
}

}  // namespace

ArrayReport inspect(const Parameter& parameter, std::string_view before, std::string_view after,
                    std::uint64_t guard_bytes) {
  const auto size = size_of(parameter.type);
  const auto elements = after.substr(guard_bytes, after.size() - (2 * guard_bytes));
  ArrayReport report{parameter, elements.size() / size};
  for (std::size_t offset = 0; offset < after.size(); offset += size) {
    if (offset % MiB == 0) beat();
    if (before.substr(offset, size) == after.substr(offset, size)) continue;
    const auto index = static_cast<std::int64_t>(offset / size) - static_cast<std::int64_t>(guard_bytes / size);
    auto& changes = index >= 0 && std::cmp_less(index, report.count) ? report.inside : report.outside;
    if (changes.count++ == 0) changes.first_index = index;
    changes.last_index = index;
  }
  report.summary = summarize(parameter.type, elements);
  return report;
}

std::vector<Check> check_arrays(const std::vector<ArrayReport>& arrays, std::uint64_t guard_bytes) {
  std::vector<Check> bounds;
  std::vector<Check> constness;
  for (const auto& array : arrays) {
    if (array.outside.count > 0) {
      bounds.push_back({checks::kernel_bounds, CheckStatus::fail,
                        fmt::format("The kernel wrote outside {}, which has {}: {}.", array.parameter.name,
                                    format_count(array.count, "element"), describe(array, array.outside)),
                        "Check the index against the array's length in the kernel."});
    }
    if (array.parameter.is_const && array.inside.count > 0) {
      constness.push_back({checks::kernel_const, CheckStatus::fail,
                           fmt::format("The kernel changed the const array {}: {}.", array.parameter.name,
                                       describe(array, array.inside))});
    }
  }
  if (bounds.empty() && !arrays.empty()) {
    bounds.push_back({checks::kernel_bounds, CheckStatus::pass,
                      fmt::format("Nothing changed within {} of either end of any array.", format_bytes(guard_bytes))});
  }
  if (constness.empty() &&
      std::ranges::any_of(arrays, [](const ArrayReport& each) { return each.parameter.is_const; })) {
    constness.push_back({checks::kernel_const, CheckStatus::pass, "No const array changed."});
  }
  append(bounds, constness);
  return bounds;
}

}  // namespace gpuinfo::kernel
