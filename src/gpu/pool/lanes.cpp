#include "gpu/pool/lanes.hpp"

#include "gpu/stream_state.hpp"

namespace gpuinfo::pool {

void Lanes::look_up(const std::shared_ptr<StreamState>& stream) {
  auto known = lanes_.find(stream.get());
  if (known == lanes_.end()) {
    if (lanes_.size() >= reclaim_at_) reclaim_retired_lanes();
    if (vacant_.empty()) {
      streams_.emplace_back();
      vacant_.push_back(heap_->add_lane());
    }
    known = lanes_.emplace(stream.get(), vacant_.back()).first;
    streams_[vacant_.back()].stream = stream;
    vacant_.pop_back();
  }
  recent_stream_ = stream.get();
  recent_lane_ = known->second;
}

void Lanes::reclaim_retired_lanes() {
  for (std::size_t i = 1; i < streams_.size(); ++i) {
    if (!streams_[i].stream || !streams_[i].stream->retired()) continue;
    const auto lane = static_cast<Lane>(i);
    heap_->settle(lane, false, settled_lane);
    heap_->vacate(lane);
    lanes_.erase(streams_[i].stream.get());
    streams_[i] = {};
    vacant_.push_back(lane);
  }
  recent_stream_ = nullptr;
  recent_lane_ = settled_lane;
  reclaim_at_ = std::max(reclaim_at_, 2 * lanes_.size());
}

void Lanes::settle_finished(Lane asking) {
  for (std::size_t i = 1; i < streams_.size(); ++i) {
    const auto lane = static_cast<Lane>(i);
    if (lane == asking || !heap_->has_free_blocks(lane)) continue;
    auto& [stream, fence] = streams_[i];
    if (stream->idle()) {
      heap_->settle(lane, false, asking);
      fence.reset();
    } else if (!fence || fence->reached()) {
      if (fence) heap_->settle(lane, true, asking);
      fence.reset();
      const ScopedContext scope{stream->context()};
      Event next;
      stream->record(next);
      heap_->fence(lane);
      fence = std::move(next);
    }
  }
}

void Lanes::wait_for(Lane lane) const {
  streams_[lane].stream->synchronize();
}

void Lanes::wait_and_settle_all() {
  for (std::size_t i = 1; i < streams_.size(); ++i) {
    const auto lane = static_cast<Lane>(i);
    if (!heap_->has_free_blocks(lane)) continue;
    wait_for(lane);
    heap_->settle(lane, false, settled_lane);
    streams_[i].fence.reset();
  }
}

}  // namespace gpuinfo::pool
