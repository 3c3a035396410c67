#include "job/diagnose/crash.hpp"

#include "support/catch.hpp"

namespace gpuinfo::job::diagnose {
namespace {

// The frames are the innermost first, and are named as in programs that nvcc 13 has built.
std::string site_of_launch_through(std::vector<model::Frame> frames) {
  model::Recording recording{.source = model::Source::driver, .frames = std::move(frames)};
  auto& stack = recording.stacks.emplace_back();
  for (auto& frame : recording.frames) {
    frame.module = "/home/ann/solver";
    stack.push_back(static_cast<std::uint32_t>(stack.size()));
  }
  recording.devices[0].crash = {.error = 700, .suspects = {{.kernel = "fill", .stack = 1}}};
  const Profile profile{recording};
  const auto diagnosis = diagnose_crash({.gpus = {{}}}, profile, 0).value_or(CrashDiagnosis{});
  return profile.sites.name(diagnosis.launches.at(0).site);
}

}  // namespace

TEST_CASE("a launch's line is its caller's, and not that of nvcc's stub", "[crash]") {
  CHECK(site_of_launch_through(
            {{"/usr/local/cuda/include/crt/device_functions.h", 2963, "__cudaLaunchKernel_helper"},
             {"/tmp/tmpxft_000069b5_00000000-6_s.cudafe1.stub.c", 1, "__device_stub__Z4fillIfEvPT_"},
             {"/tmp/tmpxft_000069b5_00000000-6_s.cudafe1.stub.c", 1, "void __wrapper__device_stub_fill<float>"},
             {"/home/ann/s.cu", 1, "void fill<float>"},
             {"/home/ann/s.cu", 9, "step"},
             {"/home/ann/s.cu", 20, "main"}}) == "/home/ann/s.cu:9 (step)");
  CHECK(site_of_launch_through(
            {{"solver", 0, "cudaLaunchKernel"}, {"solver", 0, "__device_stub__Z4fillPf"}, {"solver", 0, "main"}}) ==
        "main (solver)");
}

}  // namespace gpuinfo::job::diagnose
