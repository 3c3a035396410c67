#include "c10.hpp"

#include <atomic>
#include <thread>

namespace {
std::atomic<int> report_count{0};
}  // namespace

void c10::reportMemoryUsageToProfiler(void* /*address*/, std::int64_t /*change*/, std::size_t /*allocated*/,
                                      std::size_t /*reserved*/, Device /*device*/) {
  ++report_count;
}

void c10::reportOutOfMemoryToProfiler(std::int64_t /*bytes*/, std::size_t /*allocated*/, std::size_t /*reserved*/,
                                      Device /*device*/) {
  ++report_count;
}

std::vector<at::Tensor> torch::autograd::Engine::execute(const std::vector<Edge>& roots,
                                                         const std::vector<at::Tensor>& /*inputs*/,
                                                         bool /*keeps_graph*/, bool /*creates_graph*/,
                                                         bool /*accumulates*/, const std::vector<Edge>& /*outputs*/) {
  ++pass_count;
  std::vector<at::Tensor> gradients;
  for (const auto& root : roots) std::thread{[&] { gradients.push_back({root.compute()}); }}.join();
  return gradients;
}

extern "C" int torch_report_count() {
  return report_count;
}
