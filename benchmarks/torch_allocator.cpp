// Prints PyTorch's seconds for a free and an allocation on alloc-test's workload, which is drawn beforehand here too.

#include <c10/cuda/CUDACachingAllocator.h>

#include <chrono>
#include <cstdio>
#include <random>
#include <vector>

int main() {
  namespace allocator = c10::cuda::CUDACachingAllocator;
  constexpr std::size_t pairs = 500'000;
  std::mt19937_64 random{1};
  const auto size = [&] { return 256 + (random() % (std::size_t{256} << (random() % 15))); };

  allocator::init(1);
  std::vector<void*> slots(10'000);
  for (auto& slot : slots) slot = allocator::raw_alloc(size());
  std::chrono::duration<double> elapsed{};
  for (int phase = 0; phase < 2; ++phase) {  // the first warms up
    std::vector<std::pair<void**, std::size_t>> steps(pairs);
    for (auto& step : steps) step = {&slots[random() % slots.size()], size()};
    const auto start = std::chrono::steady_clock::now();
    for (const auto& [slot, bytes] : steps) {
      allocator::raw_delete(*slot);
      *slot = allocator::raw_alloc(bytes);
    }
    elapsed = std::chrono::steady_clock::now() - start;
  }
  std::printf("%g\n", elapsed.count() / pairs);
}
