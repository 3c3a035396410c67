#include "gpu/graph.hpp"

#include "gpu/native.hpp"

namespace gpuinfo {

Graph::Graph(const Stream& stream, const std::function<void()>& enqueue) {
  const ScopedContext scope{stream.context()};
  CUgraph graph = nullptr;
  const auto destroy = [](CUgraph* captured) {
    if (*captured != nullptr) cuda().destroy_graph.attempt(*captured);
  };
  const std::unique_ptr<CUgraph, decltype(destroy)> owner{&graph};

  cuda().begin_capture(native(stream), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    enqueue();
  } catch (...) {
    cuda().end_capture.attempt(native(stream), &graph);
    throw;
  }
  cuda().end_capture(native(stream), &graph);
  CUgraphExec executable = nullptr;
  cuda().instantiate_graph(&executable, graph, 0);
  executable_.reset(executable);
}

void Graph::Destroy::operator()(void* executable) const noexcept {
  cuda().destroy_executable_graph.attempt(static_cast<CUgraphExec>(executable));
}

void Graph::launch(const Stream& stream) const {
  const ScopedContext scope{stream.context()};
  cuda().launch_graph(static_cast<CUgraphExec>(executable_.get()), native(stream));
}

}  // namespace gpuinfo
