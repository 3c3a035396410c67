#include "diagnostics/check/catalog.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gpuinfo::check {
namespace {

using enum Skippable;

// A short form of the sentence in core/remedies.hpp, to fit a table's cell.
std::string or_tell_provider(const std::string& remedy) {
  return remedy + ". If you rent, tell the provider.";
}

std::vector<Stage> make_stages() {
  return {
      {"run",
       Level::passive,
       Work::none,
       {{"gpu.responsive", no,
         "Fails if the GPU is lost, hangs, awaits a reset or reports an uncorrectable error. A crash of gpuinfo's own "
         "kernel also fails, if an identical GPU completed the same work or a hardware Xid came with the crash.",
         "See the message"},
        {"gpu.usable", no,
         "Incomplete if gpuinfo cannot use a sound GPU because of the GPU's mode, permissions, a licence or this "
         "build. Skipped for a GPU that this process may not open and that `CUDA_VISIBLE_DEVICES` leaves out.",
         "See the message"},
        {"run.finished", no,
         "Incomplete if a deadline, a signal, a lack of memory, overheating or a worker's crash ended the run. Also "
         "incomplete if a passive check could judge none of a GPU's counters.",
         "Run again"},
        {"driver.nvml", yes, "Warns if NVML is broken but CUDA works", "Run `gpuinfo doctor`"},
        {"driver.cuda", no, "Warns if CUDA is broken but NVML works", "Run `gpuinfo doctor`"},
        {"usage.units", no,
         "Warns if an amount of GPU memory under 1,000,000 is given without a unit, and so means bytes",
         "Add a unit, such as `MiB`"}}},
      {"health",
       Level::passive,
       Work::none,
       {{"health.ecc", yes, "Fails on any uncorrectable ECC error since the driver was loaded",
         or_tell_provider("Reset the GPU")},
        {"health.row_remapping", yes,
         "Fails if a row remap is pending or has failed, or if 512 rows were remapped for uncorrectable errors",
         or_tell_provider("Reset the GPU for a pending remap; otherwise replace it")},
        {"health.retired_pages", yes,
         "On older cards: fails if a page retirement is pending, or if 63 pages are retired",
         or_tell_provider("Reset the GPU for a pending retirement; otherwise replace it")},
        {"health.sram", yes, "Warns if on-chip (SRAM) errors have passed the driver's threshold",
         or_tell_provider("Plan to replace the card")},
        {"health.recovery", yes,
         "Fails if the driver asks for a GPU reset, a bus reset or a reboot. Warns if it asks to drain peer traffic or "
         "to recover the IMEX domain.",
         or_tell_provider("Do what the driver asks")},
        {"health.repair", yes,
         "Fails if memory cannot be repaired, or if a memory channel or a pair of SMs awaits repair",
         or_tell_provider("Reset the GPU for a pending repair; otherwise replace it")},
        {"health.inforom", yes,
         "Warns if the infoROM is corrupt. The passive level skips this check, which takes 70 ms.",
         or_tell_provider("Reflash the infoROM")},
        {"health.xid", yes,
         "Takes the status of the GPU's most serious event in [the kernel log](kernel-log.md) within `--since`",
         "Depends on the Xid"},
        {"node.kernel_log", yes,
         "The rule of `health.xid`, for GPUs that are no longer listed, NVSwitches, and failed initialisation",
         "Depends on the event"},
        {"health.slowdown", yes,
         "Warns if a thermal or hardware throttle reason is active now. The power cap does not count.",
         or_tell_provider("Check the cooling and the power supply")},
        {"health.temperature", yes,
         "Warns at the card's slowdown threshold. Fails at its shutdown threshold, or at `--max-temperature`. The peak "
         "under load counts.",
         or_tell_provider("Check the cooling")},
        {"health.power_limit", yes, "Warns if the power limit is below the card's default",
         "Ask the administrator or the provider"},
        {"health.fabric", yes,
         "Fails if the GPU is not registered with its NVSwitch fabric, or the fabric's health mask shows a fault. "
         "Warns if the GPU is still registering in the driver's first 10 minutes, or if the fabric's capacity is "
         "limited. Skipped under MIG.",
         or_tell_provider("Start the fabric manager, and read its log")},
        {"health.nvlink", yes,
         "Fails if fewer links are up than `--expect-nvlinks`, if all the links of a GPU on a baseboard are down, or "
         "if a link failed to recover or had to recover during the run. Warns if some links of a GPU on a baseboard "
         "are down, if a bridged card has fewer links than identical cards, or if a link had to recover earlier.",
         or_tell_provider("Reset the GPUs; then inspect the board or bridge")},
        {"health.idle", yes,
         "With `--require-idle`: fails on a compute process, on over 256 MiB in use by no listed process (1.5 GiB "
         "beside a display), or on utilisation that stays above 10%. With a display, utilisation is ignored, and so is "
         "a quarter of the memory if the display's own use is not known. An MPS server without clients does not count "
         "as a job, nor does the host's page cache in a Grace Hopper's memory.",
         "Run `gpuinfo memstat`"},
        {"pcie.replays", yes,
         "Warns if PCIe replays exceed DCGM's rate for the link (31 a minute at generation 5 x16). The rate is taken "
         "during the load, or since boot if there was no load.",
         or_tell_provider("Reseat the card")},
        {"node.gpu_count", yes,
         "Fails if the number of GPUs differs from `--expect-gpus`. Outside a container, warns if the PCI bus has more "
         "GPUs than the driver lists.",
         or_tell_provider("Reboot; then reseat the card")},
        {"node.distinct_gpus", yes, "Fails if a UUID or PCI address is listed twice",
         or_tell_provider("Do not trust the host's GPU count")}}},
      {"load",
       Level::quick,
       Work::none,
       {{"load.ecc", yes,
         "Fails if the count of uncorrectable ECC errors rises during the run. Warns if the count of corrected errors "
         "rises.",
         or_tell_provider("Reset the GPU; replace it if errors recur")},
        {"load.row_remapping load.retired_pages", yes, "Fail if a row or page is marked bad during the run",
         or_tell_provider("Reset the GPU")},
        {"load.recovery", yes, "Fails if the driver starts to ask for a reset or a reboot during the run",
         or_tell_provider("Do what the driver asks")},
        {"load.slowdown", yes,
         "Fails on any hardware thermal slowdown or power brake, or on another hardware slowdown that shows in most "
         "samples or in 30 "
         "of them. Warns if that shows in two or more, or on a software thermal slowdown.",
         or_tell_provider("Check the cooling and the power supply")},
        {"load.temperature", yes,
         "Fails at the card's slowdown threshold. Incomplete if `--max-temperature` stopped the load. That option "
         "replaces the threshold as the point at which a load stops.",
         or_tell_provider("Check the cooling")},
        {"load.xid", yes,
         "The rule of `health.xid`, for events during the run. Xid 109 fails, unless another job or the user's kernel "
         "may have caused it.",
         "Depends on the Xid"},
        {"load.skipped", no, "Says that `--require-idle` kept the load off a GPU"}}},
      {"doctor",
       Level::quick,
       Work::launch,
       {{"doctor.pci doctor.kernel_module doctor.container doctor.device_files doctor.libraries doctor.variables "
         "doctor.fabric doctor.cuda",
         no,
         "One check for each layer of the driver stack, from the PCI bus up to CUDA. The first broken layer is "
         "incomplete, and the exit code is 3. If CUDA works, no layer is reported as broken, however it looks from "
         "inside a container.",
         "See the message"},
        {"doctor.compute_mode", no, "In `doctor`: incomplete if the compute mode prohibits every context",
         "Ask the administrator or the provider"},
        {"doctor.kernel_log", no,
         "In `doctor`: warns if a line of the kernel log explains a missing GPU, and quotes that line",
         "Depends on the event"},
        {"doctor.launch", no, "Fails if a test kernel's result is wrong", "Run `gpuinfo memtest`"}}},
      {"memtest",
       Level::quick,
       Work::memtest,
       {{"memtest.data memtest.shared_memory", yes,
         "Fail on any wrong word in device memory or shared memory. `memtest.shared_memory` warns if an SM was not "
         "reached.",
         or_tell_provider("Reset the GPU; replace it if errors recur")},
        {"memtest.registers memtest.cache", yes,
         "Fail on any wrong word in the registers or L2. `memtest.registers` warns if an SM was not reached.",
         or_tell_provider("Reset the GPU; replace it if errors recur")},
        {"memtest.coverage", yes,
         "Warns if other jobs limited how much memory was tested. Incomplete if the test could allocate under 90% of "
         "what it meant to test, or was limited because the GPU's processes could not be listed.",
         "Test again when the GPU is idle"},
        {"memtest.earlier_faults", no,
         "In `memtest`: warns if the driver had recorded an uncorrectable error or a bad row or page before the test",
         "Run `gpuinfo check`"},
        {"memtest.verification", no, "Incomplete if the memory test ended early or [cannot be trusted](memtest.md)",
         "Run `gpuinfo memtest --self-test`"}}},
      {"stream",
       Level::quick,
       Work::streams,
       {{"stream.order stream.events stream.legacy stream.per_thread stream.callbacks stream.graph stream.pool_reuse "
         "stream.copy_data",
         yes, "Fail if work ran out of order or data arrived wrong", or_tell_provider("Reinstall the driver")},
        {"stream.non_blocking stream.concurrent_kernels stream.priority stream.copy_overlap stream.both_directions",
         yes,
         "Fail if four tries show no concurrency, but only warn if other processes share the GPU. Skipped if the GPU "
         "lacks the feature or an environment variable prevents it.",
         "Detach any profiler or debugger"}}},
      {"bench",
       Level::quick,
       Work::benchmarks,
       {{"bench.memory bench.transfer bench.compute", yes,
         "Fail on wrong data. Warn below a share of the card's physical limit: 60% for memory, 35% for pinned one-way "
         "transfers and 40% for compute. Incomplete if a figure is above the limit.",
         "See the message"},
        {"bench.latency", yes, "Fails on wrong data", "Run `gpuinfo memtest`"},
        {"bench.outlier", yes,
         "Warns if a memory or compute figure is 10% behind the median of the node's identical GPUs",
         "Compare the clocks in `gpuinfo info -v`"},
        {"bench.required", no, "Fails if a figure misses `--min` or `--max`"},
        {"pcie.link", yes,
         "Warns if, during a transfer, the PCIe link runs below its maximum generation or the slot's width. Half the "
         "width passes where the slot cannot be seen. So do 8 lanes on a laptop or on a card with a 128-bit memory "
         "bus, and 4 lanes with a 64-bit bus.",
         or_tell_provider("Reseat the card")}}},
      {"burn",
       Level::quick,
       Work::burn,
       {{"burn.results", yes,
         "Fails on any wrong result, and names its SM and unit. Level `quick` verifies each unit once on every SM. "
         "Level `full` also [burns](burn.md) for 30 s, unless a job is running.",
         or_tell_provider("Repeat the burn; replace the card if errors recur")},
        {"burn.coverage", no,
         "Incomplete if a unit did not reach every SM, a planted fault was missed, or the burn ended early. Warns if "
         "this build has no code for one of the GPU's units.",
         "Run `gpuinfo burn --self-test`"},
        {"burn.rate", yes, "Warns if the tensor rate in the last seconds is 15% below the rate in the first seconds",
         or_tell_provider("Check the cooling")},
        {"burn.sm_speed", yes, "Warns if an SM is 15% slower than the median SM",
         or_tell_provider("Reset the GPU; replace it if the SM stays slow")},
        {"burn.clock", yes,
         "Warns if, under a light load with no throttling, the SM clock stays below both 80% of the maximum clock and "
         "95% of the rated clock",
         or_tell_provider("Unlock the clocks")},
        {"burn.outlier", yes, "Warns if the tensor rate is 10% behind the median of the node's identical GPUs",
         "Compare the power limits and temperatures in `gpuinfo info -v`"}}},
      {"bench.peer",
       Level::quick,
       Work::peers,
       {{"bench.peer", yes, "Fails if a copy between GPUs delivers wrong data or hangs",
         "Depends on the likely cause in the message"},
        {"bench.peer_rate", yes,
         "Warns if a pair's copy rate is below 65% of its NVLinks' limit, or below 35% of its link's limit behind a "
         "PCIe switch. Also warns if a pair is 4.5% (over PCIe, 40%) behind other pairs with the same path. With all "
         "pairs at once behind NVSwitches, warns if a GPU is 25% behind the median.",
         "Depends on the likely cause in the message"}}},
      {"others",
       std::nullopt,
       Work::none,
       {{"selftest.flips selftest.aliasing selftest.flood selftest.units selftest.every_sm selftest.traffic", no,
         "Fail unless the injected faults are reported exactly", "Do not trust that test's passes on this GPU"},
        {"alloc.capacity", no, "Warns if the largest allocation is under 90% of what was tried",
         or_tell_provider("Reset the GPU")},
        {"alloc.fits", no, "Fails if `--size` cannot be allocated, written and read back", "Run `gpuinfo memstat`"},
        {"alloc.churn alloc.pinned alloc.host alloc.recovery", no,
         "Fail on wrong data. `alloc.recovery` also fails if an impossible allocation is granted, but only warns if "
         "the driver spills into host memory.",
         "Run `gpuinfo memtest`"},
        {"alloc.leak", no,
         "Fails if freed memory does not come back, and each of five more rounds of allocating and freeing loses more",
         or_tell_provider("Reset the GPU, or update the driver")},
        {"alloc.timing", no, "Incomplete if the pool could not be timed"},
        {"devices.order", no, "Warns if the visible GPUs have different orders in nvidia-smi, in CUDA and by speed"},
        {"devices.visible", no, "Says why a GPU is hidden from CUDA"},
        {"devices.topology", no, "Incomplete if part of `--topology` could not be read"},
        {"info.fault", no, "Warns if the ECC count, the bad rows or pages, or the recovery action would fail `check`",
         "Run `gpuinfo check`"},
        {"devices.pick", no,
         "Fails if too few GPUs are usable. Incomplete if GPUs whose state could not be read might make up the "
         "number."},
        {"memory.required_free", no, "Fails if less memory is free than `--require-free`"},
        {"memory.unattributed memory.spill", no,
         "Warn if the listed processes account for much less (`memory.unattributed`) or much more (`memory.spill`) "
         "memory than is in use"},
        {"memory.ledger", no, "Incomplete if the memory in use, or the list of processes, cannot be read"},
        {"kernel.compiled kernel.signature", no,
         "Never fail: a compile error or a wrong signature is a usage error, and exits 2"},
        {"kernel.finished kernel.bounds kernel.const", no,
         "Fail, in that order, if the kernel crashes or times out, writes outside an array, or changes a const array"},
        {"run.job", no, "Fails if the job could not start, exited with a code other than 0, or was ended by a signal"},
        {"run.out_of_memory", no,
         "Warns if PyTorch or the driver refused a request, with [the diagnosis](run.md#when-memory-runs-out)"},
        {"run.leak", no,
         "Warns if tensors leak, by the rule of `snapshot.leak`, or if a source line allocates blocks throughout the "
         "job and frees none"},
        {"run.peak", no,
         "Fails if the job's peak is above `--max-peak`; a refused request counts towards the peak. Incomplete if the "
         "driver's view missed a part of the job."},
        {"run.jax_preallocation", no,
         "Warns if JAX took a share of the card in advance, which hides what its arrays need"},
        {"run.outside_view", no, "Warns if NVML could not sample the job, as where a container hides its PIDs"},
        {"run.driver_view", no, "Warns if the tracer missed a process or an event"},
        {"run.pytorch_view", no, "Warns if a process used PyTorch and its history is missing"},
        {"run.save", no, "Incomplete if the recording could not be written"},
        {"snapshot.out_of_memory", no,
         "Warns if memory ran out, and gives [the diagnosis](snapshot.md). Also warns if the file has no allocation "
         "history."},
        {"snapshot.leak", no, "Warns if a source line has kept at least 256 KiB more in each of five or more steps"},
        {"snapshot.ranks", no,
         "Warns if only some of the ranks' files ran out of memory, or if one rank needs 10% more than the median of "
         "the others"},
        {"snapshot.peak", no,
         "Fails if the peak is above `--max-peak`; a refused request counts towards the peak. Incomplete if the "
         "history misses what may be the peak."},
        {"compare.regression", no,
         "Fails if the latest run is worse than earlier runs. Warns if corrected errors rose, if a run in between was "
         "worse, or if a worse figure was measured beside a job."},
        {"compare.missing", no, "Fails if a GPU is missing. Incomplete if a figure is missing."},
        {"compare.status", no, "Takes the status of the latest run, or the worst status in a fleet"},
        {"compare.outliers compare.versions", no,
         "Warn of GPUs whose figures, or whose versions, stand out from the rest of the fleet"},
        {"compare.stray_text", no,
         "Warns if the input has text that is not a report. Fails if that text comes from a failed run, and is "
         "incomplete if it is a fragment of any other report."}}}};
}

}  // namespace

const std::vector<std::string>& level_names() {
  static const std::vector<std::string> names{"passive", "quick", "full"};
  return names;
}

std::string_view name_of(Level level) {
  return level_names().at(static_cast<std::size_t>(level));
}

const std::vector<Stage>& stages() {
  static const auto all = make_stages();
  return all;
}

const Stage& stage_of(Work work) {
  return *std::ranges::find(stages(), work, &Stage::work);
}

std::vector<std::string> skippable_ids() {
  std::vector<std::string> ids;
  for (const auto& stage : stages()) {
    for (const auto& entry : stage.checks) {
      if (entry.skippable == no) continue;
      for (const auto id : split(entry.ids, ' ')) {
        // Skipping all of "driver" would also skip driver.cuda.
        const auto group = id.substr(0, id.find('.'));
        if (group != "driver" && std::ranges::count(ids, group) == 0) ids.emplace_back(group);
        ids.emplace_back(id);
      }
    }
  }
  return ids;
}

}  // namespace gpuinfo::check
