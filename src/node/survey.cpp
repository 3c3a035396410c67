#include "node/survey.hpp"

#include <algorithm>
#include <map>

#include "core/remedies.hpp"
#include "driver/cuda.hpp"
#include "node/host/pci_bus.hpp"
#include "node/join.hpp"
#include "node/nvml/device.hpp"
#include "node/visibility.hpp"

namespace gpuinfo::node {
namespace {

struct NvmlInventory {
  Versions versions;
  int gpu_count = 0;
};

struct CudaListing {
  std::string version;
  std::vector<CudaDevice> devices;
};

void list_cuda_devices(const process::Channel& channel) {
  int version = 0;
  driver::cuda().driver_version(&version);
  std::vector<DeviceProperties> properties(static_cast<std::size_t>(device_count()));
  for (int ordinal = 0; auto& device : properties) device = device_properties(CudaOrdinal{ordinal++});

  const DeviceMap map{properties};
  CudaListing listing{driver::cuda_version_text(version), {}};
  for (int position = 0; const auto& device : properties) {
    const CudaOrdinal ordinal{position++};
    listing.devices.push_back({ordinal, map.rank_of(ordinal), device});
  }
  channel.send(listing);
}

// Jetson's and WSL's GPUs are not on the PCI bus.
bool shows_a_gpu(const Host& host) {
  return !read_pci_gpus(host).value_or({}).empty() || host.exists("/proc/driver/nvidia") ||
         host.exists("/dev/nvidiactl") || host.exists("/dev/nvgpu") || host.exists("/dev/dxg");
}

class Surveyor {
 public:
  Surveyor(const Scope& scope, const Topics& topics) : scope_{scope}, topics_{topics}, supervisor_{scope.deadlines} {}

  Node run() && {
    start_inventory();
    if (topics_.cuda || scope_.selection.needs_cuda()) start_cuda_listing();
    supervisor_.run_until([&] { return nvml_is_done(); });
    note_nvml_problems();

    if (cuda_job_ == nullptr && nvml_left_gaps()) start_cuda_listing();
    if (cuda_job_ != nullptr) {
      supervisor_.run_until([&] { return cuda_job_->ended(); });
      add_cuda_listing();
    }
    if (node_.gpus.empty()) throw_problem(why_no_gpu());
    return std::move(node_);
  }

 private:
  // The parent and the first worker both call this, and must get the same answer.
  [[nodiscard]] std::vector<NvmlIndex> indices_to_read(int gpu_count) const {
    std::vector<NvmlIndex> indices;
    for (int i = 0; i < gpu_count; ++i) {
      if (topics_.cuda || scope_.selection.may_include(NvmlIndex{i}, gpu_count)) indices.push_back(NvmlIndex{i});
    }
    return indices;
  }

  void read_and_send(const driver::Nvml& nvml, NvmlIndex index, const process::Channel& channel) const {
    read_gpu(NvmlDevice{nvml, index}, index, topics_, scope_.host, [&](const Gpu& gpu) { channel.send(gpu); });
  }

  // The worker that counts the GPUs goes on to read the first, so a single GPU costs a single nvmlInit.
  void start_inventory() {
    const auto work = [this](const process::Channel& channel) {
      const driver::Nvml nvml;
      unsigned count = 0;
      nvml.device_count(&count);
      channel.send(NvmlInventory{read_versions(nvml), static_cast<int>(count)});
      const auto indices = indices_to_read(static_cast<int>(count));
      if (!indices.empty()) read_and_send(nvml, indices.front(), channel);
    };
    inventory_job_ = &supervisor_.start(work, [this](std::string_view message) {
      if (std::exchange(counted_, true)) {
        store_gpu(message);
      } else {
        start_readers(process::wire::decode<NvmlInventory>(message));
      }
    });
  }

  void start_readers(const NvmlInventory& inventory) {
    node_.versions = inventory.versions;
    for (int i = 0; i < inventory.gpu_count; ++i) node_.gpus.push_back({{NvmlIndex{i}}});
    for (const auto index : indices_to_read(inventory.gpu_count)) {
      const auto work = [this, index](const process::Channel& channel) {
        read_and_send(driver::Nvml{}, index, channel);
      };
      auto* job = readers_.empty() ? inventory_job_
                                   : &supervisor_.start(work, [this](std::string_view message) { store_gpu(message); });
      readers_.emplace(index, job);
    }
  }

  void store_gpu(std::string_view message) {
    auto gpu = process::wire::decode<Gpu>(message);
    if (!nvml_closed_ && gpu.id.index) gpu_at(*gpu.id.index) = std::move(gpu);
  }

  Gpu& gpu_at(NvmlIndex index) { return node_.gpus.at(static_cast<std::size_t>(index)); }

  bool nvml_is_done() {
    if (readers_.empty()) return inventory_job_->ended();
    std::vector<const Gpu*> finished;
    bool all_ended = true;
    for (const auto& [index, job] : readers_) {
      all_ended = all_ended && job->ended();
      if (job->ended()) std::ranges::copy(with_instances(gpu_at(index)), std::back_inserter(finished));
    }
    return all_ended || (!topics_.cuda && scope_.selection.is_settled_by(finished));
  }

  void note_nvml_problems() {
    nvml_closed_ = true;
    if (node_.gpus.empty()) {
      node_.nvml_problem = inventory_job_->problem().value_or(
          Problem{ErrorKind::no_device, "The NVIDIA driver lists no GPU.", "",
                  remedies::or_tell_provider("In a container or a batch job, make sure that it was given a GPU. "
                                             "Otherwise read the kernel log (dmesg).")});
      // An error before any GPU was opened is the driver's, whatever its code.
      if (node_.nvml_problem->blames_gpu()) node_.nvml_problem->kind = ErrorKind::no_driver;
    }
    for (const auto& [index, job] : readers_) {
      if (job->ended()) gpu_at(index).problem = job->problem();
    }
    if (std::ranges::any_of(node_.gpus, [](const Gpu& gpu) { return gpu.problem && !gpu.id.pci_address; })) {
      locate_lost_gpus(node_, read_pci_gpus(scope_.host).value_or({}));
    }
  }

  // cuInit takes several times as long as all the rest, so it is called only if NVML left out a needed value.
  bool nvml_left_gaps() {
    if (node_.nvml_problem) return node_.nvml_problem->kind != ErrorKind::stopped;
    const auto host_bytes = topics_.memory ? read_host_memory(scope_.host).value_or(HostMemory{}).total_bytes : 0;
    return std::ranges::any_of(readers_, [&](const auto& reader) {
      const Gpu& gpu = gpu_at(reader.first);
      if (gpu.problem || !reader.second->ended()) return false;
      if (!gpu.id.name || !gpu.id.uuid || !gpu.id.uuid->starts_with("GPU-")) return true;
      if (!topics_.memory || !gpu.instances.empty()) return false;
      const bool may_be_host_memory = std::abs(ratio(gpu.memory.total_bytes.value_or(0), host_bytes) - 1) < 0.02;
      return !gpu.memory.total_bytes || may_be_host_memory;
    });
  }

  void start_cuda_listing() {
    cuda_job_ = &supervisor_.start(list_cuda_devices, [this](std::string_view message) {
      listing_ = process::wire::decode<CudaListing>(message);
    });
  }

  void add_cuda_listing() {
    const auto mask = visibility_mask();
    if (listing_) {
      if (!node_.versions.cuda_driver) node_.versions.cuda_driver = listing_->version;
      if (node_.nvml_problem && !node_.versions.driver) node_.versions.driver = Unknown{"NVML is not available"};
      join_cuda_devices(node_, listing_->devices, read_host_memory(scope_.host));
    } else {
      node_.cuda_problem = cuda_job_->problem();
      if (node_.cuda_problem && node_.cuda_problem->kind == ErrorKind::no_device && !node_.gpus.empty()) {
        node_.cuda_problem = explain_all_hidden(node_, mask);
      }
    }
    for (auto* gpu : all_with_instances(node_.gpus)) {
      if (!gpu->cuda) gpu->cuda = Unknown{explain_hidden(*gpu, node_, mask)};
    }
  }

  // NVML's error is the more informative one, unless NVML is simply not installed or CUDA's worker was stopped.
  [[nodiscard]] Problem why_no_gpu() const {
    auto problem = node_.nvml_problem.value_or(Problem{});
    if (node_.cuda_problem &&
        (problem.cause == Cause::library_absent || node_.cuda_problem->kind == ErrorKind::stopped)) {
      problem = *node_.cuda_problem;
      if (const auto mask = visibility_mask(); mask && problem.kind == ErrorKind::no_device) {
        problem.remedy = "Check " + std::string{visibility_variable} + ", which is \"" + *mask + "\".";
      }
    }
    if (problem.cause == Cause::library_absent && !shows_a_gpu(scope_.host))
      problem.remedy =
          "This machine shows no NVIDIA GPU, so a driver would not help. Attach a GPU, or use another machine.";
    return problem;
  }

  const Scope& scope_;
  Topics topics_;
  Node node_;
  bool counted_ = false;
  bool nvml_closed_ = false;
  process::Job* inventory_job_ = nullptr;
  std::map<NvmlIndex, process::Job*> readers_;
  process::Job* cuda_job_ = nullptr;
  std::optional<CudaListing> listing_;
  process::Supervisor supervisor_;
};

}  // namespace

Node survey(const Scope& scope, const Topics& topics) {
  auto wanted = topics;
  wanted.nameplate = scope.reads_nameplates;
  auto node = Surveyor{scope, wanted}.run();
  node.listed_count = node.gpus.size();
  if (scope.selection.is_all()) mark_withheld_gpus(node, visibility_mask());
  scope.selection.apply(node);
  return node;
}

}  // namespace gpuinfo::node
