#include "node/sampling/sampler.hpp"

#include <thread>

#include "node/nvml/device.hpp"
#include "node/nvml/xid_listener.hpp"
#include "process/signals.hpp"

namespace gpuinfo::node {
namespace {

// NVML refreshes most sensors about this often.
constexpr Seconds sample_interval{0.1};

enum class SamplerRequest : std::uint8_t { reading, last_reading };
enum class SamplerMessage : std::uint8_t { sample, xids, part_of_reading, end_of_reading };

class SamplerProcess {
 public:
  SamplerProcess(NvmlIndex index, const SamplerPlan& plan, const Host& host, const process::Channel& channel)
      : index_{index}, plan_{plan}, host_{host}, channel_{channel}, device_{nvml_, index} {
    if (plan.records_telemetry || plan.hears_xids) xids_.emplace(device_);
  }

  void run() {
    try {
      while (serve_once()) {
      }
    } catch (const Error&) {
      send_xids();  // a GPU that falls off the bus raises an Xid just before its queries fail
      throw;
    }
  }

 private:
  // Returns whether to go on.
  bool serve_once() {
    const auto request = channel_.await_request(sample_interval - since_sample_.elapsed());
    process::throw_if_stop_requested();
    const bool last = request == static_cast<std::uint8_t>(SamplerRequest::last_reading);
    since_sample_ = {};
    if (plan_.records_telemetry && send_sample().hardware && last) confirm_slowdown();
    if (request) {
      read_gpu(device_, index_, plan_.topics, host_,
               [&](const Gpu& gpu) { channel_.send(SamplerMessage::part_of_reading, gpu); });
    }
    send_xids();
    if (request) channel_.send(SamplerMessage::end_of_reading);
    return !last;
  }

  Slowdowns send_sample() {
    auto sample = device_.sample();
    sample.time = since_start_.elapsed();
    channel_.send(SamplerMessage::sample, sample);
    return sample.slowdowns.value_or({});
  }

  // The driver also sets HW slowdown briefly while clocks change. A short load has too few samples to tell that from a
  // fault, so take up to three more while the flag stays set.
  void confirm_slowdown() {
    for (int more = 0; more < 3; ++more) {
      std::this_thread::sleep_for(sample_interval);
      if (!send_sample().hardware) return;
    }
  }

  void send_xids() {
    if (!xids_) return;
    if (const auto heard = xids_->take(); !heard.counts.empty() || heard.gap)
      channel_.send(SamplerMessage::xids, heard);
  }

  NvmlIndex index_;
  const SamplerPlan& plan_;
  const Host& host_;
  const process::Channel& channel_;
  driver::Nvml nvml_;
  NvmlDevice device_;
  std::optional<XidListener> xids_;
  Stopwatch since_start_;
  Stopwatch since_sample_;
};

}  // namespace

Sampler::Sampler(process::Supervisor& supervisor, NvmlIndex index, const SamplerPlan& plan, const Host& host)
    : supervisor_{&supervisor},
      reading_{{index}},
      job_{&supervisor.start([&](const process::Channel& channel) { SamplerProcess{index, plan, host, channel}.run(); },
                             [this](std::string_view message) { receive(message); },
                             plan.records_telemetry ? process::JobRole::observer : process::JobRole::work)} {
  request_reading();
}

Sampler::~Sampler() {
  if (ended()) supervisor_->forget(*job_);
}

void Sampler::request_reading() {
  request(static_cast<std::uint8_t>(SamplerRequest::reading));
}

void Sampler::request_last_reading() {
  request(static_cast<std::uint8_t>(SamplerRequest::last_reading));
  finishing_ = true;
}

void Sampler::request(std::uint8_t what) {
  if (finishing_) return;
  answered_ = false;
  reading_ = {{reading_.id.index}};
  job_->worker().request(what);
}

std::optional<Problem> Sampler::problem() const {
  return ended() ? job_->problem() : std::nullopt;
}

void Sampler::receive(std::string_view message) {
  switch (process::wire::take<SamplerMessage>(message)) {
    case SamplerMessage::sample: telemetry_.add(process::wire::decode<Sample>(message)); break;
    case SamplerMessage::xids: telemetry_.add(process::wire::decode<HeardXids>(message)); break;
    case SamplerMessage::part_of_reading: reading_ = process::wire::decode<Gpu>(message); break;
    case SamplerMessage::end_of_reading: answered_ = true; break;
  }
}

}  // namespace gpuinfo::node
