#include "cli/views/memtest.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "core/text.hpp"
#include "report/formats/text_layout.hpp"

namespace gpuinfo::cli {
namespace {

using memtest::word_bytes;

std::string offset_text(std::uint64_t word) {
  return fmt::format("{:#x}", word * word_bytes);
}

Record error_row(const memtest::WordError& error) {
  Record row;
  row.add("offset", "Offset", offset_text(error.mismatch.word))
      .add("expected", "Expected", format_hex(error.mismatch.expected))
      .add("actual", "Actual", format_hex(error.mismatch.actual))
      .add_data("mask", format_hex(error.mismatch.expected ^ error.mismatch.actual))
      .add("test", "Test", error.test)
      .shown_at(Detail::verbose)
      .add("kind", "Kind", name_of(error.kind));
  if (error.reread) row.add_data("reread", format_hex(*error.reread));
  if (error.partner_word) row.add_data("partner_offset", offset_text(*error.partner_word));
  return row;
}

Table error_table(const std::vector<memtest::WordError>& errors) {
  Table table;
  std::ranges::transform(errors, std::back_inserter(table.rows), error_row);
  return table;
}

// One row for each bad word, with a count. A stuck cell fails in every sweep, and would otherwise fill the table.
Table bad_word_table(const std::vector<memtest::WordError>& errors) {
  std::map<std::uint64_t, unsigned> times;
  for (const auto& error : errors) ++times[error.mismatch.word];
  Table table{.shown_rows = 10};
  for (const auto& error : errors) {
    const auto first = times.extract(error.mismatch.word);
    if (!first) continue;
    table.rows.push_back(error_row(error).show("Times", first.mapped()));
  }
  return table;
}

Table test_table(const memtest::Result& result) {
  Table table{.identified_by = {"name"}};
  for (const auto& test : result.outcome.tests) {
    const auto bytes = test.timed_sweeps * static_cast<double>(result.coverage.tested_bytes);
    table.rows.push_back(Record{}
                             .add("name", "Test", test.name)
                             .add("sweeps", "Sweeps", std::llround(test.sweeps))
                             .shown_as(test.sweeps > 0 ? fmt::format("{:.0f}", test.sweeps) : "-")
                             .add("bytes_per_second", "Rate",
                                  bytes > 0 ? Value{bytes / test.sweeping.count()}
                                            : Value{Unknown{"no sweep of global memory was timed"}})
                             .add("error_count", "Errors", test.error_count));
  }
  return table;
}

std::string command_to_repeat(const memtest::Result& result, const memtest::Options& options, const node::Gpu& gpu) {
  const auto& run = options.run;
  auto command =
      fmt::format("gpuinfo memtest -d {} --level {} --size {}B --seed {}", gpu.id.uuid.value_or({"all"}).text,
                  name_of(run.plan.level), result.coverage.tested_bytes, format_hex(run.plan.seed));
  if (!run.plan.tests.empty()) command += " --tests " + join(run.plan.tests, ",");
  if (run.passes) command += fmt::format(" --passes {}", *run.passes);
  if (run.duration) command += fmt::format(" --duration {}s", run.duration->count());
  if (run.injected > 0) command += fmt::format(" --inject {}", run.injected);
  return command;
}

Record diagnosis_fields(const memtest::Result& result) {
  const auto& outcome = result.outcome;
  const auto region_words = memtest::words_per_region(result.coverage.tested_bytes / word_bytes);
  const picture::Histogram by_bit{{"Bit"}, 63, -1, {outcome.by_bit.rbegin(), outcome.by_bit.rend()}};
  const picture::Histogram by_address{{"Offset in the tested memory", Unit::bytes},
                                      0,
                                      static_cast<double>(region_words * word_bytes),
                                      {outcome.by_region.begin(), outcome.by_region.end()}};
  const auto regions =
      std::span{outcome.by_region}.first(divide_up(result.coverage.tested_bytes / word_bytes, region_words));
  return Record{}
      .add_data("errors_by_bit", List{{outcome.by_bit.begin(), outcome.by_bit.end()}})
      .add_data("errors_by_region", List{{regions.begin(), regions.end()}})
      .add_data("region_bytes", region_words * word_bytes)
      .draw("Errors by bit", {by_bit})
      .draw(fmt::format("Errors by region of {}", format_bytes(region_words * word_bytes)), {by_address})
      .show("First bad words", bad_word_table(outcome.errors))
      .add_data("errors", error_table(outcome.errors));
}

Record on_chip_fields(memtest::OnChip memory, const memtest::OnChipFindings& found) {
  Table errors{.shown_rows = 10};
  for (const auto& [sm, first] : found.errors) {
    errors.rows.push_back(Record{}
                              .add("multiprocessor", "SM", sm)
                              .add("offset", "Offset", offset_text(first.word))
                              .add("expected", "Expected", format_hex(first.expected))
                              .add("actual", "Actual", format_hex(first.actual)));
  }
  return Record{}
      .add_data("multiprocessors", found.sm_count)
      .add_data("multiprocessors_tested", found.sms_tested)
      .add_data("tested_bytes", found.bytes_each)
      .add_data("error_count", found.bad_words)
      .add("errors", fmt::format("Errors in {}", name_of(memory)), errors);
}

}  // namespace

Record memtest_fields(const memtest::Result& result, const memtest::Options& options, const node::Gpu& gpu) {
  const auto& [coverage, outcome, peak] = result;
  const auto tested = outcome.verification.verified_words > 0 ? coverage.tested_bytes : 0;
  const bool faulty = outcome.error_count > 0;
  Record fields;
  fields.add("level", "Level", name_of(options.run.plan.level))
      .add("tested_bytes", "Tested", tested)
      .shown_as(fmt::format("{} of {} free, {} in all", format_bytes(tested), format_bytes(coverage.budget.free_bytes),
                            format_bytes(coverage.budget.total_bytes)))
      .add_data("free_bytes", coverage.budget.free_bytes)
      .add_data("total_bytes", coverage.budget.total_bytes)
      .add_data("free_coverage_ratio", ratio(tested, coverage.budget.free_bytes))
      .add_data("total_coverage_ratio", ratio(tested, coverage.budget.total_bytes))
      .add("sweeps", "Sweeps", std::llround(outcome.sweeps()))
      .shown_as(fmt::format("{:.0f} in {}", outcome.sweeps(), format_duration(outcome.progress.elapsed)))
      .add_data("passes", outcome.progress.passes_done)
      .add_data("seconds", outcome.progress.elapsed)
      .add("bytes_per_second", "Rate", result.bytes_per_second())
      .add_data("verified_words", outcome.verification.verified_words)
      .add("seed", "Seed", format_hex(options.run.plan.seed))
      .add("injected", "Injected flips", outcome.verification.injected)
      .shown_if(outcome.verification.injected > 0)
      .add("error_count", "Errors", outcome.error_count);
  if (faulty) {
    fields.add("likely_kind", "Likely fault", name_of(result.likely_kind()))
        .add("reproduce", "To reproduce", command_to_repeat(result, options, gpu));
  }
  const bool show_tests = options.run.plan.level != memtest::Level::quick || !options.run.plan.tests.empty();
  fields.add("tests", "Tests", test_table(result)).shown_at(summary_if(show_tests));
  for (const auto& [memory, found] : outcome.on_chip)
    fields.add(std::string{key_of(memory)}, untitled, on_chip_fields(memory, found));
  return faulty ? fields.append(diagnosis_fields(result)) : fields.add_data("errors", Table{});
}

Record untested_fields(const memtest::Options& options) {
  const Unknown not_begun{"the test did not begin"};
  return Record{}
      .add_data("level", name_of(options.run.plan.level))
      .add_data("tested_bytes", 0)
      .add_data("free_bytes", not_begun)
      .add_data("sweeps", 0)
      .add_data("seconds", not_begun)
      .add_data("bytes_per_second", not_begun)
      .add_data("seed", format_hex(options.run.plan.seed))
      .add_data("injected", 0)
      .add_data("error_count", not_begun)
      .add_data("errors", Table{});
}

std::string progress_text(const memtest::Result& result) {
  const auto& progress = result.outcome.progress;
  if (!progress.left) return "allocating";
  // The least important field comes last, where a narrow terminal cuts it off.
  return fmt::format("{} {:>6} left  {}  {:>9}  {}", report::bar(progress.done_ratio, 10),
                     format_duration(Seconds{std::ceil(progress.left->count())}),
                     format_count(result.outcome.error_count, "error"),
                     format_rate(result.bytes_per_second().value_or(0)), progress.test);
}

void list_tests(Report& report) {
  Table table;
  for (const auto& kind : memtest::test_kinds()) {
    table.rows.push_back(Record{}
                             .add("name", "Test", kind.name)
                             .add("quick", "Quick", kind.quick_rounds > 0)
                             .add("finds", "Finds", kind.finds));
  }
  report.body.add("tests", untitled, table);
}

}  // namespace gpuinfo::cli
