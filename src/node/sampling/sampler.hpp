#pragma once

#include <optional>

#include "node/nvml/read_gpu.hpp"
#include "node/sampling/telemetry.hpp"
#include "process/supervisor.hpp"

namespace gpuinfo::node {

struct SamplerPlan {
  Topics topics{};                 // what each requested reading contains
  bool records_telemetry = false;  // also sample the sensors and listen for Xids, all the time
  bool hears_xids = false;         // only the second
};

// A process that keeps NVML open on one GPU, seen from the parent. Its messages arrive while the supervisor runs.
// The sampler is a process and not a thread of the load's worker, for two reasons. Its driver calls would keep that
// worker's heartbeat going, and so hide a hung load. And it has to read the counters after the worker has been killed.
class Sampler {
 public:
  // Requests the first reading. The supervisor must not run after the sampler is gone, unless the sampler has ended.
  Sampler(process::Supervisor& supervisor, NvmlIndex index, const SamplerPlan& plan, const Host& host);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  void request_reading();
  // The sampler then ends. Further requests are ignored.
  void request_last_reading();

  // Whether the last request has been answered, or never will be.
  [[nodiscard]] bool settled() const { return answered_ || ended(); }
  [[nodiscard]] bool ended() const { return job_->ended(); }
  [[nodiscard]] bool answered() const { return answered_; }
  // What ended the sampler early, if anything did.
  [[nodiscard]] std::optional<Problem> problem() const;

  // The answer to the last request. It is partial unless answered() is true.
  [[nodiscard]] const Gpu& reading() const { return reading_; }
  [[nodiscard]] const Telemetry& telemetry() const { return telemetry_; }

 private:
  void request(std::uint8_t what);
  void receive(std::string_view message);

  process::Supervisor* supervisor_;
  Gpu reading_;
  Telemetry telemetry_;
  bool answered_ = false;
  bool finishing_ = false;
  process::Job* job_;
};

}  // namespace gpuinfo::node
