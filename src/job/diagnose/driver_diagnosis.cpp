#include "job/diagnose/driver_diagnosis.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "job/diagnose/advice.hpp"
#include "job/model/pools.hpp"

namespace gpuinfo::job::diagnose {
namespace {

constexpr std::size_t least_piled_blocks = 8;

// The live blocks of one site.
struct Pile {
  infer::Growth growth{};
  model::StackId stack = model::no_stack;
  std::vector<Seconds> births{};
};

// The largest first. PyTorch's segments are left out, since its cache keeps them by design.
std::vector<Pile> piles_at(const Profile& profile, const model::DeviceRecording& device, const model::History& history,
                           model::Moment moment) {
  std::map<model::SiteId, Pile> by_site;
  for (const auto& allocation : history.allocations) {
    if (!allocation.alive_at(moment) || allocation.born == 0) continue;
    const auto site = profile.sites.of(allocation.stack);
    auto& pile =
        by_site.try_emplace(site, Pile{{.site = site, .since = allocation.born}, allocation.stack}).first->second;
    pile.growth.bytes += allocation.bytes;
    pile.births.push_back(device.events[allocation.born - 1].time);
  }
  std::vector<Pile> piles;
  for (auto& [site, pile] : by_site) {
    auto& [growth, stack, births] = pile;
    if (births.size() < least_piled_blocks || model::pool_behind(profile.recording, stack) == model::Pool::pytorch)
      continue;
    growth.steps = births.size();
    growth.bytes_per_step = growth.bytes / growth.steps;
    if (const auto span = births.back() - births.front(); span > Seconds{})
      growth.bytes_per_second = static_cast<double>(growth.bytes - growth.bytes_per_step) / span.count();
    piles.push_back(std::move(pile));
  }
  std::ranges::sort(piles, std::greater{}, [](const Pile& pile) { return pile.growth.bytes; });
  return piles;
}

// If NVML did not list the other processes, estimate their memory as what is neither free, nor the job's, nor its
// context's.
std::uint64_t neighbours_bytes(const OutOfMemory& failure) {
  if (failure.neighbours) return model::bytes_of(*failure.neighbours);
  if (!failure.device_bytes || !failure.device_free_bytes) return 0;
  return saturating_subtract(*failure.device_bytes, *failure.device_free_bytes + failure.live_bytes + usual_overhead);
}

void diagnose_at_driver(OutOfMemory& failure) {
  using enum Diagnosis;
  const auto request = failure.request.bytes;
  const auto others = neighbours_bytes(failure);
  const auto card = failure.device_bytes.value_or(model::largest_size_bytes);
  const bool others_matter = others >= card / 10 && request <= saturating_subtract(card, failure.live_bytes);
  const bool piles_up = failure.leak && 2 * failure.leak->bytes >= failure.live_bytes;
  const bool request_leads = request > failure.live_bytes;

  std::vector<Diagnosis> fitting;
  if (piles_up && !request_leads && failure.leak->bytes >= others) fitting.push_back(leak);
  if (others_matter && failure.device_free_bytes.value_or(0) + others >= request) fitting.push_back(other_processes);
  if (request_leads) fitting.push_back(one_request);
  if (piles_up && std::ranges::count(fitting, leak) == 0) fitting.push_back(leak);
  failure.diagnosis = fitting.empty() ? unknown : fitting.front();
  // one_request is no useful runner-up, since any first request is larger than all that was live.
  if (fitting.size() > 1 && fitting[1] != one_request) failure.runner_up = fitting[1];
}

std::pair<std::string, std::string> explain_refusal(const OutOfMemory& failure, const model::Sites& sites) {
  const auto live = format_bytes(failure.live_bytes);
  const auto card = failure.device_bytes ? "the card's " + format_bytes(*failure.device_bytes) : "the card";
  if (failure.diagnosis == Diagnosis::leak && failure.leak) {
    return {fmt::format("Probably a leak: {} had piled up {} in {} blocks, of the job's {}.",
                        sites.name(failure.leak->site), format_bytes(failure.leak->bytes), failure.leak->steps, live),
            advice_for_leak(*failure.leak, model::Source::driver)};
  }
  if (failure.diagnosis == Diagnosis::other_processes) {
    return {fmt::format("{} held {} of {}{}, and the job {}.",
                        failure.neighbours ? "Other processes" : "Probably other processes: something else",
                        format_bytes(neighbours_bytes(failure)), card,
                        failure.neighbours ? ": " + model::describe(*failure.neighbours) : "", live),
            "Wait for them, or choose a free GPU: CUDA_VISIBLE_DEVICES=$(gpuinfo devices --pick 1)."};
  }
  if (failure.diagnosis == Diagnosis::one_request) {
    const bool exceeds_card = failure.request.bytes > failure.device_bytes.value_or(model::largest_size_bytes);
    return {fmt::format("Demand: this one request is more than {}.",
                        exceeds_card ? card : fmt::format("all that the job held ({})", live)),
            "Check how that size is computed. If it is right, work in smaller parts."};
  }
  return {
      fmt::format("The job held {} of {}, and no single cause stands out.", live, card),
      "Free what is no longer needed, or work in smaller parts. The table of sites shows which lines held the memory."};
}

}  // namespace

OutOfMemory examine_at_driver(const Profile& profile, const model::DeviceRecording& device,
                              const model::History& history, model::Moment moment,
                              std::optional<std::uint64_t> device_bytes, const model::Neighbourhood* neighbourhood) {
  const auto& refusal = device.events[moment - 1];
  const Unknown unread{"the driver did not say"};
  OutOfMemory failure{.request = {refusal.bytes, refusal.stack},
                      .idle = Unknown{"only PyTorch's free blocks are recorded"},
                      .device_free_bytes = unread,
                      .process_limit = unread,
                      .device_bytes = device_bytes};
  const bool is_of_pool = model::pool_behind(profile.recording, refusal.stack).has_value();
  std::size_t later_allocations = 0;
  for (const auto& allocation : history.allocations) {
    if (allocation.alive_at(moment)) failure.live_bytes += allocation.bytes;
    if (allocation.born <= moment) continue;
    // After a refusal, a caching allocator frees its idle blocks and retries. So a later allocation of that size, or by
    // that pool, means that the job went on.
    failure.survived = failure.survived || ++later_allocations > allocations_of_a_clean_up ||
                       (is_of_pool && allocation.stack == refusal.stack) || allocation.bytes == refusal.bytes;
  }
  failure.roles[infer::Role::other] = failure.live_bytes;
  if (neighbourhood != nullptr) {
    failure.neighbours = neighbourhood->others;
    if (neighbourhood->free_bytes) failure.device_free_bytes = *neighbourhood->free_bytes;
  }
  if (refusal.address != model::unknown_free_bytes) {
    failure.device_free_bytes = refusal.address;
    failure.process_limit = saturating_subtract(refusal.address, usual_overhead) > refusal.bytes;
  }
  if (const auto piles = piles_at(profile, device, history, moment); !piles.empty())
    failure.leak = piles.front().growth;
  diagnose_at_driver(failure);
  return failure;
}

Finding judge_refusals(const Analysis& analysis, const Profile& profile) {
  if (analysis.out_of_memory.empty()) return {CheckStatus::pass, "The driver refused no request."};
  const auto& failure = analysis.out_of_memory.back();
  const auto& [bytes, stack] = failure.request;
  auto [cause, advice] = explain_refusal(failure, profile.sites);
  if (failure.process_limit.is(true)) {
    cause += fmt::format(" The device itself had {} free, so a limit on this process or pool was reached.",
                         format_bytes(failure.device_free_bytes.value_or(0)));
  }
  if (failure.survived) cause += " The job went on after this failure.";
  if (model::pool_behind(profile.recording, stack) == model::Pool::pytorch &&
      failure.diagnosis != Diagnosis::other_processes)
    advice =
        "The request came from PyTorch's caching allocator. To see what the tensors were for, run the job without "
        "--no-pytorch.";
  const auto times =
      analysis.out_of_memory_count == 1 ? "" : fmt::format(" {} times, last", analysis.out_of_memory_count);
  return {CheckStatus::warn,
          fmt::format("Memory ran out{} on a request for {} at {}. {}", times,
                      bytes == 0 ? "a CUDA context" : format_bytes(bytes), profile.sites.name(profile.sites.of(stack)),
                      cause),
          advice};
}

}  // namespace gpuinfo::job::diagnose
