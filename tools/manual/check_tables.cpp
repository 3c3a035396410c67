#include <fmt/format.h>

#include "core/text.hpp"
#include "diagnostics/check/catalog.hpp"
#include "manual.hpp"

namespace gpuinfo::cli {
namespace {

std::string table_of(const check::Stage& stage) {
  std::string text = "| Id | Rule | Remedy |\n|---|---|---|\n";
  for (const auto& entry : stage.checks) {
    std::vector<std::string> ids;
    for (const auto id : split(entry.ids, ' ')) ids.push_back(fmt::format("`{}`", id));
    text += fmt::format("| {} | {} | {} |\n", join(ids, ", "), entry.rule, entry.remedy);
  }
  return text;
}

}  // namespace

std::string with_check_tables(std::string page) {
  for (const auto& stage : check::stages()) {
    const auto opening = fmt::format("<!-- generated: {} -->\n", stage.name);
    const auto start = page.find(opening);
    const auto end = page.find("<!-- end -->", start);
    if (end == std::string::npos) throw std::runtime_error{"docs/checks.md lacks " + opening};
    page.replace(start, end - start, opening + '\n' + table_of(stage) + '\n');
  }
  return page;
}

}  // namespace gpuinfo::cli
