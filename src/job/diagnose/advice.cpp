#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/text.hpp"
#include "job/diagnose/thresholds.hpp"
#include "job/diagnose/wording.hpp"

namespace gpuinfo::job::diagnose {
namespace {

// A longer command would bury the advice.
constexpr std::size_t longest_quoted_command = 80;

std::string share_text(double share) {
  return share >= 0.25 ? fmt::format("{:.0f}%", 100 * share) : fmt::format("1/{:.0f}", 1 / share);
}

std::uint64_t part_of(std::uint64_t whole, double share) {
  return static_cast<std::uint64_t>(std::llround(static_cast<double>(whole) * share));
}

// Without an earlier step to go by, the number is a guess.
std::string how_to_measure(const OutOfMemory& failure, std::uint64_t value, std::string_view what) {
  if (failure.step.scale || failure.content == model::Content::temporaries) return {};
  const auto command = command_line(failure.command, value);
  return fmt::format(" The rest of the step was not seen; to measure the largest: gpuinfo fit -- {}{}", command,
                     contains(command, "{}") ? "" : fmt::format(", with {{}} for the {}", what));
}

std::string advise_smaller_batch(const Remedy& remedy, const OutOfMemory& failure) {
  const auto batch = failure.facts.batch;
  const auto smaller = part_of(batch, remedy.share);
  const auto& libraries = failure.libraries;
  const auto measure = how_to_measure(failure, batch, "batch size");
  if (batch > 0 && libraries.trainer_evaluation)
    return fmt::format("Set per_device_eval_batch_size={}.{}", smaller, measure);
  if (batch > 0 && libraries.trainer) {
    return fmt::format("Set per_device_train_batch_size={}, and multiply gradient_accumulation_steps by {}.{}", smaller,
                       divide_up(batch, smaller), measure);
  }
  const bool trains = failure.finished_steps > 0 || !failure.facts.optimizer.empty();
  return fmt::format("Use {}{}.{}",
                     batch > 0 ? fmt::format("a batch of {} in place of {}", smaller, batch)
                               : share_text(remedy.share) + " of the batch",
                     failure.content == model::Content::temporaries ? ", or wrap the layers in jax.checkpoint"
                     : trains && !failure.facts.is_evaluating       ? ", and accumulate gradients to make up for it"
                                                                    : "",
                     measure);
}

std::string advise_fewer_tokens(const OutOfMemory& failure) {
  if (!failure.cache) return "Use shorter prompts or a smaller batch, or quantise the cache.";
  const auto tokens = failure.cache->steps * 9 / 10;
  return (failure.libraries.generate ? fmt::format("Set max_new_tokens={}", tokens)
                                     : "Generate at most " + format_count(tokens, "token")) +
         ", or halve the batch for twice as many.";
}

std::string advise_on_preallocation(const Remedy& remedy, const OutOfMemory& failure) {
  if (remedy.saves_bytes != failure.reserved_in_advance.bytes) {
    return failure.libraries.tensorflow
               ? "Set TF_FORCE_GPU_ALLOW_GROWTH=true, so that TensorFlow takes only what it needs."
               : "Have that pool take only what it needs: XLA_PYTHON_CLIENT_PREALLOCATE=false for JAX, "
                 "get_default_memory_pool().free_all_blocks() for CuPy, torch.cuda.empty_cache() for PyTorch.";
  }
  const auto* option = failure.libraries.sglang ? "mem_fraction_static" : "gpu_memory_utilization";
  if (!failure.card_bytes) return fmt::format("Lower {}, or give the server a GPU of its own.", option);
  return fmt::format("Set {}={:.2f}, or give the server a GPU of its own.", option,
                     std::floor(85 * ratio(failure.capacity_bytes, *failure.card_bytes)) / 100);
}

std::string advise_on_unused(const Remedy& remedy, const OutOfMemory& failure) {
  const auto& holder = failure.unused.holder;
  const auto variable = holder.substr(0, holder.find_first_of(".[,'"));
  const auto drop =
      variable.empty() ? "delete it once it has been used" : fmt::format("`del {}` after its last use", variable);
  const auto missing = missing_bytes(failure);
  return (failure.unused_was_loaded ? fmt::format("Load with map_location=\"cpu\", or {}.", drop)
                                    : fmt::format("Free it: {}.", drop)) +
         (remedy.is_enough && failure.step.scale
              ? fmt::format(" The step needs about {} more, so it should fit.", format_bytes(missing))
              : "");
}

std::string advise_on_model(const OutOfMemory& failure) {
  if (failure.complete_state[infer::Role::gradients] == 0) return "Quantise the model, or split it over several GPUs.";
  return "Train only adapters (LoRA), or shard the state over several GPUs (FSDP, ZeRO).";
}

std::string advise_measuring(const OutOfMemory& failure) {
  if (failure.source == model::Source::rmm) return "Raise the pool's maximum size, or work in smaller batches.";
  if (failure.command.empty())
    return "To see who holds the memory, and how much the job needs: gpuinfo run --spill -- COMMAND";
  return "Free what is no longer needed, or work in smaller parts. To measure how much the job needs: gpuinfo run "
         "--spill -- " +
         command_line(failure.command);
}

}  // namespace

std::string command_line(std::vector<std::string> words, std::uint64_t value) {
  const auto number = std::to_string(value);
  const auto gives_value = [&](const std::string& word) { return word == number || word.ends_with('=' + number); };
  if (value > 0 && std::ranges::count_if(words, gives_value) == 1) {
    auto& word = *std::ranges::find_if(words, gives_value);
    word.replace(word.size() - number.size(), number.size(), "{}");
  }
  auto line = join(words, " ");
  const bool needs_quotes = std::ranges::any_of(words, [](const std::string& word) {
    return word.empty() || word.find_first_of(" \t\n\"'$*;&|<>()`\\") != std::string::npos;
  });
  return line.empty() || line.size() > longest_quoted_command || needs_quotes ? "COMMAND" : line;
}

std::string describe(const Remedy& remedy, const OutOfMemory& failure) {
  const auto& facts = failure.facts;
  const auto& libraries = failure.libraries;
  switch (remedy.fix) {
    case Fix::shrink_preallocation: return advise_on_preallocation(remedy, failure);
    case Fix::stop_leak: return advice_for_leak(failure.leak.value_or(infer::Growth{}), failure.source, libraries);
    case Fix::generate_less: return advise_fewer_tokens(failure);
    case Fix::drop_unused: return advise_on_unused(remedy, failure);
    case Fix::no_grad: return "Call the model under `with torch.no_grad():`.";
    case Fix::donate_arguments:
      return "If the results replace the arguments, donate those: jax.jit(..., donate_argnums=...). If they are "
             "gradients, first move the update into the same jit.";
    case Fix::use_free_gpu:
      return "Wait for them, or choose a free GPU: CUDA_VISIBLE_DEVICES=$(gpuinfo devices --pick 1).";
    case Fix::drop_graphs:
      return libraries.compile ? R"(Compile without CUDA graphs: mode="default" or "max-autotune-no-cudagraphs".)"
                               : "Delete the graphs that are no longer replayed, or capture them all into one pool "
                                 "(pool=graph.pool()).";
    case Fix::expand_segments: return "Turn on expandable segments: PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
    case Fix::share_streams: return "Use fewer streams, or call torch.cuda.empty_cache() between phases.";
    case Fix::regroup_blocks:
      return "Allocate the tensors that stay before those that come and go, or copy them together and free the rest.";
    case Fix::widen_pool: return "Give the pool more of the card: XLA_CLIENT_MEM_FRACTION=0.9.";
    case Fix::step_in_place: return "Give the optimizer fused=True or foreach=False.";
    case Fix::cap_outliers:
      return fmt::format(
          "Truncate or split such inputs, so that no step is above {} of this one{}.", share_text(remedy.share),
          facts.length > 0 ? fmt::format(": a length of {} at this batch size", part_of(facts.length, remedy.share))
                           : "");
    case Fix::fewer_processes:
      return libraries.data_worker || facts.workers > 0
                 ? "Set num_workers=0, or keep the dataset's code on the CPU, so that its workers need no CUDA context."
                 : "Run fewer processes on this GPU, or give each a GPU of its own.";
    case Fix::offload_kept:
      return fmt::format(
          "Keep {} on the CPU, and move to the GPU only what a step needs. If it is no longer needed, delete it.",
          failure.kept.holder.empty() ? "it" : '`' + failure.kept.holder + '`');
    case Fix::work_in_chunks:
      return fmt::format("Check the sizes, as for an unintended broadcast. If they are right, work in chunks of {}.",
                         share_text(remedy.share));
    case Fix::smaller_batch: return advise_smaller_batch(remedy, failure);
    case Fix::checkpoint:
      return libraries.trainer      ? "Set gradient_checkpointing=True."
             : facts.can_checkpoint ? "Call model.gradient_checkpointing_enable()."
                                    : "Wrap each layer in torch.utils.checkpoint.checkpoint.";
    case Fix::shorter_sequence:
      return fmt::format("Use a sequence of at most {} in place of {}.{}", part_of(facts.length, remedy.share),
                         facts.length, how_to_measure(failure, facts.length, "length"));
    case Fix::halve_weights:
      return fmt::format("{} the weights in bfloat16 (dtype=torch.bfloat16).",
                         facts.weight_bytes > 0 ? "Keep" : "If they are float32, keep");
    case Fix::smaller_optimizer:
      return libraries.trainer ? "Set optim=\"adafactor\"."
                               : "Use an optimizer with less state, such as torch.optim.Adafactor.";
    case Fix::shrink_model: return advise_on_model(failure);
    case Fix::raise_own_limit:
      return failure.source == model::Source::driver || failure.pool == model::Pool::cupy
                 ? "Raise the limit that the job has set on its memory."
                 : "Raise the job's own limit, set_per_process_memory_fraction.";
    case Fix::measure: break;
  }
  return advise_measuring(failure);
}

std::vector<std::string> advice_for(const OutOfMemory& failure) {
  std::vector<std::string> texts;
  for (const auto& remedy : failure.remedies) {
    if (!failure.survived) texts.push_back(describe(remedy, failure));
  }
  return texts;
}

std::string advice_for_leak(const infer::Growth& leak, model::Source source, const Libraries& libraries) {
  const auto into = leak.holder.empty() ? "" : fmt::format(" in `{}`", leak.holder);
  if (libraries.trainer_evaluation) {
    // Trainer copies all earlier logits again at each move to the host, so advise as many steps as fit on the GPU.
    const auto steps = std::floor(thresholds::usable_share * ratio(leak.bytes, leak.bytes_per_step));
    return fmt::format("Set eval_accumulation_steps={:.0f}, or reduce the logits with preprocess_logits_for_metrics.",
                       std::max(steps, 1.0));
  }
  if (source == model::Source::driver)
    return "Free or reuse what that line allocates. If all of it is needed at once, work in smaller parts.";
  if (source == model::Source::array_pool)
    return fmt::format("Keep that line's results{} on the host, as NumPy arrays, or keep only the latest.", into);
  if (leak.keeps_graphs) {
    return fmt::format(
        "The results{} keep their autograd graphs: store loss.item() or tensor.detach().cpu(), and evaluate under "
        "torch.no_grad().",
        into);
  }
  return fmt::format("Store the results{} with .cpu() or .item(), or keep only the latest.", into);
}

}  // namespace gpuinfo::job::diagnose
