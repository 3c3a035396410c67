#pragma once

#include "core/check.hpp"
#include "diagnostics/burn/vote.hpp"
#include "load/harness.hpp"

// Loads every unit of every SM, and checks every result. docs/burn.md has the method.
namespace gpuinfo::burn {

struct Options {
  std::vector<Unit> units{};  // if empty, every unit that the GPU has
  Seconds duration{};         // if zero, each unit is only verified once on every SM
  std::uint64_t seed = 0;
  std::uint64_t injected = 0;
  bool without_wgmma = false;
  bool spares_a_job = false;  // hold no load beside another job, and stop holding it when one starts
};

enum class Phase : std::uint8_t { verify, tensor, tensor_and_memory, other_units };
std::string_view name_of(Phase phase);

// An amount of work, and the GPU time that it took.
struct Rate {
  double amount = 0;
  Seconds time{};

  void add(double more, Seconds longer) {
    amount += more;
    time += longer;
  }
  [[nodiscard]] Reading<double> per_second() const;
};

struct UnitRecord {
  Unit unit{};
  std::string instruction{};
  bool is_available = true;
  bool saw_planted_fault = false;
  unsigned sm_count = 0;  // SMs on which the unit was verified
  std::uint64_t error_count = 0;
  Rate operations{};  // from rounds without memory traffic, once their length was tuned
};

struct SmRecord {
  unsigned sm = 0;
  std::uint64_t error_count = 0;
  Seconds tensor_time{};  // summed over the same rounds for every SM
};

// The measurements of one time span of the run.
struct Stretch {
  Seconds start{};
  Phase phase{};      // at the start of the stretch
  Rate operations{};  // of the leading tensor unit
  Rate traffic{};
  node::SensorSummary watts{};
  node::SensorSummary sm_hertz{};
  node::SensorSummary celsius{};
};

struct Power {
  Reading<double> limit_watts{};
  node::SensorSummary sustained_watts{};   // in the two tensor phases
  std::optional<Seconds> time_to_limit{};  // until the draw reached 98% of the limit
  Reading<double> highest_sm_hertz{};      // NVML's maximum SM clock
  double rated_sm_hertz = 0;
  node::SensorSummary light_load_hertz{};  // SM clock under non-tensor units, with no throttling
};

struct Timeline {
  std::vector<Stretch> series{};
  Stretch first{};
  Stretch last{};
  Stretch with_traffic{};
};

struct Findings {
  std::uint64_t error_count = 0;      // each SM counts once for each round in which it was wrong
  std::vector<WrongResult> errors{};  // only the first errors are listed
  std::uint64_t injected = 0;
  std::uint64_t injected_found = 0;
  std::uint64_t broken_rounds = 0;  // rounds in which a block did not report
  std::optional<bool> saw_planted_memory_fault{};
};

struct Result {
  Options options{};
  unsigned sm_count = 0;
  std::optional<Unit> leading_unit{};
  std::vector<UnitRecord> units{};
  std::vector<SmRecord> sms{};
  Findings findings{};
  Power power{};
  Timeline timeline{};
  std::uint64_t traffic_bytes = 0;  // size of the buffer for the memory traffic
  bool shares_gpu = false;
  Phase phase = Phase::verify;
  Seconds elapsed{};
  bool is_finished = false;

  [[nodiscard]] Reading<double> leading_flops() const;
};

// Runs in a worker. Publishes the findings so far even when it throws.
void burn(const load::TargetGpu& target, const Options& options, const load::Publish<Result>& publish);

// Runs in a worker. Plants faults in each unit, and returns one check for each kind of planted fault.
std::vector<Check> run_self_test(const load::TargetGpu& target, const Options& options);

std::vector<Check> judge(const Result& result, const node::Identity& gpu);

// Compares the tensor rate with that of the node's other GPUs of the same model. Empty if no rate can be compared.
std::optional<Check> check_against_siblings(const Result& own, const std::vector<const Result*>& identical,
                                            double allowed_gap);

}  // namespace gpuinfo::burn
