#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/reading.hpp"
#include "driver/nvml.hpp"
#include "node/gpu.hpp"
#include "node/sampling/telemetry.hpp"

namespace gpuinfo::node {

Unknown unknown_for(nvml::Result result);

// Empty for success; otherwise the reason why the query has no answer. Throws if the GPU is lost or needs a reset, or
// if the worker has been asked to stop.
std::optional<Unknown> refusal(const char* call, nvml::Result result);

// Calls an NVML function whose last argument receives the answer.
template <class Answer, class Function, class... Arguments>
Reading<Answer> ask(const Function& function, Arguments... arguments) {
  Answer answer{};
  if (auto unknown = refusal(function.name(), function.attempt(arguments..., &answer))) return *std::move(unknown);
  return answer;
}

template <class Function, class... Arguments>
Reading<std::string> ask_text(const Function& function, Arguments... arguments) {
  std::array<char, nvml::text_capacity + 1> text{};
  const auto result = function.attempt(arguments..., text.data(), nvml::text_capacity);
  if (auto unknown = refusal(function.name(), result)) return *std::move(unknown);
  return std::string{text.data()};
}

PciAddress address_in(nvml::PciInfo info);

Versions read_versions(const driver::Nvml& nvml);

struct NvLink {
  unsigned number = 0;
  bool active = false;
};

// A GPU or a MIG instance, read through NVML.
class NvmlDevice {
 public:
  // Throws if the GPU is lost, or this process may not open it.
  NvmlDevice(const driver::Nvml& nvml, NvmlIndex index);

  [[nodiscard]] const driver::Nvml& nvml() const { return *nvml_; }
  [[nodiscard]] nvml::Device handle() const { return handle_; }

  [[nodiscard]] Reading<std::string> name() const;
  [[nodiscard]] Reading<Uuid> uuid() const;
  [[nodiscard]] Reading<PciAddress> pci_address() const;
  [[nodiscard]] Reading<ComputeCapability> compute_capability() const;
  [[nodiscard]] Reading<unsigned> minor_number() const;
  [[nodiscard]] Reading<bool> mig_enabled() const;
  [[nodiscard]] std::vector<NvmlDevice> mig_instances() const;

  [[nodiscard]] MemoryUse memory() const;
  [[nodiscard]] Reading<double> temperature_celsius() const;
  [[nodiscard]] Reading<double> threshold_celsius(nvml::Threshold threshold) const;
  [[nodiscard]] Load load() const;
  [[nodiscard]] Sample sample() const;
  [[nodiscard]] Reading<double> field(nvml::Field field, unsigned scope = 0) const;
  [[nodiscard]] Reading<ComputeMode> compute_mode() const;
  [[nodiscard]] Reading<std::string> virtualization() const;
  [[nodiscard]] Modes modes() const;
  [[nodiscard]] Reading<double> clock_hertz(nvml::Clock clock) const;
  [[nodiscard]] Reading<double> max_clock_hertz(nvml::Clock clock) const;
  [[nodiscard]] Clocks clocks() const;
  [[nodiscard]] PcieLink link() const;
  [[nodiscard]] PowerAndCooling power_and_cooling() const;
  [[nodiscard]] Reading<std::uint64_t> ecc_errors(nvml::EccError kind) const;
  [[nodiscard]] Ecc ecc() const;
  [[nodiscard]] Reading<RowRemapping> row_remapping() const;
  [[nodiscard]] Reading<RetiredPages> retired_pages() const;
  [[nodiscard]] Reading<Slowdowns> slowdowns() const;
  [[nodiscard]] Reading<Recovery> recovery() const;
  [[nodiscard]] Reading<Fabric> fabric() const;
  [[nodiscard]] Reading<std::vector<NvLink>> nvlinks() const;
  [[nodiscard]] Reading<bool> inforom_valid() const;  // reads the flash, which takes 70 ms on an H100
  [[nodiscard]] Health health() const;
  [[nodiscard]] Reading<std::string> serial_number() const;
  [[nodiscard]] Reading<std::string> vbios_version() const;

  // Each process once, the largest first. Of GpuProcess::host, only the PID is filled in.
  [[nodiscard]] Reading<std::vector<GpuProcess>> processes() const;

 private:
  NvmlDevice(const driver::Nvml* nvml, nvml::Device handle) : nvml_{nvml}, handle_{handle} {}

  const driver::Nvml* nvml_;
  nvml::Device handle_ = nullptr;
};

}  // namespace gpuinfo::node
