#include "cli/simulated.hpp"

namespace testing {

TEST_CASE("alloc-test finds the capacity and times three allocators", "[allocation]") {
  for (const auto* card : {"", R"("features": ["memory_pools"])"}) {
    const auto run = Simulated{one_gpu(card)}.json("alloc-test --iterations 300 -v");
    INFO(run.out << run.err);
    CHECK(run.json().at("status") == "pass");
    const auto gpu = run.device();
    CHECK(gpu.at("largest_allocation_bytes") == gpu.at("free_bytes"));
    CHECK_FALSE(gpu.at("buffers").empty());
    REQUIRE(gpu.at("allocators").size() == 3);
    for (std::size_t i = 0; const auto* name : {"pool", "driver", "driver_async"}) {
      const auto allocator = gpu.at("allocators").at(i++);
      CHECK(allocator.at("name") == name);
      CHECK(allocator.at("seconds_per_pair") > 0);
      CHECK(allocator.at("peak_reserved_bytes") >= allocator.at("peak_requested_bytes"));
    }
  }
}

TEST_CASE("alloc-test is polite, and notices what the driver withholds or spills", "[allocation]") {
  const auto busy = Simulated{"busy"}.json("alloc-test --iterations 50");
  CHECK(busy.exit_code == 0);
  CHECK(busy.device().at("obtainable_bytes") <= 64 * MiB / 20);
  const auto withheld = Simulated{one_gpu(R"("offered_bytes": 134217728, "withheld_bytes": 20971520)")}.json(
      "alloc-test --iterations 50");
  CHECK(withheld.device().at("largest_allocation_bytes") == 106 * MiB);
  CHECK(withheld.status("alloc.capacity") == "warn");
  CHECK(
      Simulated{one_gpu(R"("features": ["overcommit"])")}.json("alloc-test --iterations 50").status("alloc.recovery") ==
      "warn");
  CHECK(Simulated{one_gpu(R"("offered_bytes": 4194304)")}.json("alloc-test").exit_code == 4);
}

TEST_CASE("alloc-test finds the capacity to the page, however far it is below the free memory", "[allocation]") {
  // The search takes single steps for 32 pages, and longer strides from there.
  for (const std::uint64_t withheld_pages : {1U, 31U, 32U, 33U, 100U}) {
    CAPTURE(withheld_pages);
    const auto withheld_bytes = withheld_pages * 2 * MiB;
    const auto gpu =
        Simulated{one_gpu(R"("offered_bytes": 268435456, "withheld_bytes": )" + std::to_string(withheld_bytes))}
            .json("alloc-test --iterations 9 --buffers 10")
            .device();
    const auto expected_bytes = gpu.at("free_bytes").get<std::uint64_t>() - withheld_bytes;
    CHECK(gpu.at("largest_allocation_bytes") == expected_bytes);
    CHECK(gpu.at("obtainable_bytes") == expected_bytes);
  }
}

TEST_CASE("alloc-test answers whether a size fits, and fails on wrong data or a leak", "[allocation]") {
  CHECK(Simulated{"healthy"}.json("alloc-test --size 29999999").status("alloc.fits") == "pass");
  CHECK(Simulated{"healthy"}.json("alloc-test --size 33MiB").exit_code == 1);
  CHECK(Simulated{"cannot-allocate"}.json("alloc-test --size 20MiB").exit_code == 1);
  CHECK(Simulated{one_gpu(R"("stuck_bits": [{"offset": 9437184, "bit": 63}])")}
            .json("alloc-test --size 20MiB")
            .exit_code == 1);
  CHECK(Simulated{one_gpu(R"("defects": ["ignores_events"])")}
            .json("alloc-test --iterations 500")
            .status("alloc.churn") == "fail");
  CHECK(Simulated{one_gpu(R"("defects": ["corrupts_downloads"])")}
            .json("alloc-test --iterations 5")
            .status("alloc.pinned") == "fail");
  CHECK(Simulated{one_gpu(R"("defects": ["leaks_memory"], "offered_bytes": 268435456)")}
            .json("alloc-test --iterations 50 --buffers 100")
            .status("alloc.leak") == "fail");
}

TEST_CASE("alloc-test replays a snapshot", "[allocation]") {
  const Simulated node{one_gpu(R"("offered_bytes": 4294967296)")};
  const auto pool = node.json("alloc-test --trace tests/data/snapshots/streams.pickle").device().at("allocators").at(0);
  CHECK(pool.at("peak_requested_bytes") == 873528360);
  CHECK(pool.at("peak_reserved_bytes") <= 1.10 * 873528360);
  CHECK(Simulated{"healthy"}.json("alloc-test --trace tests/data/snapshots/streams.pickle").exit_code == 4);
  CHECK(node.json("alloc-test --trace README.md").exit_code == 2);
}

TEST_CASE("stream-test passes a sound driver, and draws the overlap", "[streams]") {
  const Simulated node{"healthy"};
  const auto report = node.json("stream-test").json();
  CHECK(report.at("checks").size() == 18);
  for (const auto& check : report.at("checks")) CHECK(check.at("status") == "pass");
  CHECK(report.at("devices").at(0).at("streams").at("latencies").size() == 5);
  CHECK_THAT(node.table("stream-test").out, has("host to device |####"));
}

TEST_CASE("each stream check fails when its rule is broken", "[streams]") {
  const std::map<std::string, std::string> checks{{"reorders_kernels", "order"},
                                                  {"ignores_events", "events"},
                                                  {"ignores_legacy_stream", "legacy"},
                                                  {"blocks_on_legacy_stream", "non_blocking"},
                                                  {"drops_other_threads_kernels", "per_thread"},
                                                  {"serial_kernels", "concurrent_kernels"},
                                                  {"serial_copies", "copy_overlap"},
                                                  {"one_copy_direction", "both_directions"},
                                                  {"ignores_priorities", "priority"},
                                                  {"early_callbacks", "callbacks"},
                                                  {"forgets_graph_nodes", "graph"},
                                                  {"claims_idle", "pool_reuse"},
                                                  {"corrupts_uploads", "copy_data"}};
  for (const auto& [defect, check] : checks) {
    const auto run = Simulated{one_gpu(R"("defects": [")" + defect + R"("])")}.json("stream-test");
    INFO(defect << run.err);
    CHECK(run.exit_code == 1);
    CHECK(run.status("stream." + check) == "fail");
  }
}

TEST_CASE("what explains a lack of overlap is named, and is no failure", "[streams]") {
  const auto blocking = Simulated{"healthy"}.json("stream-test", {{"CUDA_LAUNCH_BLOCKING", "1"}});
  CHECK(blocking.exit_code == 0);
  CHECK_THAT(blocking.message("stream.concurrent_kernels"), has("CUDA_LAUNCH_BLOCKING"));
  CHECK(blocking.status("stream.events") == "skip");
  CHECK(Simulated{one_gpu(R"("offered_bytes": 268435456, "link_generation": 1, "link_width": 1)")}
            .json("stream-test")
            .exit_code == 0);
  CHECK(
      Simulated{
          one_gpu(
              R"("features": ["integrated"], "offered_bytes": 268435456, "defects": ["ignores_priorities"], "processes": [{"pid": 9}])")}
          .json("stream-test")
          .exit_code == 0);
  const auto one_queue = Simulated{one_gpu(R"("defects": ["serial_kernels"])")}.json(
      "stream-test", {{"CUDA_DEVICE_MAX_CONNECTIONS", "1"}});
  CHECK(one_queue.exit_code == 0);
  CHECK_THAT(one_queue.message("stream.concurrent_kernels"), has("CUDA_DEVICE_MAX_CONNECTIONS"));
  CHECK(Simulated{one_gpu(R"("copy_engines": 1)")}.json("stream-test").status("stream.both_directions") == "skip");
  CHECK(Simulated{one_gpu(R"("defects": ["ignores_priorities"], "processes": [{"pid": 9}])")}
            .json("stream-test")
            .status("stream.priority") == "warn");
}

}  // namespace testing
