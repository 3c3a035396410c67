#pragma once

#include <algorithm>

#include "core/units.hpp"
#include "gpu/builtin_kernels.hpp"
#include "gpuinfo/buffer.hpp"
#include "gpuinfo/device.hpp"
#include "kernels/sweep.hpp"

namespace gpuinfo::load {

// Pushes everything out of L2 by reading a buffer several times its size. CUDA has no call that does this.
class CacheEvictor {
 public:
  // The buffer is four times the size of L2. It shrinks, down to twice L2, to take at most half of
  // `allowed_bytes`.
  CacheEvictor(const DeviceProperties& device, const Stream& stream, std::uint64_t allowed_bytes)
      : zeros_{device_pool(),
               round_up(std::clamp(allowed_bytes / 2, least_bytes(device), 2 * least_bytes(device)) /
                            sizeof(kernels::WordPair),
                        kernels::block_threads),
               stream} {
    stream.fill(zeros_.data(), 0, zeros_.size_bytes());
  }

  void evict(const BuiltinKernels& memtest_kernels, const Stream& stream) const {
    memtest_kernels.launch(stream, {zeros_.size() / kernels::block_threads, kernels::block_threads},
                           kernels::EvictCache{zeros_.data()});
  }

  static std::uint64_t least_bytes(const DeviceProperties& device) {
    return 2 * (device.memory.l2_bytes > 0 ? static_cast<std::uint64_t>(device.memory.l2_bytes) : 8 * MiB);
  }

 private:
  Buffer<kernels::WordPair> zeros_;
};

}  // namespace gpuinfo::load
