#include "diagnostics/burn/burn.hpp"

#include <algorithm>
#include <set>

#include "diagnostics/burn/planting.hpp"
#include "diagnostics/burn/schedule.hpp"

namespace gpuinfo::burn {
namespace {

// A round stays far below a display's watchdog limit, yet gives the host time to judge the previous round.
constexpr Seconds round_length{0.02};
constexpr std::uint32_t verifying_steps = 128;
constexpr int most_rounds_to_reach_all_sms = 32;
constexpr std::uint64_t most_traffic_bytes = 4 * GiB;
constexpr std::size_t most_listed_errors = 1024;

constexpr Seconds sample_interval{0.1};
constexpr double most_stretches = 240;
constexpr Seconds power_ramp{2};  // the GPU takes about a second to reach its power limit

class Burn {
 public:
  Burn(const load::TargetGpu& target, Result& result, const load::Publish<Result>& publish)
      : target_{target},
        result_{result},
        publish_{publish},
        burner_{target.properties, !result.options.without_wgmma} {}

  void run() {
    auto& options = result_.options;
    const auto budget = target_.memory_budget();
    result_.shares_gpu = budget.beside_job();
    if (options.spares_a_job && budget.beside_job()) options.duration = {};
    for (const auto& kind : unit_kinds()) {
      const bool is_named = std::ranges::count(options.units, kind.unit) > 0;
      const bool is_there = target_.properties.compute_capability >= kind.since;
      // Volta has tensor cores, but lacks the instruction that the kernels use. The report must not hide that.
      const bool is_on_card =
          is_there || (kind.unit == Unit::tensor_fp16 && target_.properties.compute_capability.major == 7);
      if (is_named || (is_on_card && options.units.empty()))
        result_.units.push_back({kind.unit, std::string{burner_.instruction_of(kind.unit)}, is_there});
    }
    for (auto& record : result_.units) {
      if (record.is_available) verify(record);
      if (record.is_available) units_.push_back(record.unit);
    }
    if (units_.empty() || known_sms().empty()) return;
    inject();
    if (options.duration <= Seconds{}) return;

    result_.leading_unit = leading_unit_of(units_);
    if (result_.leading_unit)
      result_.traffic_bytes = burner_.reserve_for_traffic(std::min(most_traffic_bytes, load::polite_bytes(budget) / 2),
                                                          static_cast<std::uint32_t>(next_key()));
    read_limits();
    hold_load();
    if (verified_traffic_bytes_ >= result_.traffic_bytes && result_.traffic_bytes > 0) prove_traffic();
  }

 private:
  std::uint64_t next_key() { return kernels::scramble(rounds_++, kernels::scramble(0, result_.options.seed)); }

  [[nodiscard]] std::vector<unsigned> known_sms() const {
    std::vector<unsigned> sms(result_.sms.size());
    std::ranges::transform(result_.sms, sms.begin(), &SmRecord::sm);
    return sms;
  }

  SmRecord& record_of(unsigned sm) {
    const auto place = std::ranges::lower_bound(result_.sms, sm, {}, &SmRecord::sm);
    return place != result_.sms.end() && place->sm == sm ? *place : *result_.sms.insert(place, {sm});
  }

  UnitRecord& record_of(Unit unit) { return *std::ranges::find(result_.units, unit, &UnitRecord::unit); }

  // Runs the unit on every SM. A clean result is trusted only if the unit also reports a planted flip of its lowest
  // bit.
  void verify(UnitRecord& record) {
    for (int rounds = 0; rounds < most_rounds_to_reach_all_sms && record.sm_count < result_.sm_count; ++rounds) {
      const auto round = burner_.run({record.unit, next_key(), verifying_steps});
      record.is_available = round.has_instruction;
      if (!record.is_available) return;
      note(round);
    }
    const std::vector<unsigned> reached{reached_[record.unit].begin(), reached_[record.unit].end()};
    if (reached.empty()) return;
    record.saw_planted_fault = note_unless_planted(
        run_planted(burner_, round_with_fault(record.unit, next_key(), bits_of(record.unit).lowest, reached)));
  }

  void prove_traffic() {
    const auto round = round_with_memory_fault(result_.leading_unit.value_or(Unit{}), next_key(), 0, known_sms());
    result_.findings.saw_planted_memory_fault = note_unless_planted(run_planted(burner_, round));
  }

  // Records the round without its planted fault, and returns whether that fault was detected.
  bool note_unless_planted(RoundResult round) {
    const bool was_seen = std::erase_if(round.wrong, [](const WrongResult& wrong) { return wrong.is_injected; }) > 0;
    note(round);
    return was_seen;
  }

  void inject() {
    auto& findings = result_.findings;
    for (; findings.injected < result_.options.injected; ++findings.injected) {
      const auto unit =
          units_[(kernels::scramble(0, result_.options.seed) % units_.size() + findings.injected) % units_.size()];
      const auto key = next_key();
      const auto [lowest, highest] = bits_of(unit);
      const auto bit =
          findings.injected < units_.size() ? lowest : lowest + static_cast<unsigned>(key % (highest - lowest + 1));
      const auto round = run_planted(burner_, round_with_fault(unit, key, bit, known_sms()));
      findings.injected_found += saw_planted_fault(round) ? 1 : 0;
      note(round);
    }
  }

  void note(const RoundResult& round) {
    auto& findings = result_.findings;
    auto& unit = record_of(round.round.unit);
    auto& reached = reached_[unit.unit];
    for (const auto& [sm, time] : round.time_by_sm) reached.insert(record_of(sm).sm);
    unit.sm_count = static_cast<unsigned>(reached.size());
    findings.broken_rounds += round.is_whole && round.has_instruction ? 0 : 1;
    for (const auto& wrong : round.wrong) {
      ++findings.error_count;
      ++record_of(wrong.sm).error_count;
      unit.error_count += wrong.witness == Witness::memory ? 0 : 1;
      if (findings.errors.size() < most_listed_errors) findings.errors.push_back(wrong);
    }
  }

  void read_limits() {
    auto& power = result_.power;
    power.limit_watts =
        target_.nvml().and_then([](const node::NvmlDevice& device) { return device.power_and_cooling().limit_watts; });
    power.highest_sm_hertz = target_.nvml().and_then(
        [](const node::NvmlDevice& device) { return device.max_clock_hertz(nvml::Clock::multiprocessor); });
    power.rated_sm_hertz = target_.properties.processors.clock_hertz;
  }

  void hold_load() {
    const auto duration = result_.options.duration;
    const Schedule schedule{units_, result_.traffic_bytes > 0, duration};
    std::map<std::pair<Unit, bool>, std::uint32_t> steps;
    std::deque<Phase> phases;
    const auto goes_on = [&](Seconds now) {
      return now < duration && !(result_.options.spares_a_job && result_.shares_gpu);
    };
    for (const Stopwatch clock; goes_on(clock.elapsed()) || burner_.in_flight() > 0;) {
      if (const auto now = clock.elapsed(); goes_on(now) && burner_.in_flight() < Burner::most_in_flight) {
        const auto& [phase, unit, end] = schedule.turn_at(now);
        const bool with_traffic = phase == Phase::tensor_and_memory;
        burner_.start(
            {unit, next_key(), steps.try_emplace({unit, with_traffic}, verifying_steps).first->second, with_traffic});
        phases.push_back(phase);
        continue;
      }
      const auto round = burner_.finish_oldest();
      steps[{round.round.unit, round.round.with_traffic}] = steps_for(round_length, round);
      result_.phase = phases.front();
      result_.elapsed = clock.elapsed();
      phases.pop_front();
      note(round);
      note_speed(round);
      if (result_.elapsed >= next_sample_) sample(round.round.unit);
    }
  }

  // The stretches of the timeline that a measurement taken now counts towards.
  std::vector<Stretch*> stretches_now() {
    auto& [series, first, last, with_traffic] = result_.timeline;
    const auto now = result_.elapsed;
    const auto duration = result_.options.duration;
    if (series.empty() || now >= series.back().start + std::max(2 * sample_interval, duration / most_stretches))
      series.push_back({series.empty() ? Seconds{} : now, result_.phase});
    std::vector stretches{&series.back()};
    if (result_.phase == Phase::tensor_and_memory) stretches.push_back(&with_traffic);
    if (result_.phase != Phase::tensor) return stretches;
    // Until power regulation settles, the GPU runs faster than it can sustain, so `first` leaves out the start.
    const auto settled = std::min(Seconds{1.5}, duration / 10);
    if (now >= settled && now < settled + Seconds{3} && now < duration / 2) stretches.push_back(&first);
    if (now >= duration - Seconds{3} && now >= duration / 2) stretches.push_back(&last);
    return stretches;
  }

  void note_speed(const RoundResult& round) {
    verified_traffic_bytes_ += round.verified_bytes;
    if (round.time < round_length / 4) return;  // the step count is still being tuned
    if (!round.round.with_traffic) record_of(round.round.unit).operations.add(round.operations, round.time);
    for (auto* stretch : stretches_now()) {
      if (result_.phase != Phase::other_units) stretch->operations.add(round.operations, round.time);
      if (round.round.with_traffic) stretch->traffic.add(static_cast<double>(round.traffic_bytes), round.time);
    }
    if (result_.phase != Phase::tensor || round.time_by_sm.size() < result_.sm_count) return;
    for (const auto& [sm, time] : round.time_by_sm) record_of(sm).tensor_time += time;
  }

  // Sampled here rather than by the harness's sampler, because each reading must belong to a known phase.
  void sample(Unit unit) {
    next_sample_ = result_.elapsed + sample_interval;
    if (const auto& device = target_.nvml()) note_sample(device->sample(), unit);
    if (++samples_ % 10 == 0) result_.shares_gpu = result_.shares_gpu || target_.job_arrived().is(true);
    publish_(result_);
  }

  void note_sample(const node::Sample& now, Unit unit) {
    for (auto* stretch : stretches_now()) {
      stretch->watts.merge(node::SensorSummary{now.power_watts});
      stretch->sm_hertz.merge(node::SensorSummary{now.sm_hertz});
      stretch->celsius.merge(node::SensorSummary{now.celsius});
    }
    auto& power = result_.power;
    if (result_.phase != Phase::other_units && result_.elapsed >= std::min(power_ramp, result_.options.duration / 2))
      power.sustained_watts.merge(node::SensorSummary{now.power_watts});
    if (!power.time_to_limit && power.limit_watts && now.power_watts && *now.power_watts >= 0.98 * *power.limit_watts)
      power.time_to_limit = result_.elapsed;
    if (!is_tensor(unit) && now.slowdowns && node::SlowdownCounts::of(now.slowdowns).names()->empty())
      power.light_load_hertz.merge(node::SensorSummary{now.sm_hertz});
  }

  const load::TargetGpu& target_;
  Result& result_;
  const load::Publish<Result>& publish_;
  Burner burner_;
  std::vector<Unit> units_;  // the units that this GPU and this build can run
  std::map<Unit, std::set<unsigned>> reached_;
  std::uint64_t rounds_ = 0;
  std::uint64_t samples_ = 0;
  std::uint64_t verified_traffic_bytes_ = 0;
  Seconds next_sample_{};
};

}  // namespace

std::string_view name_of(Phase phase) {
  return std::array{"verify", "tensor", "tensor+memory", "other units"}.at(static_cast<std::size_t>(phase));
}

Reading<double> Rate::per_second() const {
  if (time <= Seconds{}) return Unknown{"the load did not run for long enough"};
  return amount / time.count();
}

Reading<double> Result::leading_flops() const {
  const auto record = std::ranges::find_if(units, [&](const UnitRecord& each) { return each.unit == leading_unit; });
  return record != units.end() ? record->operations.per_second() : Unknown{"the tensor cores were not loaded"};
}

void burn(const load::TargetGpu& target, const Options& options, const load::Publish<Result>& publish) {
  Result result{options, static_cast<unsigned>(target.properties.processors.count)};
  publish(result);
  try {
    Burn{target, result, publish}.run();
  } catch (const std::exception&) {
    publish(result);
    throw;
  }
  result.is_finished = true;
  publish(result);
}

}  // namespace gpuinfo::burn
