#include "gpuinfo/pool.hpp"

#include <map>
#include <random>

#include "core/units.hpp"
#include "gpuinfo/buffer.hpp"
#include "support/catch.hpp"

namespace gpuinfo {
namespace {

// Addresses with no memory behind them, of which it keeps account.
class CountedSource final : public MemorySource {
 public:
  CountedSource(bool joins, std::size_t limit, std::size_t& held) : joins_{joins}, limit_{limit}, held_{held} {}

  [[nodiscard]] Traits traits() const override { return {2 * MiB, joins_}; }
  [[nodiscard]] std::uintptr_t next_address(std::size_t bytes) const override {
    return joins_ ? range_->next_address(bytes) : 0;
  }
  std::vector<Extent> acquire(std::size_t bytes) override {
    if (held_ + bytes > limit_) return {};
    held_ += bytes;
    return range_->acquire(bytes);
  }
  void release(Extent extent) noexcept override {
    held_ -= extent.bytes;
    range_->release(extent);
  }

 private:
  bool joins_;
  std::size_t limit_;
  std::size_t& held_;
  std::unique_ptr<MemorySource> range_ = imaginary_memory_source();
};

// What the pool ought to hold, kept in the plainest way.
struct Reference {
  struct Live {
    void* pointer;
    std::size_t requested;
    std::size_t rounded;
  };
  std::map<std::uintptr_t, Live> live;

  [[nodiscard]] bool add(const Live& block) {
    const auto address = reinterpret_cast<std::uintptr_t>(block.pointer);
    const auto [entry, is_new] = live.emplace(address, block);
    return is_new && address % pool_alignment == 0 &&
           (entry == live.begin() || std::prev(entry)->first + std::prev(entry)->second.rounded <= address) &&
           (std::next(entry) == live.end() || address + block.rounded <= std::next(entry)->first);
  }

  void compare(const Pool& pool, std::size_t held) const {
    PoolStatistics expected;
    for (const auto& [address, block] : live) {
      expected.requested_bytes += block.requested;
      expected.locked_bytes += block.rounded;
    }
    const auto blocks = pool.blocks();
    for (const auto& block : blocks) {
      expected.allocated_bytes += block.bytes;
      if (!live.contains(block.address))
        expected.largest_free_block_bytes = std::max(expected.largest_free_block_bytes, block.bytes);
    }
    const auto actual = pool.statistics();
    REQUIRE(actual.requested_bytes == expected.requested_bytes);
    REQUIRE(actual.locked_bytes == expected.locked_bytes);
    REQUIRE(actual.locked_buffers == live.size());
    REQUIRE(actual.allocated_buffers == blocks.size());
    REQUIRE(actual.allocated_bytes == held);
    REQUIRE(expected.allocated_bytes == held);
    REQUIRE(actual.largest_free_block_bytes == expected.largest_free_block_bytes);
  }
};

void random_operations(std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::size_t held = 0;
  Pool pool{std::make_unique<CountedSource>(seed % 2 == 0, 256 * MiB, held)};
  Reference reference;
  for (int step = 0; step < 3000; ++step) {
    const auto choice = random() % 100;
    if (choice < 54) {
      const auto bytes = 1 + (random() % (std::size_t{64} << (random() % 20)));
      const auto rounded = round_up(round_up(bytes, std::max<std::size_t>(pool.step_bytes(), 1)), pool_alignment);
      try {
        if (!reference.add({pool.allocate(bytes), bytes, rounded})) FAIL("a block overlaps another");
      } catch (const PoolExhaustedError& error) {
        REQUIRE(error.statistics.largest_free_block_bytes < rounded);
      }
    } else if (choice < 97 && !reference.live.empty()) {
      const auto victim =
          std::next(reference.live.begin(), static_cast<std::ptrdiff_t>(random() % reference.live.size()));
      pool.free(reference.live.extract(victim).mapped().pointer);
    } else if (choice == 97) {
      pool.set_step_bytes(random() % 3 * 1000);
    } else if (choice == 98) {
      pool.collect_garbage();
    }
    if (step % 50 == 0) reference.compare(pool, held);
  }
  for (const auto& [address, block] : reference.live) pool.free(block.pointer);
  pool.collect_garbage();
  REQUIRE(held == 0);
  REQUIRE(pool.blocks().empty());
}

}  // namespace

TEST_CASE("the pool agrees with a reference model", "[pool]") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    INFO("seed " << seed);
    random_operations(seed);
  }
}

TEST_CASE("blocks split and merge, and the range grows in place", "[pool]") {
  Pool pool{imaginary_memory_source()};
  auto* first = pool.allocate(MiB);
  auto* second = pool.allocate(1);
  CHECK(second == static_cast<char*>(first) + MiB);
  pool.free(first);
  pool.free(second);
  CHECK(pool.blocks().size() == 1);
  CHECK(pool.allocate(3 * MiB) == first);
  const auto statistics = pool.statistics();
  CHECK(statistics.allocated_bytes == 4 * MiB);
  CHECK(statistics.cache_hits == 1);
  CHECK(statistics.cache_misses == 2);
}

TEST_CASE("misuse is an error that changes nothing", "[pool]") {
  Pool pool{host_memory_source()};
  CHECK(pool.allocate(0) == nullptr);
  pool.free(nullptr);
  auto* kept = static_cast<char*>(pool.allocate(4096));
  auto* freed = pool.allocate(1);
  pool.free(freed);
  const Buffer<int> owned{pool, 1};
  int foreign = 0;
  CHECK_THROWS_WITH(pool.free(kept + 256), has("middle"));
  CHECK_THROWS_WITH(pool.free(&foreign), has("elsewhere"));
  CHECK_THROWS_WITH(pool.free(owned.data()), has("no user lock"));
  CHECK_THROWS_AS(pool.lock(&foreign), UsageError);
  CHECK_THROWS_AS(pool.adopt(kept, 1, [](void*) {}), UsageError);
  CHECK_THROWS_AS(pool.allocate_array<double>(~std::size_t{0} / 4), UsageError);
  CHECK_THROWS_AS(pool.allocate(~std::size_t{0}), OutOfMemoryError);
  CHECK(pool.statistics().locked_bytes == 4096 + 1024);
  pool.free(kept);
  CHECK_THROWS_WITH(pool.free(kept), has("freed already"));
}

TEST_CASE("a block lives while it has either lock", "[pool]") {
  Pool pool{host_memory_source()};
  Buffer<int> buffer{pool, 10};
  auto* pointer = buffer.take_pointer();
  CHECK((pool.blocks().front().buffer_lock && pool.blocks().front().user_lock));
  buffer.reset();
  CHECK(pool.has_user_lock(pointer));
  buffer = Buffer<int>::own(pool, pointer, 10);
  CHECK_FALSE(pool.has_user_lock(pointer));
  buffer = {};
  CHECK(pool.statistics().locked_buffers == 0);
}

TEST_CASE("adopted memory counts, and goes to its deleter once", "[pool]") {
  Pool pool{host_memory_source()};
  std::array<int, 25> foreign{};
  int deletions = 0;
  pool.adopt(foreign.data(), sizeof foreign, [&](void*) { ++deletions; });
  auto buffer = Buffer<int>::own(pool, foreign.data(), foreign.size());
  pool.lock(foreign.data());
  buffer.reset();
  CHECK(pool.statistics().locked_bytes == 100);
  CHECK(deletions == 0);
  pool.unlock(foreign.data());
  CHECK(deletions == 1);
  CHECK(pool.statistics().allocated_bytes == 0);
}

TEST_CASE("at its cap the pool collects and retries, then says why it cannot", "[pool]") {
  Pool pool{host_memory_source()};
  pool.set_cap_bytes(4 * MiB);
  pool.free(pool.allocate(2 * MiB));
  const Buffer<> large{pool, 4 * MiB};
  CHECK(pool.statistics().peak_allocated_bytes == 4 * MiB);
  CHECK_THROWS_WITH(pool.allocate(1), has("Its cap is 4.00 MiB"));
}

}  // namespace gpuinfo
