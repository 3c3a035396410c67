#include "job/diagnose/advice.hpp"

#include <cmath>

#include <fmt/format.h>

namespace gpuinfo::job::diagnose {
namespace {

struct Explanation {
  std::string cause;
  std::string advice;
};

constexpr const char* record_history =
    "Call torch.cuda.memory._record_memory_history() with no arguments before the work, and dump again.";

// "the 79.2 GiB available", or under a per-process limit "the 40 GiB that the job got"
std::string room_of(const OutOfMemory& failure) {
  return fmt::format(fmt::runtime(failure.process_limit.is(false) ? "the {} available" : "the {} that the job got"),
                     format_bytes(failure.capacity_bytes));
}

std::string smaller_batch(const OutOfMemory& failure) {
  const auto share = fitting_batch_ratio(failure);
  if (!share) return "a smaller batch";
  return fmt::format("{} of the batch", *share > 0.5 ? "3/4" : fmt::format("1/{:.0f}", 1 / *share));
}

Explanation explain_activations(const OutOfMemory& failure) {
  auto cause = fmt::format("Activations: they held {} of {}, and the whole step needs {} {}.",
                           format_bytes(failure.roles[infer::Role::activations]), room_of(failure),
                           failure.step.scale ? "about" : "perhaps", format_bytes(failure.step.bytes()));
  const bool logits_lead = 3 * failure.logits_bytes >= failure.batch_bytes;
  if (logits_lead)
    cause += fmt::format(" The logits and their loss take {}, with this request.", format_bytes(failure.logits_bytes));
  return {cause,
          fmt::format("Use {}, and accumulate gradients to make up for it. Or {}.", smaller_batch(failure),
                      logits_lead ? "compute the logits and the loss in chunks"
                                  : "use activation checkpointing, or torch.no_grad() if the job is not training")};
}

Explanation explain_model_state(const OutOfMemory& failure) {
  const auto& complete = failure.complete_state;
  const auto advised = advised_bytes(failure);
  if (!advised) {
    return {fmt::format("Model state: the weights alone need more than {}; a smaller batch will not help.",
                        room_of(failure)),
            "Load the model in bfloat16 or quantised, or split it over several GPUs."};
  }
  const auto* parts = complete[infer::Role::optimizer] > 0   ? "weights, gradients and the optimizer's state"
                      : complete[infer::Role::gradients] > 0 ? "weights and gradients"
                                                             : "the weights";
  const bool lacks_only_temporaries =
      failure.phase == infer::Phase::optimizer && complete.model_state() < failure.capacity_bytes;
  return {fmt::format("Model state: {} need {} of {}{}; a smaller batch will not help.", parts,
                      format_bytes(complete.model_state()), room_of(failure),
                      lacks_only_temporaries ? ", and the optimizer's step needs more for a moment" : ""),
          fmt::format("{}Training this way takes about {}. Shard the state (FSDP, ZeRO), or use bfloat16 weights, an "
                      "8-bit optimizer or LoRA.",
                      lacks_only_temporaries ? "Give the optimizer fused=True or foreach=False. " : "",
                      format_bytes(*advised))};
}

Explanation explain_cache(const OutOfMemory& failure, const model::Sites& sites) {
  const auto held = fmt::format("A growing cache: it held {} of {}", format_bytes(failure.roles[infer::Role::cache]),
                                room_of(failure));
  const auto steps = fitting_step_count(failure);
  if (!steps || !failure.cache) return {held + ".", "Use shorter prompts or a smaller batch, or quantise the cache."};
  return {fmt::format("{} after {}, and grows by {} a step at {}.", held, format_count(failure.cache->steps, "step"),
                      format_bytes(failure.cache->bytes_per_step), sites.brief_name(failure.cache->site)),
          fmt::format("Generate at most {}, or halve the batch for twice as many. Or quantise or offload the cache.",
                      format_count(*steps, "token"))};
}

Explanation explain_leak(const infer::Growth& leak, const OutOfMemory& failure, const model::Sites& sites) {
  return {fmt::format("A leak: the allocations of {} keep growing, by {}, to {} of {}.", sites.name(leak.site),
                      leak.bytes_per_step > 0 ? format_bytes(leak.bytes_per_step) + " a step" : describe_rate(leak),
                      format_bytes(leak.bytes), room_of(failure)),
          advice_for_leak(leak, model::Source::pytorch)};
}

Explanation explain_fragmentation(const OutOfMemory& failure) {
  const auto largest = failure.idle->largest_block_bytes;
  if (largest >= failure.request.bytes) {
    return {fmt::format("Fragmentation: a block of {} was free, but it belonged to another stream or max_split_size_mb "
                        "forbade splitting it.",
                        format_bytes(largest)),
            "Use fewer streams, or call torch.cuda.empty_cache() between phases."};
  }
  return {fmt::format("Fragmentation: {} was free in PyTorch's cache, but the largest free block had only {}. Without "
                      "fragmentation, the step should fit in {}.",
                      format_bytes(failure.idle->bytes), format_bytes(largest), room_of(failure)),
          "Turn on expandable segments: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."};
}

Explanation explain_other_processes(const OutOfMemory& failure) {
  const auto reach = format_bytes(failure.capacity_bytes);
  const auto* look = "See what else holds the GPU's memory with gpuinfo memstat.";
  if (failure.neighbours && 2 * model::bytes_of(*failure.neighbours) >= failure.outside_bytes()) {
    return {fmt::format("Other processes: {} left the job {} of the card's {}.", model::describe(*failure.neighbours),
                        reach, format_bytes(failure.device_bytes.value_or(0))),
            "Wait for them, or choose a free GPU: CUDA_VISIBLE_DEVICES=$(gpuinfo devices --pick 1)."};
  }
  if (failure.neighbours) {
    return {
        fmt::format("Memory held outside PyTorch: the job's other processes or libraries held {}, and left PyTorch {}.",
                    format_bytes(failure.outside_bytes() - model::bytes_of(*failure.neighbours)), reach),
        "Give each process a GPU of its own, or limit the other libraries' memory. With -v, the table "
        "\"Allocations at the driver level\" names them."};
  }
  if (failure.device_bytes) {
    return {fmt::format("Memory held outside the job: it could get {} of the card's {}.", reach,
                        format_bytes(*failure.device_bytes)),
            look};
  }
  if (failure.outside_bytes() > GiB / 2) {
    return {fmt::format("Memory held outside the job: it could get only {}, although it had {} before.", reach,
                        format_bytes(failure.earlier_capacity_bytes)),
            look};
  }
  return {
      fmt::format("Probably other processes: with no limit set, the job could get only {}, less than most cards have.",
                  reach),
      std::string{look} + " If the card is that small, say so with --device-memory."};
}

Explanation explain(const OutOfMemory& failure, const model::Sites& sites) {
  const auto live = format_bytes(failure.live_bytes);
  switch (failure.diagnosis) {
    case Diagnosis::activations: return explain_activations(failure);
    case Diagnosis::model_state: return explain_model_state(failure);
    case Diagnosis::growing_cache: return explain_cache(failure, sites);
    case Diagnosis::leak: return explain_leak(failure.leak.value_or(infer::Growth{}), failure, sites);
    case Diagnosis::fragmentation: return explain_fragmentation(failure);
    case Diagnosis::other_processes: return explain_other_processes(failure);
    case Diagnosis::one_request:
      return {fmt::format("Demand: this one request is more than all that was live ({}).", live),
              fmt::format("Check the tensor shapes at that line for an unintended broadcast. If they are right, work "
                          "in chunks, or use {}.",
                          smaller_batch(failure))};
    case Diagnosis::private_pool:
      return {fmt::format("A private pool: {} lay idle in pools that only their CUDA graphs may use.",
                          format_bytes(failure.idle->in_private_pools_bytes)),
              "Delete the graphs that are no longer replayed, or capture them all into one pool (pool=graph.pool())."};
    case Diagnosis::unknown: break;
  }
  return {fmt::format("The history does not show the cause. {} was live, {} of it with no known role.", live,
                      format_bytes(failure.roles[infer::Role::other])),
          !failure.idle && !failure.has_stacks ? "Raise the pool's maximum size, or work in smaller batches."
          : failure.has_stacks                 ? "See which lines held the memory, below."
                                               : R"(Record again with stacks="python".)"};
}

std::string describe_runner_up(Diagnosis diagnosis, const OutOfMemory& failure) {
  constexpr std::array names{"the activations",
                             "the model's state",
                             "a growing cache",
                             "a leak",
                             "the size of this one request",
                             "fragmentation",
                             "a private pool",
                             "memory held outside the job",
                             ""};
  const auto with_adam = 4 * failure.roles[infer::Role::parameters];
  const bool warns_of_adam =
      diagnosis == Diagnosis::model_state && failure.training_steps == 0 && with_adam > failure.capacity_bytes;
  return fmt::format(
      " The runner-up is {}{}.", names.at(static_cast<std::size_t>(diagnosis)),
      warns_of_adam ? fmt::format(": to train all the weights with Adam takes {}", format_bytes(with_adam)) : "");
}

// 12,345 gives 12,000.
std::uint64_t with_two_digits(std::uint64_t count) {
  std::uint64_t unit = 1;
  while (count / unit >= 100) unit *= 10;
  return round_down(count, unit);
}

}  // namespace

std::string describe_rate(const infer::Growth& leak) {
  return format_bytes(static_cast<std::uint64_t>(leak.bytes_per_second * (leak.bytes_per_second < KiB ? 3600 : 1))) +
         (leak.bytes_per_second < KiB ? " an hour" : " a second");
}

std::string advice_for_leak(const infer::Growth& leak, model::Source source) {
  if (has_only_blocks(source))
    return "Free or reuse what that line allocates. If all of it is needed at once, work in smaller parts.";
  return leak.keeps_graphs ? "The job keeps that line's results with their autograd graphs: store loss.item() or "
                             "tensor.detach(), and evaluate under torch.no_grad()."
                           : "The job keeps that line's results on the GPU: store them with .cpu() or .item(), or keep "
                             "only the latest.";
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
  if (analysis.out_of_memory.empty()) return {CheckStatus::pass, "Memory did not run out in the recorded history."};

  const auto& failure = analysis.out_of_memory.back();
  auto [cause, advice] = explain(failure, sites);
  if (failure.runner_up) cause += describe_runner_up(*failure.runner_up, failure);
  if (failure.process_limit.is(true)) {
    cause += fmt::format(" The device itself had {} free, so a limit on this process was reached.",
                         format_bytes(failure.device_free_bytes.value_or(0)));
    advice += " Or raise set_per_process_memory_fraction.";
  }
  if (failure.starts_mid_run && analysis.coverage == Coverage::partial && !failure.leak && !failure.cache &&
      5 * failure.held_over_bytes >= failure.live_bytes)
    advice +=
        " Much memory from earlier steps was still live: record with a larger max_entries to see whether that is a "
        "leak.";
  if (failure.survived) cause += " The job went on after this failure.";
  if (analysis.coverage == Coverage::none)
    advice += std::string{" The file has only this one event. "} + record_history;
  const auto times =
      analysis.out_of_memory_count == 1 ? "" : fmt::format(" {} times, last", analysis.out_of_memory_count);
  const auto stack = failure.request.stack;
  const auto where = stack != model::no_stack                  ? " at " + sites.name(sites.of(stack))
                     : failure.phase == infer::Phase::backward ? std::string{" in the backward pass"}
                                                               : "";
  return {CheckStatus::warn,
          fmt::format("Memory ran out{} on a request for {}{}. {}", times, format_bytes(failure.request.bytes), where,
                      cause),
          advice};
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
  auto peak = analysis.peak_requested_bytes.value_or(analysis.at_end.requested_bytes);
  for (const auto& failure : analysis.out_of_memory)
    peak = std::max({peak, failure.live_bytes + failure.request.bytes, failure.request.bytes});  // the sum may wrap
  const auto figures = fmt::format("The job asked for {} at its peak, and --max-peak allows {}", format_bytes(peak),
                                   format_bytes(most_bytes));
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
