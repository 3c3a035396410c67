#include "job/diagnose/crash_findings.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "health/xid_catalog.hpp"
#include "job/diagnose/wording.hpp"
#include "job/model/cuda_errors.hpp"

namespace gpuinfo::job::diagnose {
namespace {

std::string cause_of(const CrashDiagnosis& crash) {
  switch (crash.kind) {
    case CrashKind::overrun:
      return crash.offset_bytes() < 0 ? "an access before the start of a buffer" : "an access past the end of a buffer";
    case CrashKind::use_after_free: return "a use of freed memory";
    case CrashKind::stale_graph_pointer: return "a CUDA graph that points to freed memory";
    case CrashKind::hardware: return "a hardware fault";
    default:
      return std::string{
          model::cuda_errors::meaning_of(crash.seen.error != 0 ? crash.seen.error : model::cuda_errors::illegal_address)
              .text};
  }
}

std::string describe_buffer(const CrashDiagnosis& crash, const std::function<std::string(model::StackId)>& place_of) {
  const auto& [buffer, address] = std::tie(crash.seen.buffer, crash.seen.address);
  if (crash.blame == Blame::gpu) return {};
  if (!buffer) return address ? fmt::format("The address, {:#x}, is near no buffer of the job's.", *address) : "";
  const auto at = [&](std::string_view verb, model::StackId stack) {
    const auto place = place_of(stack);
    return place.empty() ? "" : fmt::format(" {} at {}", verb, place);
  };
  const auto allocated = at("allocated", buffer->allocated_at);
  const auto freed = at(allocated.empty() ? "freed" : "and freed", buffer->freed_at);
  const auto what = fmt::format("a {}buffer of {}{}{}", buffer->free_time && freed.empty() ? "freed " : "",
                                buffer->bytes < MiB ? format_count(buffer->bytes, "byte") : format_bytes(buffer->bytes),
                                allocated, buffer->free_time ? freed : "");
  const auto offset = crash.offset_bytes();
  if (crash.kind == CrashKind::stale_graph_pointer) return fmt::format("The graph still has the address of {}.", what);
  if (!offset)
    return fmt::format(
        buffer->free_time ? fmt::runtime("The launch was given {}.") : fmt::runtime("The launch's only buffer is {}."),
        what);
  const auto* subject = crash.seen.address_is_of_page ? "The faulting page is" : "The access is";
  const auto distance = buffer->distance_to(buffer->address + static_cast<std::uint64_t>(*offset));
  if (distance == 0) return fmt::format("{} at offset {} of {}.", subject, *offset, what);
  if (*offset < 0) return fmt::format("{} {} before {}.", subject, format_bytes(distance), what);
  return fmt::format("{} at offset {}, {} the end of {}.", subject, *offset,
                     distance == 1 ? "just past" : format_bytes(distance - 1) + " past", what);
}

std::string describe_hardware_signs(const CrashDiagnosis& crash) {
  std::vector<std::string> signs;
  if (model::cuda_errors::is_of_hardware(crash.seen.error))
    signs.emplace_back(model::cuda_errors::meaning_of(crash.seen.error).text);
  if (const auto xid = crash.hardware_xid)
    signs.push_back(fmt::format("Xid {} ({})", *xid, health::meaning_of_xid(*xid).text));
  if (crash.faults.uncorrected_errors > 0 && !model::cuda_errors::is_of_hardware(crash.seen.error))
    signs.push_back(format_count(crash.faults.uncorrected_errors, "uncorrectable ECC error"));
  if (crash.faults.is_lost) signs.emplace_back("a GPU that no longer answers");
  return join(signs, ", and ");
}

std::string describe_blame(const CrashDiagnosis& crash) {
  const auto signs = describe_hardware_signs(crash);
  if (crash.blame == Blame::gpu)
    return fmt::format("The card is to blame, not the code: the driver reported {}.", signs);
  if (crash.is_only_suspected())
    return "No error has followed, but the graph uses whatever lies there now, unless that argument is unused.";
  if (crash.blame == Blame::job) {
    if (!signs.empty()) return fmt::format("The code is to blame, but the driver also reported {}.", signs);
    return crash.faults.heard_since ? "The code is to blame: the GPU reported no hardware fault."
                                    : "The code is to blame.";
  }
  if (!signs.empty())
    return fmt::format("Either may be to blame: the driver reported a program's fault, and also {}.", signs);
  return crash.faults.heard_since ? "Either the code or the card may be to blame: no Xid says which."
                                  : "Either the code or the card may be to blame: the GPU's Xids could not be heard.";
}

std::string remedy_for(const CrashDiagnosis& crash, const model::RunRecording& run) {
  if (crash.blame == Blame::gpu) {
    return "Run the job on another GPU. " +
           (crash.hardware_xid ? health::remedy_for(health::meaning_of_xid(*crash.hardware_xid).action)
                               : "For the details: gpuinfo check --level passive");
  }
  const auto guard = "gpuinfo run --guard -- " + command_line(run.job.command);
  if (crash.kind == CrashKind::stale_graph_pointer) {
    return "Keep that buffer for as long as the graph is replayed, and copy new data into it." +
           (crash.is_only_suspected() ? " To be sure: " + guard : "");
  }
  const std::string test_card = crash.blame == Blame::unknown ? " To test the card: gpuinfo check" : "";
  if (!run.policy.guards && (!crash.is_certain || (!crash.seen.buffer && crash.kind == CrashKind::illegal_address)))
    return fmt::format("Find the {}: {}{}", crash.is_certain ? "buffer" : "launch", guard,
                       test_card.empty() ? "" : '.' + test_card);
  // --guard arms a core dump. The driver then reports an assert as a failed launch, and may fail to write the dump.
  if (run.policy.guards && crash.kind == CrashKind::other && crash.seen.error == model::cuda_errors::failed_launch) {
    return "If the job's output has a failed assert, check that line's indices and values; if not, its sizes and "
           "strides." +
           test_card;
  }
  switch (crash.kind) {
    case CrashKind::failed_assert:
      return "Check that line's indices and values. The job's output has the condition that failed.";
    case CrashKind::use_after_free: return "Keep the buffer until its last use, or give the launch the new one.";
    case CrashKind::misaligned_address:
      return "Check the offsets of the pointers that the kernel casts to a wider type.";
    default: return "Check that launch's sizes, strides and indices, and the kernel's test of its bounds." + test_card;
  }
}

}  // namespace

CrashWords word_crash(const CrashDiagnosis& crash, const model::RunRecording& run,
                      const std::function<std::string(model::StackId)>& place_of) {
  return {cause_of(crash), describe_buffer(crash, place_of), describe_blame(crash), remedy_for(crash, run)};
}

std::string describe(const RankedLaunch& launch) {
  if (launch.kernel.empty()) return launch.is_graph ? "a CUDA graph" : "a kernel";
  return launch.is_graph ? "a CUDA graph with " + launch.kernel : launch.kernel;
}

Finding judge_crash(const CrashDiagnosis& crash, const model::RunRecording& run, const model::Sites& sites) {
  const auto words = word_crash(
      crash, run, [&](model::StackId stack) { return stack != model::no_stack ? sites.name(sites.of(stack)) : ""; });
  std::vector sentences{fmt::format("{} {} {}.", crash.seen.rank ? fmt::format("Rank {}", *crash.seen.rank) : "The job",
                                    crash.is_only_suspected() ? "replays" : "met", words.cause)};
  if (!crash.launches.empty()) {
    const auto& first = crash.launches.front();
    sentences.push_back(fmt::format("The {}launch is of {}, at {}.",
                                    crash.is_certain || crash.is_only_suspected() ? "" : "likeliest ", describe(first),
                                    sites.name(first.site)));
  }
  sentences.insert(sentences.end(), {words.buffer, words.blame});
  std::erase(sentences, "");
  // Without --guard, a job that exits with 0 keeps that code.
  const bool fails = run.policy.guards || (run.job.exit_code.value_or(0) != 0 && !crash.is_only_suspected());
  return {fails ? CheckStatus::fail : CheckStatus::warn, join(sentences, " "), words.remedy};
}

Finding judge_guard(const model::RunRecording& run, bool has_run_out) {
  const auto& guard = run.policy.guard;
  const auto found =
      fmt::format("No bad access was found in {}, with {} guarded.", format_count(guard.launch_count, "launch"),
                  format_count(guard.buffer_count, "buffer"));
  if (std::ranges::count(run.gaps, model::View::driver, &model::ViewGap::view) > 0)
    return {CheckStatus::incomplete, found + " But a part of the job was not seen."};
  if (has_run_out && run.job.exit_code != 0) {
    return {CheckStatus::incomplete,
            "The job ran out of memory before --guard had checked all of it. Under --guard, each buffer takes at least "
            "2 MiB.",
            "Guard it with a smaller batch or input. If it also runs out without --guard, gpuinfo run says why."};
  }
  if (guard.launch_count == 0) {
    return {CheckStatus::incomplete, "The job was not seen to launch a kernel, so --guard has checked nothing.",
            "If a launcher, a container or a server does the GPU work, put gpuinfo run directly in front of the "
            "program that uses the GPU."};
  }
  if (guard.unguarded.empty() && guard.buffer_count > 0) return {CheckStatus::pass, found};
  return {guard.buffer_count > 0 ? CheckStatus::warn : CheckStatus::incomplete,
          std::string{trim(found + ' ' + join(guard.unguarded, " "))}};
}

}  // namespace gpuinfo::job::diagnose
