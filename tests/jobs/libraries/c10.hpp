#pragma once

#include <cstdint>
#include <functional>
#include <vector>

// What the tracer stands in for, under PyTorch's own names. tests/frameworks/pytorch_releases checks those.
namespace c10 {
struct Device {
  std::int8_t type;
  std::int8_t index;
};
// NOLINTBEGIN(readability-identifier-naming)
void reportMemoryUsageToProfiler(void* address, std::int64_t change, std::size_t allocated, std::size_t reserved,
                                 Device device);
void reportOutOfMemoryToProfiler(std::int64_t bytes, std::size_t allocated, std::size_t reserved, Device device);
// NOLINTEND(readability-identifier-naming)
}  // namespace c10

namespace at {
struct Tensor {
  void* address;
};
}  // namespace at

namespace torch::autograd {
struct Edge {
  std::function<void*()> compute;
};

struct Engine {
  // Computes each root on another thread.
  std::vector<at::Tensor> execute(const std::vector<Edge>& roots, const std::vector<at::Tensor>& inputs,
                                  bool keeps_graph, bool creates_graph, bool accumulates,
                                  const std::vector<Edge>& outputs);
  int pass_count = 0;
};
}  // namespace torch::autograd
