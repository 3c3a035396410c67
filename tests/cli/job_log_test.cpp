#include "cli/simulated.hpp"

namespace testing {
namespace {

Json last_failure_in(const std::string& text) {
  const Folder folder;
  return run_gpuinfo("snapshot --json " + folder.write("job.log", "epoch 1\n" + text + "\nexit 1\n"), {})
      .device()
      .at("out_of_memory")
      .back();
}

Json last_failure_of(const std::string& sample) {
  return last_failure_in(read_file("tests/data/logs/" + sample));
}

}  // namespace

TEST_CASE("each library's message gives its request, and only the cause that its figures prove", "[job_log]") {
  const auto is = [](const Json& failure, const char* pool, std::uint64_t bytes, const char* diagnosis) {
    INFO(failure.dump());
    CHECK(failure.at("pool") == pool);
    CHECK(failure.at("requested_bytes") == bytes);
    CHECK(failure.at("diagnosis") == diagnosis);
    CHECK_THAT(failure.at("remedies").back().at("text"), has("gpuinfo run -- "));
  };
  is(last_failure_of("pytorch-oom.log"), "pytorch", 123 * GiB / 2, "one_request");
  is(last_failure_of("xla-oom.log"), "xla", 3 * GiB, "unknown");
  is(last_failure_of("llama-kv.log"), "llama.cpp", 160 * GiB, "preallocation");
  is(last_failure_of("rmm_log.txt"), "rmm", 12 * GiB, "unknown");
  is(last_failure_in("cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 52,428,800,000 bytes (allocated so "
                     "far: 105,062,531,072 bytes)."),
     "cupy", 52'428'800'000, "unknown");
  is(last_failure_in("RuntimeError: CUDA out of memory. Tried to allocate 512.00 MiB (GPU 0; 8.00 GiB total capacity; "
                     "4.00 GiB already allocated; 100.00 MiB free; 7.00 GiB reserved in total by PyTorch)"),
     "pytorch", 512 * MiB, "fragmentation");
  is(last_failure_in("RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 8.00 GiB total capacity; "
                     "7.00 GiB already allocated; 2.00 MiB free; 30.00 MiB cached)"),
     "pytorch", 20 * MiB, "unknown");
  is(last_failure_in(
         "CUDA out of memory. Tried to allocate 1.00 GiB. GPU 1 has a total capacty of 80.00 GiB of which "
         "12.00 MiB is free. Including non-PyTorch memory, this process has 9.00 GiB memory in use. Of the "
         "allocated memory 8.00 GiB is allocated by PyTorch, and 0 bytes is reserved by PyTorch but unallocated."),
     "pytorch", GiB, "other_processes");
}

TEST_CASE("a log gives the same answer as launchers and editors really save it", "[job_log]") {
  const auto clean = read_file("tests/data/logs/pytorch-oom.log");
  const auto expected = last_failure_in(clean);
  CHECK(expected.at("site") == "/srv/job/serve.py:31 (<module>)");
  const auto with_lines = [&](const std::string& before, const std::string& after) {
    std::string text;
    for (const auto& line : lines_of(clean)) text.append(before).append(line).append(after);
    return text;
  };
  CHECK(last_failure_in(with_lines("[rank3]: ", "\n")) == expected);
  CHECK(last_failure_in(with_lines("2026-01-02T03:04:05Z \x1b[31m", "\x1b[0m\r\n")) == expected);
  auto wrapped = clean;
  wrapped[wrapped.find(" of which")] = '\n';
  CHECK(last_failure_in(wrapped) == expected);
}

TEST_CASE("a log's report quotes the line, and ends with the cause", "[job_log]") {
  const auto run = run_gpuinfo("snapshot tests/data/logs/pytorch-oom.log", {});
  CHECK_THAT(run.out, has("serve.py:31   out = model(batch)") && has("gpuinfo run -- COMMAND"));
  CHECK_THAT(lines_of(run.out).back(), has("larger than the card"));
}

TEST_CASE("a log without such a message is no pass", "[job_log]") {
  const Folder folder;
  for (const auto* text :
       {"epoch 1\ndone\n", "Allocator (gpu_host_bfc) ran out of memory trying to allocate 3.00GiB\n"}) {
    const auto run = run_gpuinfo("snapshot " + folder.write("job.log", text), {});
    CHECK(run.exit_code == 2);
    CHECK_THAT(unwrapped(run.err), has("no out-of-memory message") && has("gpuinfo run -- COMMAND"));
  }
}

}  // namespace testing
