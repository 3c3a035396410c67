#include <algorithm>

#include <fmt/format.h>

#include "core/checks/others.hpp"
#include "core/text.hpp"
#include "diagnostics/burn/burn.hpp"
#include "diagnostics/burn/planting.hpp"
#include "diagnostics/burn/schedule.hpp"

namespace gpuinfo::burn {
namespace {

class Trials {
 public:
  explicit Trials(CheckId id) : id_{id} {}

  // A trial succeeds if exactly `wrong_count` SMs are reported, each of them for the planted fault.
  void add(const RoundResult& result, std::size_t wrong_count, std::string what) {
    ++count_;
    if (result.wrong.size() != wrong_count || !std::ranges::all_of(result.wrong, &WrongResult::is_injected))
      missed_.push_back(std::move(what));
  }

  void conclude(std::string_view passed, std::vector<Check>& checks) {
    if (count_ == 0) return;
    if (missed_.empty()) {
      checks.push_back({id_, CheckStatus::pass, fmt::format("{}: {}.", format_count(count_, "planted fault"), passed)});
      return;
    }
    const auto missed_count = missed_.size();
    missed_.resize(std::min<std::size_t>(missed_count, 6));
    checks.push_back(
        {id_, CheckStatus::fail,
         fmt::format("{} of {} were not reported exactly, including {}.", missed_count,
                     format_count(count_, "planted fault"), join(missed_, ", ")),
         "Run gpuinfo burn. If the burn fails, the GPU has real faults. If it passes, do not trust that pass."});
  }

 private:
  CheckId id_;
  std::uint64_t count_ = 0;
  std::vector<std::string> missed_;
};

}  // namespace

std::vector<Check> run_self_test(const load::TargetGpu& target, const Options& options) {
  Burner burner{target.properties, !options.without_wgmma};
  auto key = options.seed;
  const auto next_key = [&key] { return kernels::scramble(1, key++); };
  Trials bits{checks::selftest_units};
  Trials everywhere{checks::selftest_every_sm};
  Trials memory{checks::selftest_traffic};
  std::vector<Unit> units;
  std::vector<unsigned> sms;
  for (const auto& [unit, name, does, since] : unit_kinds()) {
    if (target.properties.compute_capability < since ||
        (!options.units.empty() && std::ranges::count(options.units, unit) == 0))
      continue;
    const auto clean = burner.run({unit, next_key()});
    if (clean.time_by_sm.empty()) continue;
    units.push_back(unit);
    sms.clear();
    for (const auto& [sm, time] : clean.time_by_sm) sms.push_back(sm);
    for (auto [bit, highest] = bits_of(unit); bit <= highest; ++bit)
      bits.add(run_planted(burner, round_with_fault(unit, next_key(), bit, sms)), 1,
               fmt::format("bit {} of {}", bit, name));

    auto on_every_sm = round_with_fault(unit, next_key(), bits_of(unit).lowest, {kernels::every_sm});
    everywhere.add(run_planted(burner, on_every_sm), static_cast<std::size_t>(target.properties.processors.count),
                   std::string{name});
  }

  // The buffer has one tile for each warp, so the first round fills all of it and later rounds have data to verify.
  const auto one_tile_each = kernels::Traffic::tile_bytes * static_cast<unsigned>(target.properties.processors.count) *
                             kernels::traffic_threads / 32;
  if (const auto leading = leading_unit_of(units); leading && burner.reserve_for_traffic(one_tile_each, 1) > 0) {
    burner.run({*leading, next_key(), 1, true});
    for (const unsigned bit : {0U, 31U})
      memory.add(run_planted(burner, round_with_memory_fault(*leading, next_key(), bit, sms)), 1,
                 fmt::format("bit {}", bit));
  }

  std::vector<Check> checks;
  bits.conclude(fmt::format("a flip of every bit of {} was traced to the right SM", format_count(units.size(), "unit")),
                checks);
  everywhere.conclude("the host caught each one, although all SMs agreed on the wrong result", checks);
  memory.conclude("each wrong word of memory was reported by the SM that read it", checks);
  if (checks.empty())
    checks.push_back(
        {checks::selftest_units, CheckStatus::incomplete, "None of the selected units could be run on this GPU."});
  return checks;
}

}  // namespace gpuinfo::burn
