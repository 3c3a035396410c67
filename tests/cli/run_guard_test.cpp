#include <fmt/format.h>

#include "cli/crashing_job.hpp"

namespace testing {
namespace {

struct Guarded : CrashingJob {
  explicit Guarded(const std::string& text, FaultQueue queue = FaultQueue::present,
                   const std::string& top = without_kernel_log)
      : CrashingJob{text, "--guard", "", top, queue} {}

  void has_found(const std::string& kind, const std::string& launch, int buffer_line, const Json& offset) const {
    INFO(run.err);
    CHECK(run.exit_code == 1);
    CHECK(run.status("run.crash") == "fail");
    CHECK(crash().at("kind") == kind);
    CHECK(crash().at("certain") == true);
    CHECK(launches() == launch);
    CHECK(crash().at("buffer").at("line") == buffer_line);
    CHECK(crash().at("buffer").at("offset_bytes") == offset);
  }

  void has_passed(const std::string& status = "pass") const {
    INFO(run.err);
    CHECK(run.exit_code == 0);
    CHECK(crash().is_null());
    CHECK(run.status("run.guard") == status);
  }
};

std::uint64_t line_in_kernels(const std::string& remark) {
  const auto lines = lines_of(read_file("tests/jobs/faulty_kernels.cu"));
  return static_cast<std::uint64_t>(
             std::ranges::find_if(lines, [&](const auto& each) { return each.ends_with("// " + remark); }) -
             lines.begin()) +
         1;
}

}  // namespace

TEST_CASE("a load past the end of any library's buffer has its launch, its buffer and its line in the kernel",
          "[run_guard]") {
  for (const std::string allocate :
       {"torch.empty", "cupy.empty", "malloc", "(lambda size: make('cuMemAllocAsync', size, 0))"}) {
    INFO(allocate);
    const Guarded job{fmt::format("result = {0}(4)\nx = {0}(4096)", allocate) + R"(
launch("fetch", result, x, 1023)
launch("fetch", result, x, 1025)
print("went on"))"};
    job.has_found("overrun", "fetch:5", 3, 4096);
    CHECK(job.run.job_output.empty());
    CHECK(job.crash().at("in_kernel").at("line") == line_in_kernels("loads"));
    CHECK_THAT(unwrapped(job.brief()), has("faults at ") && has("*result = cells[index];") &&
                                           has("just past the end of a buffer of 4096 bytes"));
  }
}

TEST_CASE("a store into the slack, or just before a buffer, raises no fault and is found", "[run_guard]") {
  Guarded{"x = torch.empty(4000)\nlaunch('poke', x, 999)\nlaunch('poke', x, 1000)"}.has_found("overrun", "poke:4", 2,
                                                                                              4000);
  Guarded{"x = malloc(4096)\nlaunch('poke', x, -1)"}.has_found("overrun", "poke:3", 2, -4);
  Guarded{"x = malloc(6)\nlaunch('triton_invert', x + 4)\nlaunch('triton_invert', x)"}.has_found(
      "overrun", "triton_invert:3", 2, 6);
}

TEST_CASE("a finding fails a job that ignores every error", "[run_guard]") {
  const Guarded job{"x = malloc(4000)\ntry: launch('poke', x, 1000)\nexcept RuntimeError: pass"};
  job.has_found("overrun", "poke:3", 2, 4000);
  CHECK(job.run.json().at("job").at("exit_code") == 0);
  Guarded{"x = malloc(2)\nlaunch('triton_invert', x)"}.has_found("overrun", "triton_invert:3", 2, 2);
}

TEST_CASE("a store whose warp has ended still has its line and its offset", "[run_guard]") {
  const Guarded job{"x = malloc(4096)\nlaunch('poke', x, 1024)"};
  job.has_found("overrun", "poke:3", 2, 4096);
  CHECK(job.crash().at("in_kernel").at("line") == line_in_kernels("stores"));
}

TEST_CASE("without an address, a launch's buffer is named only if it has just one", "[run_guard]") {
  Guarded{"x = malloc(4096)\nlaunch('poke', x, 1024)", FaultQueue::absent}.has_found("illegal_address", "poke:3", 2,
                                                                                     nullptr);
  CHECK(Guarded{"x, y = malloc(4), malloc(4096)\nlaunch('fetch', x, y, 1024)", FaultQueue::absent}
            .crash()
            .at("buffer")
            .is_null());
}

TEST_CASE("a wild access is not laid to a buffer that the launch was not given", "[run_guard]") {
  CHECK(Guarded{"x = malloc(4096)\nlaunch('fetch', x, 4096, 0)"}.crash().at("buffer").is_null());
  const std::string start = "x, y = malloc(4096), malloc(4096)\n";
  Guarded{start + "launch('poke', y, 1024 + (8 << 20))"}.has_found("overrun", "poke:3", 2, 4096 + (32 * MiB));
  CHECK(Guarded{start + "launch('poke', x, (y - x) // 4 + (8 << 20))"}.crash().at("buffer").is_null());
}

TEST_CASE("without a core dump or the queue of faults, the kernel log gives the buffer", "[run_guard]") {
  Guarded{
      "os.environ['CUDA_ENABLE_COREDUMP_ON_EXCEPTION'] = '0'; y = malloc(4)\nx = malloc(8192)\nlaunch('fetch', y, x, "
      "2050)",
      FaultQueue::absent, ""}
      .has_found("overrun", "fetch:4", 3, 8192);
}

TEST_CASE("a driver that aborts the job still leaves the kernel and its line", "[run_guard]") {
  const Guarded job{
      "os.environ['CUDA_COREDUMP_GENERATION_FLAGS'] = ''; y = malloc(4)\nx = malloc(8192)\nlaunch('fetch', y, x, "
      "2050)"};
  CHECK(job.launches() == "fetch:null");
  CHECK(job.crash().at("in_kernel").at("line") == line_in_kernels("loads"));
}

TEST_CASE("a job that exits straight after a fault still fails, with the dump's kernel", "[run_guard]") {
  const Guarded job{R"(stream = new_stream()
launch("triton_invert", 4096, stream=stream)
call("cuStreamDestroy_v2", stream); os._exit(0))"};  // the stand-in runs the kernel at that call, which has no hook
  CHECK(job.run.exit_code == 1);
  CHECK(job.launches() == "triton_invert:null");
}

TEST_CASE("a launch whose end was never seen is no pass", "[run_guard]") {
  const Guarded job{"launch('triton_invert', malloc(4096)); os._exit(0)"};
  job.has_passed("warn");
  CHECK_THAT(job.run.message("run.guard"), has("before its last launch could be checked"));
  Guarded{"launch('triton_invert', malloc(4096)); wait(); os._exit(0)"}.has_passed();
}

TEST_CASE("a driver that may not know the dump's flags gets no dump", "[run_guard]") {
  const Guarded job{"x = malloc(4096)\nlaunch('poke', x, 1024)", FaultQueue::present, R"("version": "565.57.01")"};
  job.has_found("overrun", "poke:3", 2, 4096);
  CHECK(job.crash().at("in_kernel").is_null());
}

TEST_CASE("a use after free faults, also where a pool would have handed the memory out again", "[run_guard]") {
  const Guarded job{R"(result, x = torch.empty(4), torch.empty(4096)
address = x.address; del x
y = torch.empty(4096)
launch("fetch", result, address, 2))"};
  job.has_found("use_after_free", "fetch:5", 2, 0);
  CHECK(job.crash().at("buffer").at("freed_at").at("line") == 3);
  Guarded{"x = malloc(4096); free(x)\nlaunch('poke', x, 0)"}.has_found("use_after_free", "poke:3", 2, 0);
  Guarded{"x, y = malloc(4000), malloc(5000)\ncopy(x, y, 4001)"}.has_found("overrun", "cudaMemcpy:3", 2, 4000);
}

TEST_CASE("a freed buffer faults behind a large struct too", "[run_guard]") {
  const std::string start = "x = torch.empty(4096); given = operands(x.address)\n";
  const Guarded direct{start + "del x\nlaunch('triton_reduce', given); wait()"};
  CHECK(direct.launches() == "triton_reduce:4");
  const Guarded replayed{start +
                         "with Graph() as graph: launch('triton_reduce', given, stream=graph.stream)\n"
                         "del x; graph.replay(); wait()"};
  CHECK(replayed.crash().at("kind") == "stale_graph_pointer");
}

TEST_CASE("an overrun is not laid to an earlier buffer of the same pages", "[run_guard]") {
  Guarded{R"(for size in range(1, 600): torch.empty(4 * size)
result = malloc(4)
x = torch.empty(1 << 17)
launch("fetch", result, x, 1 << 15))"}
      .has_found("overrun", "fetch:5", 4, 1 << 17);
}

TEST_CASE("a store through a table of pointers is not laid to the next launch", "[run_guard]") {
  const Guarded job{R"(x, table = malloc(4000), malloc(8)
launch("triton_invert", x); address = ctypes.c_uint64(x); copy(table, ctypes.addressof(address), 8)
launch("poke_through", table, 1000)
launch("triton_invert", x); wait())"};
  CHECK(job.launches() == "poke_through:4");
  CHECK(job.crash().at("certain") == false);
  CHECK(job.crash().at("buffer").at("offset_bytes") == 4000);
}

TEST_CASE("PyTorch's raw memory, and its copies between GPUs without peer access, still work", "[run_guard]") {
  Guarded{R"(x = torch.empty(4); launch("set_flag", x); torch.library.torch_use_raw_memory()
ctypes.CDLL(torch.library._name, ctypes.RTLD_GLOBAL)
assert [torch.library.torch_copy(*each) for each in [(0, False), (1, True), (1, False)]] == [1, 1, 2])"}
      .has_passed();
}

TEST_CASE("an assert in a library's kernel is certain", "[run_guard]") {
  const Guarded job{
      "x = torch.empty(4096)\nlaunch('triton_invert', x)\nlaunch('triton_index_select', x, 5, "
      "5)\nlaunch('triton_invert', x)"};
  CHECK(job.crash().at("kind") == "assert");
  CHECK(job.crash().at("certain") == true);
  CHECK(job.launches() == "triton_index_select:4");
}

TEST_CASE("a failed launch that left no core dump may have been an assert", "[run_guard]") {
  const Guarded job{"launch('set_flag', malloc(4)); wait()", FaultQueue::present,
                    R"("faults": [{"call": "cuCtxSynchronize", "result": 719}])"};
  CHECK(job.crash().at("kind") == "other");
  CHECK_THAT(job.brief(), has("If the job's output has a failed assert"));
}

TEST_CASE("a graph's stale pointer faults if it is used, and only then", "[run_guard]") {
  const auto with_kernel = [](const std::string& launch) {
    return Guarded{"result, x = torch.empty(4), torch.empty(4096)\nwith Graph() as graph: launch(" + launch +
                   ", stream=graph.stream)\ngraph.replay(); del x\nfor _ in range(300): "
                   "torch.empty(4096)\ngraph.replay(); wait()"};
  };
  with_kernel("'fetch', result, x, 1").has_found("stale_graph_pointer", "fetch:6", 2, 0);
  with_kernel("'ignore_second', result, x").has_passed();
}

TEST_CASE("a right job passes, with memory that is used again", "[run_guard]") {
  const Guarded job{R"(for step in range(3000):
    x = torch.empty(4 * (1 + step % 700)); launch("poke", x, step % 700); launch("triton_invert", x)
address = x.address; del x
launch("ignore_second", torch.empty(4), address); wait())"};
  job.has_passed();
  CHECK_THAT(job.run.message("run.guard"), has("6001 launches, with 3001 buffers"));
  CHECK(job.run.device().at("needed_bytes").is_null());
}

TEST_CASE("a free does not spoil a capture", "[run_guard]") {
  Guarded{
      "x, y = malloc(4), malloc(4)\nwith Graph() as graph: launch('set_flag', x, stream=graph.stream); "
      "free(y)\ngraph.replay()"}
      .has_passed();
}

TEST_CASE("kernels that wait for each other do not hang", "[run_guard]") {
  Guarded{R"(flag, one, two = malloc(4), new_stream(), new_stream()
launch("await_flag", flag, stream=one); launch("triton_invert", flag, stream=one); launch("set_flag", flag, stream=two); wait())"}
      .has_passed();
}

TEST_CASE("what is not guarded is said, and a job that was not seen is no pass", "[run_guard]") {
  const Guarded graphed{R"(kept = torch.empty(4)
with Graph() as graph:
    torch.begin_pool(graph.stream); x = torch.empty(4000); torch.end_pool()
    launch("poke", x, 0, stream=graph.stream)
graph.replay(); wait())"};
  graphed.has_passed("warn");
  CHECK_THAT(graphed.run.message("run.guard"), has("pools of CUDA graphs"));
  const auto brief = unwrapped(graphed.brief());
  CHECK(brief.find("pools of CUDA graphs") == brief.rfind("pools of CUDA graphs"));

  const Guarded crowded{
      "kept = [malloc(8) for _ in range(1000)]; kept.append(torch.empty(46 << 20)); kept.append(torch.empty(1 << 20))\n"
      "free(kept[0]); kept += [malloc(8) for _ in range(9)]; launch('set_flag', kept[1])"};
  crowded.has_passed("warn");
  CHECK_THAT(crowded.run.message("run.guard"), has("no room"));

  const Guarded mapping{
      "launch('set_flag', malloc(4)); call('cuMemRelease', make('cuMemCreate', 2 << 20, (ctypes.c_int * 8)(1, 0, 1), "
      "0))"};
  mapping.has_passed("warn");
  CHECK_THAT(mapping.run.message("run.guard"), has("cuMemCreate"));

  const Guarded too_large{"x = malloc(8); launch('set_flag', x); torch.empty(3 << 30)"};
  CHECK(too_large.run.status("run.guard") == "incomplete");
  CHECK_THAT(too_large.run.message("run.guard"), has("ran out of memory"));

  const Watched idle{Simulated{"healthy"}, "--guard", "true"};
  CHECK(idle.exit_code == 4);
  CHECK(idle.status("run.guard") == "incomplete");
  CHECK(Simulated{"healthy"}.table("run --guard --card 1GiB -- true").exit_code == 2);
}

}  // namespace testing
