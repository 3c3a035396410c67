#include "report/html/html.hpp"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "core/embed.hpp"
#include "core/quantities.hpp"
#include "core/text.hpp"
#include "report/formats/markup.hpp"
#include "report/html/records.hpp"
#include "report/provenance.hpp"

GPUINFO_EMBEDDED(gpuinfo_page_script)
GPUINFO_EMBEDDED(gpuinfo_page_style)

namespace gpuinfo::report {
namespace {

// Findings beyond this number appear only in the table of all checks.
constexpr std::size_t most_findings = 20;

bool is_finding(const Check& check) {
  return check.status > CheckStatus::pass;
}

std::string remedy_html(std::string_view remedy) {
  return remedy.empty() ? "" : fmt::format(R"(<p class="remedy">{}</p>)", escaped(remedy));
}

// The verdict quotes the most severe finding. If that is the only one, its remedy goes under the verdict, and the page
// has no list of findings.
std::optional<std::string> remedy_of_sole_finding(const Report& report) {
  const auto findings = report.merged_checks(is_finding);
  if (report.error) return findings.empty() ? std::optional{report.error->remedy} : std::nullopt;
  if (findings.size() == 1 && report.verdict().ends_with(findings.front().check->message))
    return findings.front().check->remedy;
  return std::nullopt;
}

std::string verdict_html(const Report& report) {
  const auto status = name_of(report.status());
  const auto reason = report.verdict().erase(0, status.size() + 2);
  // A command that only reads state, such as `info`, has tested nothing, so its page must not say PASS.
  const bool only_looked = report.status() == Status::pass && (report.only_looked || report.success.empty());
  return fmt::format(R"(<section class="verdict {}"><h1>{}</h1><p>{}</p>{}</section>)", only_looked ? "skip" : status,
                     only_looked ? "Report" : upper_case(status), escaped(reason),
                     remedy_html(remedy_of_sole_finding(report).value_or("")));
}

std::string brief_html(const Brief& brief) {
  std::string html;
  for (const auto& line : brief.lines) {
    using enum Brief::Line::Kind;
    if (line.kind == aside) continue;
    const auto* tag = line.kind == heading ? "h2" : line.kind == source ? "pre" : "p";
    html += line.kind == action ? remedy_html(line.text) : fmt::format("<{0}>{1}</{0}>", tag, escaped(line.text));
  }
  return html.empty() ? "" : R"(<section class="brief">)" + html + record_html(brief.pictures, 3) + "</section>";
}

std::string finding_html(std::string_view status, std::string_view source, std::string_view message,
                         std::string_view remedy) {
  return fmt::format(R"(<li>{}<div><p>{}</p>{}<p class="source">{}</p></div></li>)", status_html(status),
                     escaped(message), remedy_html(remedy), escaped(source));
}

std::string findings_html(const Report& report) {
  if (remedy_of_sole_finding(report)) return "";
  auto findings = report.merged_checks(is_finding);
  std::erase_if(findings,
                [&](const MergedCheck& each) { return std::ranges::count(report.brief.covers, each.check->id) > 0; });
  std::ranges::stable_sort(findings, std::greater{}, [](const MergedCheck& each) { return each.check->status; });
  std::string items;
  if (report.error && !report.error_is_among_checks)
    items = finding_html("error", name_of(report.error->kind), report.error->summary(), report.error->remedy);
  for (const auto& [check, place] : std::span{findings}.first(std::min(findings.size(), most_findings)))
    items += finding_html(name_of(check->status), trim(place + ' ' + std::string{check->id.text()}), check->message,
                          check->remedy);
  if (findings.size() > most_findings)
    items += fmt::format(R"(<li><a href="#checks">{} more findings are among the checks below.</a></li>)",
                         findings.size() - most_findings);
  return items.empty() ? "" : fmt::format(R"(<section><h2>Findings</h2><ul class="findings">{}</ul></section>)", items);
}

std::string checks_html(const Report& report) {
  auto checks = report.merged_checks([](const Check&) { return true; });
  std::ranges::stable_sort(checks, std::greater{}, [](const MergedCheck& each) { return each.check->status; });
  Table table{.shown_rows = 100};
  for (const auto& [check, place] : checks) {
    table.rows.push_back(Record{}
                             .add("status", "Status", name_of(check->status))
                             .show("Check", check->id.text())
                             .show("Applies to", place.empty() ? "all" : place)
                             .show("Result", std::string{trim(check->message + ' ' + check->remedy)})
                             .shortenable());
  }
  if (checks.empty()) return "";
  return fmt::format(R"(<details id="checks"><summary><h2>Every check</h2></summary>{}</details>)", table_html(table));
}

// With many GPUs, only the first few that have a finding start unfolded. If none has one, the first GPU does.
std::string devices_html(const Report& report) {
  constexpr std::size_t most_unfolded = 2;
  const bool any_has_finding = std::ranges::any_of(
      report.devices, [](const DeviceReport& device) { return std::ranges::any_of(device.checks, is_finding); });
  std::string html;
  std::size_t unfolded = 0;
  for (const auto& device : report.devices) {
    const auto body = record_html(device.body, 3);
    if (body.empty()) continue;
    const auto worst = std::ranges::max_element(device.checks, {}, &Check::status);
    const bool has_finding = worst != device.checks.end() && is_finding(*worst);
    const bool is_open = report.devices.size() <= most_unfolded ||
                         (any_has_finding ? has_finding && unfolded < most_unfolded : unfolded == 0);
    unfolded += is_open ? 1 : 0;
    html += fmt::format(R"(<details{}><summary><h2>{} <small>{}</small></h2>{}</summary>{}</details>)",
                        is_open ? " open" : "", escaped(device.title()), escaped(device.name.value_or("")),
                        has_finding ? status_html(name_of(worst->status)) : "", body);
  }
  return html;
}

}  // namespace

std::string render_html(const Report& report) {
  const auto summary = table_html(report.overview) + record_html(report.body, 3);
  // The content security policy allows only scripts and styles with this random nonce, which injected text cannot know.
  const auto nonce = fmt::format("{:016x}{:016x}", random_seed(), random_seed());
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gpuinfo {command} on {host}</title><link rel="icon" href="data:,">
<style nonce="{nonce}">
{style}</style></head>
<body><main><header><b>gpuinfo</b> {command}<span>{host}</span></header>
{verdict}
{brief}
{findings}
<section class="provenance"><h2>This run</h2>{provenance}</section>
{summary}
{devices}
{checks}
</main><script type="module" nonce="{nonce}">
{script}
drawAllFigures();
</script></body></html>
)",
      fmt::arg("nonce", nonce), fmt::arg("command", escaped(report.command)), fmt::arg("host", escaped(report.host)),
      fmt::arg("style", gpuinfo_page_style_bytes()), fmt::arg("script", gpuinfo_page_script_bytes()),
      fmt::arg("verdict", verdict_html(report)), fmt::arg("brief", brief_html(report.brief)),
      fmt::arg("findings", findings_html(report)), fmt::arg("provenance", record_html(provenance_of(report), 3)),
      fmt::arg("summary", summary.empty() ? "" : "<section><h2>Overview</h2>" + summary + "</section>"),
      fmt::arg("devices", devices_html(report)), fmt::arg("checks", checks_html(report)));
}

}  // namespace gpuinfo::report
