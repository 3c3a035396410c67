#include "cli/invocation.hpp"

#include "core/text.hpp"

namespace gpuinfo::cli {

Format Invocation::format() const {
  if (named_format) return *named_format;
  const auto name = lower_case(output_file.value_or(""));
  if (name.ends_with(".json") || name.ends_with(".jsonl")) return Format::json;
  if (name.ends_with(".xml")) return Format::junit;
  if (name.ends_with(".html") || name.ends_with(".htm")) return Format::html;
  return name.ends_with(".prom") ? Format::prometheus : Format::table;
}

bool Invocation::has_heading() const {
  return format() == Format::html || (format() == Format::table && output_file && *output_file != "-");
}

std::vector<Option> common_options(Invocation& invocation) {
  auto& scope = invocation.scope;
  return {
      {"-d,--device",
       "SEL",
       "Which GPUs to use: all, or a comma-separated list of nvidia-smi indices, ranges, cuda:N, rank:N, UUIDs or PCI "
       "addresses",
       [&](std::string_view text) { scope.selection.add(text); },
       Takes::devices,
       {},
       true},
      choice("--format", "FORMAT", "The report's format", invocation.named_format,
             {"table", "json", "junit", "prometheus", "html"}),
      {"--json", "", "The same as --format json", [&](std::string_view) { invocation.named_format = Format::json; },
       Takes::nothing},
      file("-o,--output",
           "Write the report to this file, and still show the table. The extension .json, .xml, .prom or .html sets "
           "the format",
           invocation.output_file),
      value("--timeout", "DURATION", "Stop after this long, and report the results so far", scope.deadlines.overall,
            parse_duration),
      {"--hang-timeout", "DURATION",
       "Count a GPU as hung if one driver call blocks this long (default 20s, or 2m while the GPU initialises)",
       [&](std::string_view text) { scope.deadlines.call = scope.deadlines.start_up = parse_duration(text); }},
      choice("--fail-on", "STATUS", "The mildest status that exits 1", invocation.fail_on, {"fail", "warn"}),
      choice("--color", "WHEN", "When to use colour", invocation.color, {"auto", "always", "never"}),
      flag("-v,--verbose", "Show more detail", invocation.verbose),
      flag("-q,--quiet", "Show only the one-line verdict", invocation.quiet),
      flag("--log-calls", "Log every driver call, then totals, to stderr", invocation.log_calls),
      {"--host-root", "DIR", "In a container, the directory under which the host's /proc, /sys and /dev are mounted",
       [&](std::string_view path) { scope.host = node::Host{std::string{path}}; }, Takes::directory},
  };
}

}  // namespace gpuinfo::cli
