#include "diagnostics/doctor/doctor.hpp"
#include "support/catch.hpp"

namespace gpuinfo::doctor {

TEST_CASE("a device file that cannot be opened is explained by its errno", "[host]") {
  const auto advice = [](int error_number) {
    const Facts facts{.module_version = std::string{"580.1"},
                      .device_files = {{"/dev/nvidiactl", error_number}},
                      .cuda_library = Library{},
                      .in_container = true};
    const auto broken =
        diagnose(facts, {.problem = Problem{ErrorKind::no_driver, "NVML: unknown error."}}).error.value_or(Problem{});
    return broken.what + ' ' + broken.remedy;
  };
  CHECK_THAT(advice(EPERM), has("Operation not permitted. A device cgroup denies access."));
  CHECK_THAT(advice(EPERM), has("daemon-reload: recreate the container."));
  CHECK_THAT(advice(EACCES), has("group"));
}

}  // namespace gpuinfo::doctor
