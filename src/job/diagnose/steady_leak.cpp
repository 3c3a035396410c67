#include "job/diagnose/steady_leak.hpp"

#include <algorithm>

#include "job/measure/steady_growth.hpp"
#include "job/model/trend_totals.hpp"

namespace gpuinfo::job::diagnose {
namespace {

constexpr std::uint64_t least_steady_leak_bytes = MiB;
// Building a model, or one pass through its layers, also grows steadily, but only for a moment.
constexpr Seconds least_steady_leak_duration{1};
// Growth that goes on for this long is worth a warning, even if it may be meant.
constexpr Seconds long_growth{60};
constexpr std::ptrdiff_t least_passes_in_each_half = 3;

// What the history adds to a site's trend.
struct SiteBlocks {
  std::uint64_t early_survivors_bytes = 0;  // born in the growth's first half, and live at its last rise
  model::BlockTotal live{};                 // at the last rise
  std::uint64_t never_freed_bytes = 0;
  bool is_amid_frees = false;  // of any site's blocks
};

class LeakSearch {
 public:
  LeakSearch(const Profile& profile, const model::DeviceRecording& device, const model::History& history,
             const LeakContext& context)
      : profile_{profile}, device_{device}, history_{history}, context_{context} {}

  [[nodiscard]] std::optional<SteadyLeak> run() const {
    std::optional<SteadyLeak> leak;
    std::uint64_t most_grown = 0;
    for (const auto& [site, floors] : floors_by_site()) {
      const auto growth = growth_in(floors);
      if (!growth || growth->bytes < least_steady_leak_bytes) continue;
      const auto blocks = blocks_of(site, *growth);
      if (!is_leak(*growth, blocks)) continue;
      auto& sum = (leak ? *leak : leak.emplace()).growth;
      sum.bytes += std::max({floors.back(), blocks.never_freed_bytes, growth->bytes});
      sum.bytes_per_second += growth->bytes_per_second;
      if (growth->bytes <= most_grown) continue;
      most_grown = growth->bytes;
      sum.site = site;
      sum.steps = blocks.live.count;
      sum.bytes_per_step = blocks.live.bytes / std::max<std::uint64_t>(blocks.live.count, 1);
      leak->is_in_training = is_in_training(*growth);
    }
    return leak;
  }

 private:
  [[nodiscard]] std::map<model::SiteId, std::vector<std::uint64_t>> floors_by_site() const {
    std::map<model::SiteId, std::vector<std::uint64_t>> by_site;
    for (const auto& [stack, floors] : device_.trends.floors) {
      if (!context_.may_leak(stack)) continue;
      auto& sums = by_site.try_emplace(profile_.sites.caller_of(stack), floors.size()).first->second;
      std::ranges::transform(sums, floors, sums.begin(), std::plus{});
    }
    return by_site;
  }

  // Until the end; or else until the last training step, so that an evaluation afterwards does not hide it.
  [[nodiscard]] std::optional<measure::SteadyGrowth> growth_in(std::span<const std::uint64_t> floors) const {
    const std::span ends{device_.trends.ends};
    if (const auto growth = measure::find_steady_growth(floors, ends); growth || context_.backward_passes.empty())
      return growth;
    const auto count =
        static_cast<std::size_t>(std::ranges::upper_bound(ends, context_.backward_passes.back()) - ends.begin());
    const auto growth = measure::find_steady_growth(floors.first(count), ends.first(count));
    return growth && is_in_training(*growth) ? growth : std::nullopt;
  }

  [[nodiscard]] bool is_in_training(const measure::SteadyGrowth& growth) const {
    const auto first_from = [&](Seconds time) { return std::ranges::lower_bound(context_.backward_passes, time); };
    return first_from(growth.middle) - first_from(growth.start) >= least_passes_in_each_half &&
           first_from(growth.last_rise) - first_from(growth.middle) >= least_passes_in_each_half;
  }

  [[nodiscard]] SiteBlocks blocks_of(model::SiteId site, const measure::SteadyGrowth& growth) const {
    const auto moment_at = [&](Seconds time) {
      const auto& events = device_.events;
      return static_cast<model::Moment>(std::ranges::upper_bound(events, time, {}, &model::TraceEvent::time) -
                                        events.begin());
    };
    const auto start = moment_at(growth.start);
    const auto middle = moment_at(growth.middle);
    const auto last_rise = moment_at(growth.last_rise);
    const auto is_of_site = [&](model::StackId stack) {
      return profile_.sites.caller_of(stack) == site && context_.may_leak(stack);
    };
    SiteBlocks blocks;
    for (const auto& each : history_.allocations) {
      blocks.is_amid_frees = blocks.is_amid_frees || (each.died > start && each.died <= middle);
      if (!is_of_site(each.stack)) continue;
      const auto bytes = model::occupied_bytes(each.bytes);
      if (each.died == model::never) blocks.never_freed_bytes += bytes;
      if (!each.alive_at(last_rise)) continue;
      blocks.live = {blocks.live.bytes + each.bytes, blocks.live.count + 1};
      if (each.born > start && each.born <= middle) blocks.early_survivors_bytes += bytes;
    }
    for (const auto& [stack, held] : device_.held_at_exit) {
      if (is_of_site(stack)) blocks.never_freed_bytes += std::max(held.bytes, held.count * model::occupied_bytes(1));
    }
    return blocks;
  }

  [[nodiscard]] bool is_leak(const measure::SteadyGrowth& growth, const SiteBlocks& blocks) const {
    const bool trains = is_in_training(growth);
    const bool is_long = growth.duration() >= long_growth;
    if (!trains && growth.duration() < least_steady_leak_duration) return false;

    // A leak is made of its old blocks. A tensor that is replaced by a larger one leaves none, and a full cache whose
    // entries happen to get larger has far more of them than it grew.
    const auto survivors = ratio(blocks.early_survivors_bytes, growth.first_half_bytes);
    if (survivors > 3 || (survivors < 1.0 / 3 && !is_long)) return false;

    // A pool that falls quiet after a loop is a server between requests. But allocations with no frees between them,
    // or at the driver, which a program need not call to compute, were then its set-up.
    const auto& trends = device_.trends;
    const bool is_quiet = trends.until - growth.last_rise > std::max(growth.duration() / 4, least_steady_leak_duration);
    const bool may_pause = blocks.is_amid_frees && profile_.recording.source != model::Source::driver;
    if (is_quiet && !may_pause && !context_.died_of_failure) return false;

    // A loop that ended by itself and then freed its results was collecting them on purpose.
    return 2 * blocks.never_freed_bytes >= growth.bytes || trains || is_long || trends.is_cut_short ||
           context_.died_of_failure;
  }

  const Profile& profile_;
  const model::DeviceRecording& device_;
  const model::History& history_;
  const LeakContext& context_;
};

}  // namespace

std::optional<SteadyLeak> find_steady_leak(const Profile& profile, const model::DeviceRecording& device,
                                           const model::History& history, const LeakContext& context) {
  return LeakSearch{profile, device, history, context}.run();
}

}  // namespace gpuinfo::job::diagnose
