#include "job/diagnose/findings.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "job/diagnose/wording.hpp"

namespace gpuinfo::job::diagnose {
namespace {

constexpr const char* record_history =
    "Run the job under gpuinfo run, or call torch.cuda.memory._record_memory_history() with no arguments before the "
    "work, and dump again.";

// 12,345 gives 12,000.
std::uint64_t with_two_digits(std::uint64_t count) {
  std::uint64_t unit = 1;
  while (count / unit >= 100) unit *= 10;
  return round_down(count, unit);
}

std::string with_site_named(std::string detail, const std::string& site) {
  for (const std::string_view phrase : {"This line", "this line"}) {
    if (const auto at = detail.find(phrase); at != std::string::npos) return detail.replace(at, phrase.size(), site);
  }
  return detail;
}

}  // namespace

std::string describe_own_limit(const OutOfMemory& failure) {
  if (!failure.process_limit.is(true)) return {};
  return fmt::format("The job had reached a limit of its own{}: the device had {} free.",
                     failure.limit_bytes ? ", " + format_bytes(*failure.limit_bytes) : "",
                     format_bytes(failure.device_free_bytes.value_or(0)));
}

Finding judge_out_of_memory(const Analysis& analysis, const model::Sites& sites) {
  if (analysis.source == model::Source::jax)
    return {CheckStatus::skip,
            "A JAX profile shows only what was live at one moment, so it cannot say whether memory ran out."};
  if (analysis.out_of_memory.empty() && analysis.coverage == Coverage::none) {
    return {CheckStatus::warn,
            "The file has no history, so it cannot say whether memory ran out. Only the final state is known.",
            analysis.source == model::Source::pytorch ? record_history : ""};
  }
  if (analysis.out_of_memory.empty()) {
    return {CheckStatus::pass, analysis.source == model::Source::driver
                                   ? "The driver refused no request."
                                   : "Memory did not run out in the recorded history."};
  }

  const auto& failure = analysis.out_of_memory.back();
  const auto& [bytes, stack] = failure.request;
  const auto [site, cause, detail] = explain(failure, sites);
  const auto where = stack != model::no_stack                  ? " at " + sites.name(sites.of(stack))
                     : failure.phase == infer::Phase::backward ? std::string{" in the backward pass"}
                                                               : "";
  std::vector sentences{
      fmt::format("Memory ran out{} on a request for {}{}.",
                  analysis.out_of_memory_count == 1 ? "" : fmt::format(" {} times, last", analysis.out_of_memory_count),
                  bytes == 0 ? "a CUDA context" : format_bytes(bytes), where),
      describe_own_limit(failure), fmt::format("The cause: {}.", cause), with_site_named(detail, sites.name(site)),
      std::string{failure.survived ? "The job went on after this failure." : ""}};
  std::erase(sentences, "");
  auto advice = advice_for(failure);
  advice.resize(std::min<std::size_t>(advice.size(), 2));
  if (advice.size() > 1) advice[1] = (failure.remedies[1].is_enough ? "Or: " : "It would also help: ") + advice[1];
  if (analysis.coverage == Coverage::none)
    advice.push_back(std::string{"The file has only this one event. "} + record_history);
  return {CheckStatus::warn, join(sentences, " "), join(advice, " ")};
}

std::optional<Finding> judge_leak(const Analysis& analysis, const model::Sites& sites,
                                  std::optional<std::uint64_t> device_bytes) {
  if (!analysis.leak || analysis.ran_out_by_leak()) return std::nullopt;
  const auto& leak = *analysis.leak;
  const auto peak = analysis.peak_reserved_bytes.value_or(0);
  const auto card = device_bytes.value_or(round_up(peak + 1, 80 * GiB));
  const auto steps = with_two_digits(saturating_subtract(card, peak) / leak.bytes_per_step);
  return Finding{
      CheckStatus::warn,
      fmt::format("Memory grows by {} a step at {}, to {} so far. {} {} would be full after about {} more steps.",
                  format_bytes(leak.bytes_per_step), sites.name(leak.site), format_bytes(leak.bytes),
                  device_bytes ? "The card's" : "A card of", format_bytes(card), fmt::group_digits(steps)),
      advice_for_leak(leak, model::Source::pytorch)};
}

Finding judge_peak(const Analysis& analysis, std::uint64_t most_bytes) {
  const auto held = analysis.peak_requested_bytes.value_or(analysis.at_end.requested_bytes);
  auto peak = held;
  for (const auto& failure : analysis.out_of_memory)
    peak = std::max({peak, failure.live_bytes + failure.request.bytes, failure.request.bytes});  // the sum may wrap
  const auto figures = fmt::format("The job asked for {} at its peak, {}and --max-peak allows {}", format_bytes(peak),
                                   peak > held ? "with a request that was refused, " : "", format_bytes(most_bytes));
  if (peak > most_bytes)
    return {CheckStatus::fail, fmt::format("{}: {} too much.", figures, format_bytes(peak - most_bytes))};
  if (!analysis.peak_requested_bytes)
    return {CheckStatus::incomplete, "The file has no history, so the peak is not known."};
  if (analysis.reserved_at_start_bytes > most_bytes) {
    return {CheckStatus::incomplete,
            fmt::format("The history starts mid-run, with {} already reserved, so the peak is not known.",
                        format_bytes(analysis.reserved_at_start_bytes)),
            "Record from the start, with a larger max_entries."};
  }
  return {CheckStatus::pass,
          figures + (analysis.coverage == Coverage::partial ? ". The history starts mid-run." : ".")};
}

}  // namespace gpuinfo::job::diagnose
