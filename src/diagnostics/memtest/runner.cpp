#include "diagnostics/memtest/runner.hpp"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "process/signals.hpp"

namespace gpuinfo::memtest {
namespace {

// Examining a bad word takes milliseconds, so only the first errors are examined.
constexpr unsigned examined_per_step = 16;
constexpr unsigned examined_per_run = 128;

constexpr Seconds long_hold{1};

struct Workload {
  double sweeps = 0;
  Seconds holding{};

  void add(const Step& step, double sign = 1) {
    sweeps += sign * sweeps_in(step);
    if (const auto* hold = std::get_if<HoldStep>(&step)) holding += sign * hold->duration;
  }
};

Workload workload_of(std::span<const Round> rounds) {
  Workload workload;
  for (const auto& round : rounds) {
    for (const auto& step : round.steps) workload.add(step);
  }
  return workload;
}

// Times the steps. If the process was suspended during a lap, lap() returns nothing, and the total grows by at most the
// expected time.
class LapClock {
 public:
  std::optional<Seconds> lap(Seconds expected = {}) {
    const auto time = std::exchange(since_lap_, {}).elapsed();
    const auto now = process::resumptions();
    const bool suspended = std::exchange(resumptions_, now) != now;
    total_ += suspended ? std::min(time, expected) : time;
    return suspended ? std::nullopt : std::optional{time};
  }
  [[nodiscard]] Seconds total() const { return total_; }

 private:
  Stopwatch since_lap_;
  unsigned resumptions_ = process::resumptions();
  Seconds total_{};
};

class Runner {
 public:
  Runner(TestedMemory& memory, const RunRequest& request, Outcome& outcome, const std::function<void()>& on_progress)
      : memory_{memory},
        request_{request},
        outcome_{outcome},
        on_progress_{on_progress},
        passes_{request.passes.value_or(request.duration ? std::numeric_limits<std::uint64_t>::max() : 1)} {}

  void run() {
    for (auto& pass = outcome_.progress.passes_done; pass < passes_; ++pass) {
      const auto rounds = plan_pass(request_.plan, pass, memory_.word_count());
      if (pass == 0) prove_verifying_kernels(rounds);
      whole_pass_ = left_in_pass_ = workload_of(rounds);
      const auto done_before = rounds_done_;
      for (const auto& round : rounds) {
        run_round(round);
        if (outcome_.ending != Ending::not_yet) return;
      }
      if (rounds_done_ == done_before && request_.duration) {  // no test's holds fit in the time that is left
        outcome_.ending = Ending::time_up;
        return;
      }
    }
    outcome_.ending = Ending::plan_done;
  }

 private:
  // The first round always runs to its end, so that even the shortest duration verifies something.
  [[nodiscard]] bool out_of_time(Seconds still_needed = {}) const {
    return request_.duration && rounds_done_ > 0 && clock_.total() + still_needed >= *request_.duration;
  }

  void run_round(const Round& round) {
    outcome_.progress.test = round.test;
    if (out_of_time(workload_of({&round, 1}).holding)) {
      // Too little time is left for this round's holds. Other tests can still use that time, unless this is the only
      // test.
      if (out_of_time() || request_.plan.tests.size() == 1) outcome_.ending = Ending::time_up;
      return;
    }
    on_progress_();
    for (const auto& step : round.steps) {
      clock_.lap();
      std::visit([&](const auto& each) { run_step(each); }, step);
      Workload work;
      work.add(step);
      record().sweeps += work.sweeps;
      if (const auto time = clock_.lap(time_for(work)); time && work.sweeps > 0) {
        record().timed_sweeps += work.sweeps;
        record().sweeping += *time;
      }
      const auto* hold = std::get_if<HoldStep>(&step);
      after_long_hold_ = hold != nullptr && hold->duration >= long_hold;

      note_progress(step);
      on_progress_();
      if (request_.stop_on_error && record().error_count > 0) outcome_.ending = Ending::error_found;
      if (outcome_.ending == Ending::not_yet && out_of_time() && !injection_pending())
        outcome_.ending = Ending::time_up;
      if (outcome_.ending != Ending::not_yet) return;
    }
    ++rounds_done_;
  }

  [[nodiscard]] Seconds time_for(const Workload& work) const {
    return (work.sweeps * outcome_.time_per_sweep().value_or(Seconds{0.01})) + work.holding;
  }

  TestRecord& record() {
    const auto known = std::ranges::find(outcome_.tests, outcome_.progress.test, &TestRecord::name);
    return known != outcome_.tests.end() ? *known : outcome_.tests.emplace_back(TestRecord{outcome_.progress.test});
  }

  [[nodiscard]] WordRange range_of(Part part) const {
    const auto words = memory_.word_count();
    return part == Part::all ? WordRange{0, words} : WordRange{part == Part::lower_half ? 0 : words / 2, words / 2};
  }

  void run_step(const HoldStep& step) { memory_.hold(step.duration); }

  void run_step(const MoveStep& step) {
    const auto from = range_of(step.from);
    memory_.move(from, from.first == 0 ? from.count : 0, step.mover);
  }

  void run_step(const OnChipStep& step) {
    auto found = memory_.test_on_chip(step);
    record().error_count += found.bad_words;
    if (outcome_.on_chip.contains(step.memory)) {
      const auto& earlier = outcome_.on_chip.at(step.memory);
      found.sms_tested = std::max(found.sms_tested, earlier.sms_tested);
      found.all_verified = found.all_verified && earlier.all_verified;
      found.bad_words += earlier.bad_words;
      if (!earlier.errors.empty()) found.errors = earlier.errors;
    }
    outcome_.on_chip[step.memory] = std::move(found);
  }

  void run_step(const SweepStep& step) {
    const auto range = range_of(step.part);
    if (!kernels::verifies(step.sweep.action)) {
      memory_.sweep(step.sweep, range, 0);
      return;
    }

    const auto planted = injection_pending() ? inject(range) : std::vector<Flip>{};
    const auto kept = outcome_.errors.size() < examined_per_run ? examined_per_step : 0;
    const auto findings = memory_.sweep(step.sweep, range, kept);

    auto& verification = outcome_.verification;
    verification.planned_words += range.count;
    verification.verified_words += findings.verified_words;
    verification.counts_agree = verification.counts_agree && findings.verified_words == range.count;
    if (findings.bad_words > 0) note_errors(step.sweep, findings, kept, planted);
    // A plain verify leaves the injected flips in place, and a later sweep must not count them again.
    for (const auto& flip : planted) repair(step.sweep, flip.word);
  }

  // A kernel that reports no errors is trusted only after it has found a planted flip, the canary. Each verifying
  // action has its own kernel, and each kernel has a separate code path for hashed data, so every combination that the
  // plan uses gets a canary.
  void prove_verifying_kernels(const std::vector<Round>& rounds) {
    std::set<std::pair<kernels::Action, bool>> proven;
    for (const auto& round : rounds) {
      for (const auto& step : round.steps) {
        const auto* sweep = std::get_if<SweepStep>(&step);
        if (sweep == nullptr || !kernels::verifies(sweep->sweep.action)) continue;
        if (proven.emplace(sweep->sweep.action, kernels::is_hashed(sweep->sweep.pattern.data)).second)
          look_for_canary(sweep->sweep);
      }
    }
  }

  void look_for_canary(const kernels::Sweep& sweep) {
    const WordRange tile{0, std::min(kernels::tile_words, memory_.word_count())};
    const auto canary = choose_flips(1, ~request_.plan.seed, tile.count).front();
    memory_.sweep({kernels::Action::write, sweep.pattern}, tile, 0);
    memory_.flip(canary);
    const auto findings = memory_.sweep(sweep, tile, 0);

    auto& seen = outcome_.verification.canary_seen;
    seen = seen.value_or(true) && findings.bad_words > 0 &&
           std::ranges::any_of(findings.mismatches, [&](const kernels::Mismatch& each) {
             return each.word == canary.word && ((each.expected ^ each.actual) & canary.mask) != 0;
           });
  }

  [[nodiscard]] bool injection_pending() const { return request_.injected > 0 && outcome_.verification.injected == 0; }

  std::vector<Flip> inject(WordRange range) {
    auto flips = choose_flips(request_.injected, request_.plan.seed, range.count);
    for (auto& flip : flips) {
      flip.word += range.first;
      memory_.flip(flip);
    }
    outcome_.verification.injected = flips.size();
    return flips;
  }

  void repair(const kernels::Sweep& sweep, std::uint64_t word) {
    if (kernels::inverts(sweep.action, sweep, word)) return;
    const auto pair = kernels::pair_at(sweep.pattern, round_down(word, 2));
    memory_.write(word, word % 2 == 0 ? pair.first : pair.second);
  }

  void note_errors(const kernels::Sweep& sweep, const Findings& findings, unsigned kept,
                   const std::vector<Flip>& planted) {
    outcome_.error_count += findings.bad_words;
    record().error_count += findings.bad_words;
    std::ranges::transform(outcome_.by_bit, findings.by_bit, outcome_.by_bit.begin(), std::plus{});
    std::ranges::transform(outcome_.by_region, findings.by_region, outcome_.by_region.begin(), std::plus{});

    // List the errors before examining them, because examining may throw on a dying GPU.
    const auto room = std::min(kernels::max_mismatches - outcome_.errors.size(), findings.mismatches.size());
    for (const auto& mismatch : std::span{findings.mismatches}.first(room))
      outcome_.errors.push_back({mismatch, outcome_.progress.test});
    const auto fresh = std::span{outcome_.errors}.last(room);
    if (kept > 0) examine(memory_, sweep, after_long_hold_, fresh.first(std::min<std::size_t>(kept, room)));

    for (auto& error : fresh) {
      if (!std::ranges::binary_search(planted,
                                      Flip{error.mismatch.word, error.mismatch.expected ^ error.mismatch.actual}))
        continue;
      error.kind = FaultKind::injected;
      ++outcome_.verification.injected_found;
    }
    std::ranges::sort(fresh, {}, [](const WordError& error) { return error.mismatch.word; });
  }

  void note_progress(const Step& done) {
    left_in_pass_.add(done, -1);
    auto& progress = outcome_.progress;
    progress.elapsed = clock_.total();
    const auto later_passes = static_cast<double>(passes_ - progress.passes_done - 1);
    auto left = time_for(left_in_pass_) + (later_passes * time_for(whole_pass_));
    if (request_.duration) left = std::min(left, *request_.duration - progress.elapsed);
    progress.left = left = std::max(left, Seconds{});
    progress.done_ratio = progress.elapsed / (progress.elapsed + left);
  }

  TestedMemory& memory_;
  const RunRequest& request_;
  Outcome& outcome_;
  const std::function<void()>& on_progress_;
  std::uint64_t passes_;
  LapClock clock_;
  Workload whole_pass_;
  Workload left_in_pass_;
  std::uint64_t rounds_done_ = 0;

  bool after_long_hold_ = false;
};

}  // namespace

double Outcome::sweeps() const {
  double sum = 0;
  for (const auto& test : tests) sum += test.sweeps;
  return sum;
}

std::optional<Seconds> Outcome::time_per_sweep() const {
  TestRecord all;
  for (const auto& test : tests) {
    all.timed_sweeps += test.timed_sweeps;
    all.sweeping += test.sweeping;
  }
  return all.timed_sweeps > 0 ? std::optional{all.sweeping / all.timed_sweeps} : std::nullopt;
}

std::vector<Flip> choose_flips(std::uint64_t count, std::uint64_t seed, std::uint64_t word_count) {
  std::set<std::uint64_t> words;
  for (std::uint64_t draw = 0; words.size() < std::min(count, word_count); ++draw)
    words.insert(kernels::scramble(draw, seed) % word_count);
  std::vector<Flip> flips;
  flips.reserve(words.size());
  for (const auto word : words) flips.push_back({word, std::uint64_t{1} << (kernels::scramble(word, ~seed) % 64)});
  return flips;
}

void run_plan(TestedMemory& memory, const RunRequest& request, Outcome& outcome,
              const std::function<void()>& on_progress) {
  Runner{memory, request, outcome, on_progress}.run();
  if (outcome.ending == Ending::error_found) return;
  std::ranges::copy_if(request.plan.tests, std::back_inserter(outcome.never_run), [&](const std::string& name) {
    return std::ranges::count(outcome.tests, name, &TestRecord::name) == 0;
  });
}

}  // namespace gpuinfo::memtest
