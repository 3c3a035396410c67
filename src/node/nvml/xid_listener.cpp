#include "node/nvml/xid_listener.hpp"

namespace gpuinfo::node {

XidListener::XidListener(const NvmlDevice& device)
    : nvml_{&device.nvml()}, events_{ask<nvml::EventSet>(nvml_->create_event_set)} {
  if (events_) registration_ = nvml_->register_events.attempt(device.handle(), nvml::xid_event, *events_);
}

XidListener::~XidListener() {  // NOLINT(bugprone-exception-escape): the Reading is tested before it is read
  if (events_) nvml_->free_event_set.attempt(*events_);
}

HeardXids XidListener::take() const {
  if (!events_) return {.gap = events_.unknown()};
  if (registration_ != nvml::Result::success) return {.gap = unknown_for(registration_)};
  HeardXids heard;
  for (const Stopwatch draining; draining.elapsed() < Seconds{1};) {
    nvml::EventData event{};
    const auto result = nvml_->wait_for_event.attempt(*events_, &event, 0);
    if (result == nvml::Result::success) {
      ++heard.counts[static_cast<unsigned>(event.data)];
      continue;
    }
    // Only a time-out means that the queue is empty. After any other result, Xids may have been missed.
    if (result != nvml::Result::timeout) heard.gap = unknown_for(result);
    return heard;
  }
  heard.gap = Unknown{"Xids arrived faster than they could be read", true};
  return heard;
}

}  // namespace gpuinfo::node
