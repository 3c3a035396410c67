// These run on the stand-in and, unchanged, on a real GPU, which is how the stand-in's fidelity is checked.

#include <random>

#include "core/threads.hpp"
#include "gpu/native.hpp"
#include "gpu/stream_state.hpp"
#include "gpuinfo/module.hpp"
#include "load/task_kernels.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

namespace gpuinfo {
namespace {

// Releasing the device makes the stand-in abort if anything has leaked.
struct OnDevice {
  OnDevice() { set_device(ordinal); }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { release_device(ordinal); }

  CudaOrdinal ordinal{device_count() - 1};
};

constexpr std::size_t page_words = 2 * MiB / sizeof(std::uint64_t);

}  // namespace

TEST_CASE_METHOD(OnDevice, "each thread has its own current device", "[library]") {
  CudaOrdinal in_new_thread{-1};
  run_on_threads(1, [&](std::size_t) { in_new_thread = current_device(); });
  CHECK(in_new_thread == device_map().ordinal_of(Rank{0}));
  CHECK(current_device() == ordinal);
  CHECK_THROWS_AS(set_device(CudaOrdinal{device_count()}), UsageError);
  CHECK_THROWS_AS(set_device(Rank{-1}), UsageError);
  CHECK(current_device() == ordinal);
  release_device(in_new_thread);
}

TEST_CASE_METHOD(OnDevice, "an owned context is current only when made so", "[library]") {
  const auto primary = ContextView::current();
  {
    const Context own{ordinal};
    CHECK(ContextView::current() == primary);
    CHECK(own != primary);
    const ScopedContext scope{own.view()};
    CHECK(own == ContextView::current());
    CHECK(Stream{}.context() == own.view());
    CHECK(default_stream().context() == primary);
  }
  CHECK(ContextView::current() == primary);
}

TEST_CASE_METHOD(OnDevice, "a thread's stream is its own, and ends with it", "[library]") {
  std::shared_ptr<StreamState> theirs;
  const Stream* their_default = nullptr;
  run_on_threads(1, [&](std::size_t) {
    theirs = thread_stream(ordinal).state();
    their_default = &default_stream(ordinal);
  });
  CHECK(their_default == &default_stream());
  CHECK(theirs != thread_stream().state());
  CHECK(theirs->retired());

  const auto before = thread_stream().state();
  release_device(ordinal);
  CHECK(thread_stream(ordinal).state() != before);
}

TEST_CASE_METHOD(OnDevice, "a wait with a deadline gives up, and later succeeds", "[library]") {
  load::TaskKernels tasks{device_properties(ordinal)};
  const Stream stream;
  const Event event;
  tasks.close_gate(stream);
  event.record(stream);
  CHECK_FALSE(stream.synchronize_for(Seconds{0.002}));
  CHECK_FALSE(event.synchronize_for(Seconds{0.002}));
  CHECK_FALSE(synchronize_for(ordinal, Seconds{0.002}));
  tasks.open_gate();
  CHECK(synchronize_for(Seconds{10}));
  CHECK(event.reached());
  CHECK(Stream::borrow(stream.native_handle()).idle());
}

TEST_CASE("a stream counts for its device even if another library made the context current", "[library]") {
  const CudaOrdinal ordinal{device_count() - 1};
  CUcontext primary = nullptr;
  cuda().retain_primary_context(&primary, native(ordinal));  // as cudaSetDevice does
  cuda().set_current_context(primary);
  {
    const Stream early;
    {
      load::TaskKernels tasks{device_properties(ordinal)};
      tasks.close_gate(early);
      CHECK_FALSE(synchronize_for(ordinal, Seconds{0.002}));
      tasks.open_gate();
      early.synchronize();
    }
    release_device(ordinal);
    CHECK_THROWS_AS(early.synchronize(), UsageError);
  }
  cuda().release_primary_context(native(ordinal));
}

TEST_CASE_METHOD(OnDevice, "freed memory goes back to its own stream at once, and to others only later", "[library]") {
  load::TaskKernels tasks{device_properties(ordinal)};
  const Stream first;
  const Stream second;
  for (const bool pinned : {false, true}) {
    Pool pool{pinned ? pinned_memory_source() : device_memory_source()};
    auto* block = pool.allocate(2 * MiB, first);
    pool.free(pool.allocate(2 * MiB, second));
    tasks.close_gate(first);
    pool.free(block);
    auto* other = pool.allocate(2 * MiB, second);
    CHECK(other != block);
    CHECK(pool.allocate(2 * MiB, second) != block);
    // The host could write to pinned memory before even the same stream has finished with it.
    CHECK((pool.allocate(2 * MiB, first) == block) == !pinned);
    tasks.open_gate();
  }
}

TEST_CASE_METHOD(OnDevice, "a stream that is never idle still gives up what it has finished with", "[library]") {
  load::TaskKernels tasks{device_properties(ordinal)};
  const Stream busy;
  const Stream other;
  Pool pool{device_memory_source()};
  auto* block = pool.allocate(2 * MiB, busy);
  tasks.close_gate(busy);
  pool.free(block);
  CHECK(pool.allocate(2 * MiB, other) != block);
  tasks.open_gate();
  busy.synchronize();
  tasks.close_gate(busy);
  CHECK(pool.allocate(2 * MiB, other) == block);
  tasks.open_gate();
}

TEST_CASE_METHOD(OnDevice, "a block with two holders waits for the streams of both", "[library]") {
  load::TaskKernels tasks{device_properties(ordinal)};
  const Stream first;
  const Stream second;
  Buffer<> buffer{device_pool(), MiB, first};
  const auto* pointer = buffer.take_pointer();
  tasks.kernels().launch(first, {}, kernels::Spin{20'000'000});
  buffer.reset(first);
  device_pool().free(pointer, second);
  CHECK(first.idle());
}

TEST_CASE_METHOD(OnDevice, "buffers outlive their streams, of which there may be any number", "[library]") {
  std::vector<Buffer<>> kept;
  for (int i = 0; i < 200; ++i) {
    const Stream brief;
    kept.emplace_back(device_pool(), 1000, brief);
    device_pool().free(device_pool().allocate(MiB, brief));
  }
  CHECK(device_pool().statistics().allocated_bytes == 2 * MiB);
  kept.clear();
  CHECK(device_pool().collect_garbage() == 2 * MiB);
}

TEST_CASE_METHOD(OnDevice, "the driver's memory is adopted, and running out is a typed error", "[library]") {
  CUdeviceptr foreign = 0;
  cuda().allocate(&foreign, MiB);
  CHECK_THROWS_AS(device_pool().adopt(pointer_to(foreign + 256), 256), UsageError);
  device_pool().adopt(pointer_to(foreign), MiB);
  CHECK(device_pool().blocks().at(0).adopted);
  device_pool().free(pointer_to(foreign));
  CHECK_THROWS_AS(device_pool().allocate(2 * memory_info().total_bytes), OutOfMemoryError);
  CHECK(Buffer<float>{device_pool(), 3}.size_bytes() == 12);
}

TEST_CASE_METHOD(OnDevice, "a pool that is destroyed waits before it deletes adopted memory", "[library]") {
  load::TaskKernels tasks{device_properties(ordinal)};
  const Stream stream;
  std::byte memory{};
  bool idle_when_deleted = false;
  {
    Pool pool{device_memory_source(), &stream};
    pool.adopt(&memory, 1, [&](void*) { idle_when_deleted = stream.idle(); });
    tasks.kernels().launch(stream, {}, kernels::Spin{20'000'000});
  }
  CHECK(idle_when_deleted);
}

TEST_CASE_METHOD(OnDevice, "threads share a pool, and every buffer keeps its data", "[library]") {
  load::TaskKernels tasks{device_properties(ordinal)};
  run_on_threads(4, [&](std::size_t thread) {
    const ScopedContext scope{ordinal};
    std::mt19937_64 random{thread};
    std::vector<std::pair<Buffer<std::uint64_t>, std::uint64_t>> slots(8);
    for (int step = 0; step < 300; ++step) {
      auto& [buffer, key] = slots[random() % slots.size()];
      if (buffer.size() > 0) tasks.verify(thread_stream(), buffer.span(), key);
      buffer = {device_pool(), 1 + (random() % (page_words / 16)), thread_stream()};
      tasks.fill(thread_stream(), buffer.span(), key = random());
      if (step % 100 == 0) device_pool().collect_garbage();
    }
  });
  CHECK(tasks.take_verdict().intact());
  CHECK(device_pool().statistics().locked_buffers == 1);
}

TEST_CASE_METHOD(OnDevice, "a kernel checks its arguments, and outlives its module", "[library][nvrtc]") {
  const auto source = testing::read_file("examples/saxpy.cu");
  const auto& stream = default_stream();
  for (const auto* architecture : {"", "compute_75"}) {
    Module module{compile(source, {.architecture = architecture})};
    const auto saxpy = module.kernel("saxpy", "const float* x, float* y, float a, int n");
    CHECK_THROWS_WITH(module.kernel("absent", ""), has("no kernel named"));
    module.release();

    std::array<float, 2> values{3, 4};
    const Buffer<float> x{device_pool(), 2};
    const Buffer<int> integers{device_pool(), 2};
    stream.copy(x.data(), values.data(), sizeof values);
    CHECK_THROWS_WITH(saxpy.launch(stream, {}, {x, x, 2}), has("4 arguments"));
    CHECK_THROWS_WITH(saxpy.launch(stream, {}, {x, integers, 2, 2}), has("y has to be a writable array of float32"));
    CHECK_THROWS_WITH(saxpy.launch(stream, {}, {x, x, 2, 1e10}), has("fits int32"));
    saxpy.launch(stream, {.block = {2}}, {x, x, 2, 2});
    stream.copy(values.data(), x.data(), sizeof values);
    stream.synchronize();
    CHECK(values == std::array<float, 2>{9, 12});
  }
  CHECK_THROWS_AS(Module{Image{"not code"}}, CompileError);
}

}  // namespace gpuinfo
