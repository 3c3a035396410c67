#pragma once

#include "machine.hpp"
#include "support/catch.hpp"
#include "support/program.hpp"

namespace testing {

inline constexpr std::uint64_t MiB = 1U << 20U;
inline constexpr std::uint64_t GiB = 1024 * MiB;

// The real binary on a simulated machine.
class Simulated {
 public:
  // A shipped scenario's name, or a scenario's JSON.
  explicit Simulated(const std::string& scenario)
      : machine_{scenario.starts_with('{') ? scenario : standin::read_scenario(scenario)} {}

  [[nodiscard]] Variables variables(Variables more = {}) const {
    more.merge(machine_.variables());
    return more;
  }
  [[nodiscard]] Outcome table(const std::string& arguments, const Variables& more = {}) const {
    return run_gpuinfo(arguments, variables(more));
  }
  [[nodiscard]] Outcome json(const std::string& arguments, const Variables& more = {}) const {
    return table("--json " + arguments, more);
  }
  [[nodiscard]] Outcome shell(const std::string& line) const {
    return Process{line, variables({{"PATH", "/usr/bin:/bin"}})}.finish();
  }
  [[nodiscard]] Process start(const std::string& arguments) const {
    return {"exec \"$GPUINFO\" " + arguments, variables()};
  }
  [[nodiscard]] std::filesystem::path folder() const { return machine_.folder(); }

 private:
  standin::Machine machine_;
};

// A scenario of one GPU with these keys, and these others at its top.
inline std::string one_gpu(const std::string& card, const std::string& top = "") {
  return R"({"gpus": [{)" + card + "}]" + (top.empty() ? "" : ", " + top) + "}";
}

inline std::string with_fault(const std::string& fault, const std::string& card = "") {
  return one_gpu(card, R"("faults": [{)" + fault + "}]");
}

inline constexpr const char* saxpy_arguments =
    "kernel examples/saxpy.cu --name saxpy --signature 'const float* x, float* y, float a, int n' "
    "--arg x=1000:iota --arg y=1000:ones --arg a=2 --arg n=1000 --grid 4 --block 256 --guard 4KiB";

}  // namespace testing
