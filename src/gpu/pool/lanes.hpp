#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "gpu/pool/block_heap.hpp"
#include "gpuinfo/stream.hpp"

namespace gpuinfo::pool {

// Ties a heap's lanes to streams, and finds out when their freed blocks are safe for others. Freeing costs no driver
// call: streams are asked only when the pool would otherwise have to grow.
class Lanes {
 public:
  explicit Lanes(BlockHeap& heap) : heap_{&heap}, streams_(1) {}

  Lane lane_of(const std::shared_ptr<StreamState>& stream) {
    if (stream.get() != recent_stream_) look_up(stream);
    return recent_lane_;
  }

  // Settles what the streams have finished with, without waiting. The asking lane's own blocks stay as they are.
  void settle_finished(Lane asking);

  void wait_for(Lane lane) const;
  void wait_and_settle_all();

 private:
  struct Entry {
    std::shared_ptr<StreamState> stream;
    std::optional<Event> fence;  // a stream that is never idle still passes this
  };

  void look_up(const std::shared_ptr<StreamState>& stream);
  void reclaim_retired_lanes();

  BlockHeap* heap_;
  std::vector<Entry> streams_;  // by lane
  std::unordered_map<const StreamState*, Lane> lanes_{{nullptr, settled_lane}};
  std::vector<Lane> vacant_;
  std::size_t reclaim_at_ = 16;
  const StreamState* recent_stream_ = nullptr;
  Lane recent_lane_ = settled_lane;
};

}  // namespace gpuinfo::pool
