#include "job/diagnose/logged_failure.hpp"

#include <fmt/format.h>

#include "job/diagnose/thresholds.hpp"

namespace gpuinfo::job::diagnose {
namespace {

using Library = model::LoggedFailure::Library;

// What neither was free nor belonged to the job. Without the process's own total, a usual context is taken off.
std::uint64_t bytes_of_others(const model::LoggedFailure& failure) {
  if (!failure.card_bytes || !failure.free_bytes || !failure.live_bytes ||
      (!failure.cached_bytes && !failure.process_bytes))
    return 0;
  const auto own = failure.process_bytes.value_or(*failure.live_bytes + failure.cached_bytes.value_or(0) +
                                                  thresholds::usual_overhead);
  return saturating_subtract(*failure.card_bytes, *failure.free_bytes + own);
}

LogReading read_without_cause(const model::LoggedFailure& failure) {
  LogReading reading{.cause = "the log does not show the cause",
                     .detail = "The message has no figures of what held the memory."};
  if (failure.live_bytes) {
    reading.detail =
        fmt::format("The job held {}{}. The message does not say what for.", format_bytes(*failure.live_bytes),
                    failure.card_bytes ? " of the card's " + format_bytes(*failure.card_bytes) : "");
  }
  if (failure.limit_bytes)
    reading.detail += fmt::format(" It had a limit of its own, {}.", format_bytes(*failure.limit_bytes));
  if (failure.exceeds_pool)
    reading.detail = "RMM's pool could not grow by that much: it had reached its maximum size, or the card was full.";
  if (failure.is_of_cache) {
    reading = {Diagnosis::preallocation, "the cache for the whole context",
               "The request was for the cache of keys and values, which is allocated for the whole context at once.",
               "Give a smaller context with -c (n_ctx).", failure.requested_bytes.value_or(0)};
  }
  return reading;
}

}  // namespace

std::string_view key_of(Library library) {
  return std::array{"pytorch", "xla", "cupy", "llama.cpp", "rmm"}.at(static_cast<std::size_t>(library));
}

LogReading read_message(const model::LoggedFailure& failure) {
  const auto request = failure.requested_bytes.value_or(0);
  const auto card = failure.card_bytes.value_or(0);
  if (card > 0 && request > card && !failure.is_of_cache) {
    return {Diagnosis::one_request, "one request that is larger than the card",
            fmt::format("This one request is larger than the whole card, {}, so freeing memory cannot help.",
                        format_bytes(card)),
            "Check the sizes, as for an unintended broadcast. If they are right, work in chunks.", request - card};
  }
  const auto free = failure.free_bytes.value_or(0);
  const bool had_limit = failure.limit_bytes && free >= request;
  const auto others = bytes_of_others(failure);
  if (!had_limit && ratio(others, card) >= thresholds::major_part && others + free >= request) {
    return {Diagnosis::other_processes, failure.process_bytes ? "other processes" : "memory held outside PyTorch",
            fmt::format("{} held {} of the card's {}. With that memory, this request would have fitted.",
                        failure.process_bytes ? "Other processes" : "Other processes or libraries",
                        format_bytes(others), format_bytes(card)),
            "See who holds it with gpuinfo memstat, or choose a free GPU.", others};
  }
  const auto cached = failure.cached_bytes.value_or(0);
  if (request > 0 && cached + (had_limit ? 0 : free) >= request &&
      ratio(cached, cached + failure.live_bytes.value_or(0)) >= thresholds::major_part) {
    return {
        Diagnosis::fragmentation, "fragmentation",
        fmt::format("{} was free in PyTorch's cache, but not in one piece. That is enough for this request; what the "
                    "job needs after it is not known.",
                    format_bytes(cached)),
        "Turn on expandable segments: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.", cached};
  }
  return read_without_cause(failure);
}

}  // namespace gpuinfo::job::diagnose
