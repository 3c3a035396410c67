#pragma once

#include <functional>
#include <memory>

#include "gpuinfo/stream.hpp"

namespace gpuinfo {

// Work that was captured from a stream in place of being run, and can be replayed.
class Graph {
 public:
  Graph(const Stream& stream, const std::function<void()>& enqueue);

  void launch(const Stream& stream) const;

 private:
  struct Destroy {
    void operator()(void* executable) const noexcept;
  };

  std::unique_ptr<void, Destroy> executable_;
};

}  // namespace gpuinfo
