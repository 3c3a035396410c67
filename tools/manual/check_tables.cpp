#include <array>

#include <fmt/format.h>

#include "core/check_id.hpp"
#include "manual.hpp"

namespace gpuinfo::cli {
namespace {

// Neighbours with the same rule share a row.
std::string table_of(checks::Section section) {
  auto listed = checks::all();
  std::erase_if(listed, [&](const checks::Descriptor& check) { return check.section != section; });
  std::string text = "| Id | Rule | Remedy |\n|---|---|---|\n";
  for (auto check = listed.begin(); check != listed.end();) {
    const auto& first = *check;
    text += fmt::format("| `{}`", first.id);
    for (++check; check != listed.end() && check->rule == first.rule; ++check) text += fmt::format(", `{}`", check->id);
    text += fmt::format(" | {} | {}{} |\n", first.rule, first.remedy, first.remedy_needs_owner ? " †" : "");
  }
  return text;
}

}  // namespace

std::string with_check_tables(std::string page) {
  constexpr std::array section_names{"any_command", "health", "load", "doctor", "memtest", "stream",
                                     "bench",       "burn",   "peer", "others", "job",     "compare"};
  for (std::uint8_t section = 0; const auto* name : section_names) {
    const auto opening = fmt::format("<!-- generated: {} -->\n", name);
    const auto start = page.find(opening);
    const auto end = page.find("<!-- end -->", start);
    if (end == std::string::npos) throw std::runtime_error{"docs/checks.md lacks " + opening};
    page.replace(start, end - start, opening + '\n' + table_of(checks::Section{section++}) + '\n');
  }
  return page;
}

}  // namespace gpuinfo::cli
