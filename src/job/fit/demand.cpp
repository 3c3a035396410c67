#include "job/fit/demand.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace gpuinfo::job::fit {
namespace {

// What is lost between blocks, until a trial is large enough to show it.
constexpr double usual_need_per_demand = 1.05;
constexpr double most_need_per_demand = 1.3;

PoolDemand demand_of(const model::Recording& recording, int place) {
  constexpr std::size_t most_sizes = 8;
  PoolDemand pool;
  std::vector<StackDemand*> by_stack(recording.stacks.size());
  std::uint64_t live_bytes = 0;
  for (const auto& event : recording.devices.at(place).events) {
    if (event.action == model::Action::free) live_bytes -= event.bytes;
    if (event.action != model::Action::allocate) continue;
    if (by_stack[event.stack] == nullptr) {
      std::string text;
      for (const auto frame : recording.stacks[event.stack]) text += model::describe(recording.frames[frame]);
      by_stack[event.stack] = &pool[std::hash<std::string>{}(text)];
    }
    auto& [most_live_bytes, sizes] = *by_stack[event.stack];
    most_live_bytes = std::max(most_live_bytes, live_bytes += event.bytes);
    sizes.insert(event.bytes);
    if (sizes.size() > most_sizes) sizes.erase(sizes.begin());
  }
  return pool;
}

const StackDemand* find_stack(const Point& point, const std::string& pool, std::size_t stack) {
  const auto& pools = point.demand->pools;
  return pools.contains(pool) && pools.at(pool).contains(stack) ? &pools.at(pool).at(stack) : nullptr;
}

// Whether a request has grown by exactly the square or the cube, as attention's scores do with the length. The job may
// add or drop a token. A workspace, which jumps about with the choice of kernel, hardly ever grows so.
bool grew_by_power(const StackDemand& at_low, double low, const StackDemand& at_high, double high) {
  for (const double offset : {-1, 0, 1}) {
    for (const int power : {2, 3}) {
      const auto factor = std::pow((high + offset) / (low + offset), power);
      for (const auto bytes : at_high.request_sizes) {
        const auto earlier = static_cast<std::uint64_t>(std::llround(static_cast<double>(bytes) / factor));
        if (at_low.request_sizes.contains(earlier) && std::abs((ratio(bytes, earlier) / factor) - 1) < 1e-6)
          return true;
      }
    }
  }
  return false;
}

bool shows_square(const Point& low, const Point& high) {
  for (const auto& [pool, stacks] : high.demand->pools) {
    for (const auto& [stack, demand] : stacks) {
      const auto* earlier = find_stack(low, pool, stack);
      if (earlier != nullptr && grew_by_power(*earlier, low.value, demand, high.value)) return true;
    }
  }
  return false;
}

}  // namespace

GpuDemand demand_of(const diagnose::RunProfile& profile, const diagnose::GpuAnalysis& analysis) {
  const auto size = analysis.card_bytes.value_or(0);
  GpuDemand demand{std::min(size, analysis.gpu->card.room_bytes.value_or(size)), analysis.need.value_or({})};
  for (const auto& pool : analysis.pools) {
    // Without ranks, pools are matched in the order of their peaks.
    const auto number = pool.recorded->rank.value_or(static_cast<int>(demand.pools.size()));
    demand.pools[fmt::format("{} {}", key_of(pool.recorded->pool), number)] =
        demand_of(pool.profile->recording, analysis.place);
  }
  if (analysis.pools.empty() && analysis.driver)
    demand.pools["driver"] = demand_of(profile.driver.recording, analysis.place);
  return demand;
}

Extrapolation::Extrapolation(std::span<const Point> points) : last_{points.back()} {
  const auto& before = points[points.size() - 2];
  const auto* first = points.size() > 2 ? &points[points.size() - 3] : nullptr;
  const bool is_curved = std::ranges::adjacent_find(points, shows_square) != points.end();
  const auto slope_between = [](const Point& low, const StackDemand& at_low, const Point& high,
                                const StackDemand& at_high) {
    return static_cast<double>(saturating_subtract(at_high.live_bytes, at_low.live_bytes)) / (high.value - low.value);
  };
  for (const auto& [pool, stacks] : last_.demand->pools) {
    auto& curves = pools_.emplace_back();
    for (const auto& [stack, demand] : stacks) {
      auto& curve = curves.emplace_back(Parabola{static_cast<double>(demand.live_bytes)});
      const auto* earlier = find_stack(before, pool, stack);
      if (earlier == nullptr) continue;
      const auto slope = slope_between(before, *earlier, last_, demand);
      const auto* earliest = first != nullptr ? find_stack(*first, pool, stack) : nullptr;
      // Two points do not show how much of the growth is the square's. Taking all of it errs on the safe side.
      if (is_curved && first == nullptr) curve.quadratic = slope / (last_.value + before.value);
      if (is_curved && earliest != nullptr)
        curve.quadratic =
            std::max(slope - slope_between(*first, *earliest, before, *earlier), 0.0) / (last_.value - first->value);
      curve.linear = slope + (curve.quadratic * (last_.value - before.value));
      is_flat_ = is_flat_ && slope == 0;
    }
  }
  if (!is_flat_) return;
  // No stack is in both trials, as where code is generated for each size.
  const auto growth = saturating_subtract(last_.demand->need.least_bytes - last_.demand->need.context_bytes,
                                          before.demand->need.least_bytes - before.demand->need.context_bytes);
  is_flat_ = growth == 0;
  pools_.push_back({{0, static_cast<double>(growth) * last_.demand->need.pool_share / (last_.value - before.value)}});
}

double Extrapolation::demand_at(double value) const {
  const auto distance = value - last_.value;
  double sum = 0;
  for (const auto& curves : pools_) {
    double highest = 0;
    for (const auto& [constant, linear, quadratic] : curves)
      highest = std::max(highest, constant + (distance * (linear + (distance * quadratic))));
    sum += highest;
  }
  return sum;
}

double Extrapolation::need_at(double value) const {
  const auto& need = last_.demand->need;
  const auto demand = demand_at(last_.value);
  if (need.pool_share < 1) return std::max(static_cast<double>(need.bytes), demand_at(value) / need.pool_share);
  const bool shows_loss = 8 * demand >= static_cast<double>(last_.demand->card_bytes);
  const auto need_per_demand =
      need.basis == diagnose::Need::Basis::measured ? 1
      : shows_loss ? std::clamp(static_cast<double>(saturating_subtract(need.bytes, need.context_bytes)) / demand, 1.0,
                                most_need_per_demand)
                   : usual_need_per_demand;
  return static_cast<double>(need.bytes) + (need_per_demand * (demand_at(value) - demand));
}

}  // namespace gpuinfo::job::fit
