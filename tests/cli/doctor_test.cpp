#include "cli/simulated.hpp"

namespace testing {
namespace {

// The last of the doctor's layers is the broken one.
void expect_broken(const Outcome& run, const std::string& layer, const std::string& words) {
  INFO(run.out);
  CHECK(run.exit_code == 3);
  CHECK(run.status("doctor." + layer) == "incomplete");
  CHECK(run.status("doctor.cuda") == (layer == "cuda" ? "incomplete" : "absent"));
  CHECK_THAT(run.check("doctor." + layer).dump(), has(words));
}

std::string cuda_fails(int code, const std::string& more = "") {
  return R"({"faults": [{"call": "cuInit", "result": )" + std::to_string(code) + "}]" +
         (more.empty() ? "" : ", " + more) + "}";
}

// Gives a simulated library the file name that a real one of that version has.
void install_as(const Simulated& node, const std::string& soname, const std::string& file) {
  const auto link = node.folder() / "lib" / soname;
  const auto copy = node.folder() / file;
  create_directories(copy.parent_path());
  copy_file(link, copy);
  remove(link);
  create_symlink(copy, link);
}

}  // namespace

TEST_CASE("doctor passes a working stack, however odd it looks from here", "[doctor]") {
  for (const auto* scenario : {"healthy", "wsl", "jetson", "mig", "container", "no-nvml",
                               R"({"host_lacks": ["/proc/driver", "/sys", "/dev"]})"}) {
    const auto run = Simulated{scenario}.json("doctor");
    INFO(scenario << run.out);
    CHECK(run.json().at("status") == "pass");
    CHECK(run.status("doctor.launch") == "pass");
  }
}

TEST_CASE("doctor names the first broken layer", "[doctor]") {
  const auto doctor = [](const std::string& scenario, const Variables& variables = {}) {
    return Simulated{scenario}.json("doctor", variables);
  };
  const auto bound_to = [](const std::string& driver) {
    return R"({"cuda": "absent", "nvml": "absent", "host_links": {"/sys/bus/pci/devices/0000:18:00.0/driver": "../)" +
           driver + R"("}})";
  };
  expect_broken(doctor("no-gpu"), "pci", "has no NVIDIA GPU");
  expect_broken(doctor(bound_to("nouveau")), "pci", "Blacklist nouveau");
  expect_broken(doctor(bound_to("vfio-pci")), "pci", "virtual machine");
  expect_broken(doctor("no-driver"), "kernel_module", "not loaded");
  expect_broken(doctor(cuda_fails(100, R"("host_lacks": ["/dev"], "host_files": {"/.dockerenv": ""})")), "container",
                "--gpus all");
  expect_broken(doctor(R"({"cuda": "absent", "host_files": {"/.dockerenv": ""}})"), "container",
                "NVIDIA_DRIVER_CAPABILITIES");
  expect_broken(
      doctor(cuda_fails(100, R"("host_files": {"/proc/sys/kernel/osrelease": "5.15-microsoft-standard-WSL2"})")),
      "container", "/dev/dxg");
  expect_broken(doctor(cuda_fails(999, R"("host_lacks": ["/dev/nvidia-uvm"])")), "device_files", "nvidia-modprobe -u");
  expect_broken(doctor(R"({"cuda": "absent"})"), "libraries", "ldconfig");
  expect_broken(doctor("healthy", {{"CUDA_VISIBLE_DEVICES", "all"}}), "variables", "not an index or a UUID");
  expect_broken(doctor("fabric-manager-down"), "fabric", "nvidia-fabricmanager");
  expect_broken(doctor(cuda_fails(802, R"("gpus": [{"fabric_state": 3}])")), "cuda", "The fabric is up");
  expect_broken(doctor("after-suspend"), "cuda", "rmmod nvidia_uvm");
  expect_broken(doctor(cuda_fails(304)), "cuda", "sandbox");
  expect_broken(doctor(cuda_fails(805)), "cuda", "MPS");
}

TEST_CASE("doctor names a mismatched, stub or compatibility library with its path", "[doctor]") {
  const Simulated mismatched{cuda_fails(803, R"("version": "520.56.06")")};
  install_as(mismatched, "libcuda.so.1", "usr/libcuda.so.525.85.12");
  expect_broken(mismatched.json("doctor"), "libraries",
                "The kernel module is 520.56.06, but " + (mismatched.folder() / "usr/libcuda.so.525.85.12").string() +
                    " is 525.85.12");

  const Simulated stub{with_fault(R"("call": "cuGetProcAddress", "result": 34)")};
  install_as(stub, "libcuda.so.1", "cuda/stubs/libcuda.so");
  expect_broken(stub.json("doctor"), "libraries", "cuda/stubs/libcuda.so is a toolkit's stub");
  CHECK_THAT(stub.table("memtest").err, has("is a stub"));

  for (const bool works : {true, false}) {
    const Simulated compat{works ? "healthy" : cuda_fails(804)};
    install_as(compat, "libcuda.so.1", "cuda/compat/libcuda.so.590.44.01");
    CHECK(compat.json("doctor").status("doctor.libraries") == (works ? "pass" : "incomplete"));
  }
}

TEST_CASE("doctor does not blame the card for its mode or for this build", "[doctor]") {
  const auto prohibited = Simulated{one_gpu(R"("compute_mode": 2)")}.json("doctor");
  CHECK(prohibited.exit_code == 3);
  CHECK_THAT(prohibited.message("doctor.compute_mode"), has("prohibits"));
  const auto unsupported = Simulated{"unsupported-toolchain"}.json("doctor");
  CHECK(unsupported.exit_code == 3);
  CHECK_THAT(unsupported.message("gpu.usable"), has("no fault of the GPU"));
}

TEST_CASE("a GPU that is on the bus but not in the driver is named", "[doctor]") {
  CHECK(Simulated{"missing-gpu"}.json("doctor").status("node.gpu_count") == "warn");
}

TEST_CASE("doctor tells a GPU that awaits a reset from its compute mode", "[doctor]") {
  const std::string refused = R"("call": "cuDevicePrimaryCtxRetain", "result": 46)";
  CHECK_THAT(Simulated{with_fault(refused, R"("recovery_action": 1)")}.json("doctor").message("gpu.responsive"),
             has("awaits its reset"));
  CHECK_THAT(Simulated{with_fault(refused)}.json("doctor").message("gpu.usable"),
             has("although its compute mode lets one in"));
  CHECK_THAT(Simulated{"exclusive"}.json("doctor").message("gpu.usable"), has("exclusive"));
}

TEST_CASE("a lost GPU does not hide a broken stack", "[doctor]") {
  const auto run = Simulated{R"({"cuda": "absent", "gpus": [{}, {"lost": true}]})"}.json("doctor");
  CHECK(run.status("doctor.libraries") == "incomplete");
  CHECK(run.status("gpu.responsive", 1) == "fail");
}

TEST_CASE("a virtual GPU works without virtual memory management, and is told of its licence", "[doctor]") {
  for (const std::string call : {"cuMemGetAllocationGranularity", "cuMemAddressReserve", "cuMemCreate", "cuMemMap",
                                 "cuMemSetAccess", "cuMemAllocAsync"}) {
    const Simulated node{with_fault(R"("result": 801, "call": ")" + call + '"')};
    CHECK(node.json("doctor").exit_code == 0);
    CHECK(node.json("alloc-test --iterations 8 --buffers 4").exit_code == 0);
  }
  for (const std::string call : {"cuInit", "cuDevicePrimaryCtxRetain"})
    CHECK_THAT(Simulated{with_fault(R"("result": 102, "call": ")" + call + '"')}.table("doctor -q").out,
               has("has no licence"));
}

TEST_CASE("a fabric that is still starting is not a broken one", "[doctor]") {
  const auto check_at = [](const std::string& uptime) {
    return Simulated{cuda_fails(802, R"("gpus": [{"nvlinks": 18, "active_nvlinks": 18, "fabric_state": 2}], )"
                                     R"("host_files": {"/proc/uptime": ")" +
                                         uptime + R"( 1.0\n"})")}
        .json("check");
  };
  CHECK(check_at("45.0").exit_code == 4);
  CHECK_THAT(check_at("45.0").message("doctor.fabric"), has("still starting"));
  CHECK(check_at("4500.0").exit_code == 1);
}

TEST_CASE("a vGPU that refuses contexts is sent to its licence", "[doctor]") {
  const auto doctor = [](const char* card) {
    return Simulated{with_fault(R"("call": "cuDevicePrimaryCtxRetain", "result": 46)", card)}.json("doctor").out;
  };
  CHECK_THAT(doctor(R"("virtualization": 2)"), has("licence"));
  CHECK_THAT(doctor(""), !has("licence"));
}

TEST_CASE("a machine with no GPU is not told to install a driver", "[doctor]") {
  CHECK_THAT(Simulated{"no-gpu"}.shell("$GPUINFO run -- true").err, !has("nstall"));
  CHECK_THAT(Simulated{"no-driver"}.shell("$GPUINFO run -- true").err, has("nstall"));
}

}  // namespace testing
