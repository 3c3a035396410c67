// Each kernel that verifies data has to report a bad word that was planted. On a GPU, this tests the device code.

#include "diagnostics/memtest/gpu_memory.hpp"
#include "diagnostics/peer/exchange.hpp"
#include "kernels/bench.hpp"
#include "kernels/images.hpp"
#include "load/task_kernels.hpp"
#include "support/catch.hpp"

namespace gpuinfo {
namespace {

// Needs more blocks than the tally has lanes. The number is odd, so that ReadWords' last block covers a single tile.
constexpr std::uint64_t planted_words = 141 * kernels::bench_tile_words;
constexpr std::array<std::uint64_t, 4> planted_places{0, 1, 40'001, planted_words - 1};

void flip_lowest_bit(std::uint64_t* on_device) {
  std::uint64_t word = 0;
  default_stream().copy(&word, on_device, sizeof word);
  default_stream().synchronize();
  word ^= 1U;
  default_stream().copy(on_device, &word, sizeof word);
  default_stream().synchronize();
}

void expect_verdict(load::TaskKernels& tasks, std::uint64_t bad) {
  const auto verdict = tasks.take_verdict();
  CHECK(verdict.bad == bad);
  CHECK(verdict.verified == verdict.planned);
}

template <class Real>
void expect_wrong_answer_to_show(load::TaskKernels& tasks, const BuiltinKernels& bench) {
  using namespace kernels;
  std::array<std::uint64_t, fma_seeds> expected{};
  for (unsigned seed = 0; auto& result : expected)
    result = multiply_add_chains(seed++, most_fma_steps, fma_factor<Real>, fma_addend<Real>);
  const Buffer<std::uint64_t> on_device{device_pool(), expected.size()};
  default_stream().copy(on_device.data(), expected.data(), sizeof expected);
  for (const unsigned bad : {0U, bench_threads / fma_seeds}) {
    bench.launch(default_stream(), {1, bench_threads},
                 MultiplyAdd<Real>{most_fma_steps, fma_factor<Real>, fma_addend<Real>, on_device.data(),
                                   tasks.tally_for(bench_threads)});
    expect_verdict(tasks, bad);
    flip_lowest_bit(&on_device.span()[1]);
  }
}

}  // namespace

TEST_CASE("the benchmarks' kernels each report a planted bad word", "[kernels]") {
  using namespace kernels;
  const auto& stream = default_stream();
  load::TaskKernels tasks{device_properties(current_device())};
  const BuiltinKernels bench{gpuinfo_bench_image};
  const Buffer<std::uint64_t> data{device_pool(), planted_words};
  const Buffer<std::uint64_t> sum{device_pool(), planted_words};
  const auto shape_for = [](std::uint64_t pairs) {
    return LaunchShape{divide_up(planted_words, 2 * pairs * bench_threads), bench_threads};
  };
  tasks.fill(stream, data.span(), 7);
  bench.launch(stream, shape_for(Triad::pairs), Triad{sum.data(), data.data(), data.data()});

  for (std::uint64_t bad = 0; bad <= planted_places.size(); ++bad) {
    if (bad > 0) {
      for (const auto* buffer : {&data, &sum}) flip_lowest_bit(&buffer->span()[planted_places.at(bad - 1)]);
    }
    tasks.verify(stream, data.span(), 7);
    expect_verdict(tasks, bad);
    bench.launch(stream, shape_for(ReadWords::pairs),
                 ReadWords{data.data(), planted_words, 7, tasks.tally_for(planted_words)});
    expect_verdict(tasks, bad);
    bench.launch(stream, shape_for(VerifyTriad::pairs), VerifyTriad{sum.data(), 7, 7, tasks.tally_for(planted_words)});
    expect_verdict(tasks, bad);
  }
  expect_wrong_answer_to_show<float>(tasks, bench);
  expect_wrong_answer_to_show<double>(tasks, bench);
}

TEST_CASE("the memory test's kernels each report a planted bad word", "[kernels]") {
  using namespace kernels;
  memtest::GpuMemory memory{device_properties(current_device()), GiB};
  const Buffer<std::uint64_t> words{device_pool(), planted_words + 4};  // the last tile is cut short
  memory.attach(words.span());
  for (const auto action : {Action::verify, Action::invert, Action::half_step}) {
    for (const auto data : {Data::unique, Data::own_address}) {
      for (const auto word : {planted_places[2], planted_words + 3}) {
        const Pattern pattern{.key = 5, .data = data, .group_shift = 2};
        memory.sweep({Action::write, pattern}, {0, words.size()}, 0);
        memory.flip({word, 1});
        const auto findings = memory.sweep({action, pattern, Order::ascending, 1}, {0, words.size()}, 0);
        CHECK(findings.verified_words == words.size());
        REQUIRE(findings.mismatches.size() == 1);
        CHECK(findings.mismatches.front().word == word);
      }
    }
  }
  for (const auto kind : {memtest::OnChip::shared_memory, memtest::OnChip::registers, memtest::OnChip::l2})
    CHECK(memory.test_on_chip({kind, 5}).all_verified);  // which includes finding a flip of its own
}

TEST_CASE("a GPU can be both ends of the peer transfers", "[library]") {
  constexpr std::uint64_t bytes = 4 * MiB;
  peer::Exchange exchange{{CudaOrdinal{0}, CudaOrdinal{0}}, bytes, [](const std::vector<std::size_t>&) {}};
  REQUIRE(exchange.connect(0, 1));
  std::array directions{peer::Direction{0, 1, true, bytes}, peer::Direction{1, 0, true, bytes}};
  for (const auto method : peer::all_methods) {
    for (auto& direction : directions) {
      exchange.run_disjoint(std::array{&direction}, method);
      CHECK(direction.by(method).data.verified == bytes / sizeof(std::uint64_t));
      CHECK(direction.by(method).bytes_per_second(bytes).value_or(0) > 0);
    }
    CHECK(exchange.run_all_at_once(directions, method).size() == 2);
  }
  for (const auto& direction : directions) CHECK(direction.all_at_once.data.intact());
}

}  // namespace gpuinfo
