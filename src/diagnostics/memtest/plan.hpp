#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/units.hpp"
#include "kernels/sweep.hpp"

// The memory test's plan, as data. A pass is a list of rounds, and a round is a list of steps, most of them sweeps over
// the tested memory. What a word should hold is a function of its index and a Pattern alone, so no copy of the data is
// kept, and the same plan runs on a GPU and on the unit tests' model of faulty memory. A round writes a pattern and
// then verifies it, often inverting all or half of the words as it goes. Only the order of the steps is guaranteed:
// within a step the GPU takes the words in any order, so no test may rely on the order of two accesses in one step.
// Sound memory would fail if a step's Pattern differed from what the previous step left behind, or if a round relied on
// an earlier round's data, since --tests and --duration leave rounds out. Faulty memory would pass if a round overwrote
// data without verifying it, or if L2 served the reads, which is why TestedMemory evicts L2 before each sweep.
namespace gpuinfo::memtest {

enum class Level : std::uint8_t { quick, standard, thorough };
std::string_view name_of(Level level);

enum class Part : std::uint8_t { all, lower_half, upper_half };
enum class Mover : std::uint8_t { kernel, copy_engine };

struct SweepStep {
  kernels::Sweep sweep;
  Part part = Part::all;
};

// Copies one half of the memory over the other.
struct MoveStep {
  Part from = Part::lower_half;
  Mover mover = Mover::kernel;
};

struct HoldStep {
  Seconds duration{};
};

enum class OnChip : std::uint8_t { shared_memory, registers, l2 };

// key_of() is for JSON keys, in which the released schema allows no digit, so L2 is "cache". name_of() is
// for sentences.
std::string_view key_of(OnChip memory);
std::string_view name_of(OnChip memory);

struct OnChipStep {
  OnChip memory = OnChip::shared_memory;
  std::uint64_t key = 0;
};

using Step = std::variant<SweepStep, MoveStep, HoldStep, OnChipStep>;

// The step's memory traffic, in sweeps. One sweep reads or writes all the tested memory once.
double sweeps_in(const Step& step);

// A round depends on nothing that ran before it, and verifies all that it writes.
struct Round {
  std::string_view test;
  std::vector<Step> steps;
};

struct TestKind {
  std::string_view name;
  std::string_view finds;
  int quick_rounds;
  int standard_rounds;
  std::vector<Step> (*steps)(std::uint64_t key, int round, Level level, std::uint64_t word_count);
};

std::span<const TestKind> test_kinds();

struct PlanRequest {
  Level level = Level::quick;
  std::vector<std::string> tests{};  // if empty, the level's tests
  std::uint64_t seed = 0;
};

// The rounds of one pass. The tests take turns, so that a run that is cut short has still run some of each test.
std::vector<Round> plan_pass(const PlanRequest& request, std::uint64_t pass, std::uint64_t word_count);

}  // namespace gpuinfo::memtest
