#include <sched.h>

#include <algorithm>
#include <array>
#include <bit>

#include "core/text.hpp"
#include "core/threads.hpp"
#include "diagnostics/bench/session.hpp"
#include "node/host/pci_bus.hpp"
#include "node/nvml/device.hpp"

namespace gpuinfo::bench {
namespace {

constexpr std::uint64_t transfer_key = 0x7;

// Pins this thread to the CPUs of the GPU's NUMA node, because host memory comes from the node of the CPU that first
// touches it. Returns those CPUs, as in "0-15,32-47".
Reading<std::string> move_next_to_gpu(const load::TargetGpu& target) {
  auto local = node::read_local_cpus(target.host, target.properties.pci_address);
  cpu_set_t allowed;
  if (!local || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return Unknown{"the GPU's NUMA node is not known"};
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const auto range : split(*local, ',')) {
    const auto ends = split(range, '-');
    for (auto cpu = to_integer(ends.front()).value_or(1);
         cpu <= to_integer(ends.back()).value_or(0) && cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &chosen);
    }
  }
  if (sched_setaffinity(0, sizeof chosen, &chosen) != 0)
    return Unknown{"this process may not run on the GPU's NUMA node"};
  return local;
}

// Small chips and laptops are often built with 8 lanes, or 4, while NVML gives 16 as their maximum.
unsigned least_lanes_built(const DeviceProperties& device) {
  const auto bus_bits = device.memory.bus_bits;
  if (bus_bits > 0 && bus_bits <= 64) return 4;
  const bool in_laptop =
      device.name.find("Laptop") != std::string::npos || device.name.find("Max-Q") != std::string::npos;
  return in_laptop || (bus_bits > 0 && bus_bits <= 128) ? 8 : 0;
}

// An idle link drops to its slowest generation, so it is read while copies run.
Reading<double> read_loaded_link(Session& session, const std::function<void()>& copy,
                                 const Reading<std::string>& cpus) {
  const auto& features = session.target.properties.features;
  if (features.integrated || features.coherent_host_link) return Unknown{"PCIe is not this GPU's path to the host"};
  const auto& device = session.target.nvml();
  if (!device) return device.unknown();

  LoadedLink loaded{.slot_width = node::read_slot_width(session.target.host, session.target.properties.pci_address),
                    .virtualized = session.virtualization.map([](const std::string& mode) { return mode != "none"; }),
                    .least_lanes_built = least_lanes_built(session.target.properties),
                    .numa_cpus = cpus};
  for (const Stopwatch waking; waking.elapsed() < Seconds{0.3};) {
    copy();
    session.stream.synchronize();
    for (int queued = 0; queued < 2; ++queued) copy();
    loaded.link = device->link();
    session.stream.synchronize();
    if (loaded.link.generation.value_or(0) >= loaded.link.max_generation.value_or(0)) break;
  }
  session.note_link(loaded);
  return bytes_per_second_of(loaded.link);
}

class Transfers {
 public:
  Transfers(Session& session, Pool& host_side, bool pinned, std::uint64_t bytes)
      : session_{session},
        pinned_{pinned},
        source_{device_pool(), bytes / sizeof(std::uint64_t)},
        target_{device_pool(), source_.size()},
        host_{host_side, source_.size(), session.stream} {
    session.tasks.fill(session.stream, source_.span(), transfer_key);
    download(session.stream, 0, bytes);
  }

  void upload(const Stream& stream, std::uint64_t offset, std::uint64_t bytes) const {
    stream.copy(&target_.span()[offset / sizeof(std::uint64_t)], &host_.span()[offset / sizeof(std::uint64_t)], bytes);
  }
  void download(const Stream& stream, std::uint64_t offset, std::uint64_t bytes) const {
    stream.copy(&host_.span()[offset / sizeof(std::uint64_t)], &source_.span()[offset / sizeof(std::uint64_t)], bytes);
  }

  void run_all(const Reading<double>& link_rate) {
    const auto& stream = session_.stream;
    run("host_to_device", link_rate, [&](std::uint64_t size) { upload(stream, 0, size); });
    run("device_to_host", link_rate, [&](std::uint64_t size) { download(stream, 0, size); });
    run("bidirectional", link_rate.map([](double one_way) { return 2 * one_way; }),
        [&](std::uint64_t size) { both_ways(size / 2); });
  }

 private:
  // One half goes up while the other comes down.
  void both_ways(std::uint64_t half) const {
    const auto& stream = session_.stream;
    other_.wait_for(stream);
    if (pinned_) {
      download(other_, half, half);
      upload(stream, 0, half);
    } else {
      // A copy of pageable memory blocks its thread, so each direction needs its own thread.
      run_on_threads(2,
                     [&](std::size_t thread) { thread == 0 ? upload(stream, 0, half) : download(other_, half, half); });
    }
    stream.wait_for(other_);
  }

  void run(const std::string& direction, const Reading<double>& peak,
           const std::function<void(std::uint64_t)>& enqueue) {
    const auto& stream = session_.stream;
    session_.run(direction + (pinned_ ? ".pinned" : ".pageable"), source_.size_bytes(), [&](std::uint64_t size) {
      // Wipe whatever the benchmark will write, so that old data cannot pass. The data is verified on the GPU, so an
      // untimed copy afterwards uploads the part that the benchmark only downloaded.
      const auto uploaded = direction == "host_to_device" ? size : direction == "bidirectional" ? size / 2 : 0;
      stream.fill(target_.data(), 0, size);
      if (uploaded < size)
        stream.copy(&host_.span()[uploaded / sizeof(std::uint64_t)], target_.data(), size - uploaded);

      const auto on_host = [&] {
        const Stopwatch stopwatch;
        enqueue(size);
        stream.synchronize();
        return stopwatch.elapsed();
      };
      auto figure = rate_of(static_cast<double>(size), pinned_ ? session_.time_on_gpu([&] { enqueue(size); })
                                                               : load::measure(on_host, Seconds{0.08}));
      if (uploaded < size) upload(stream, uploaded, size - uploaded);
      session_.tasks.verify(stream, target_.span().first(size / sizeof(std::uint64_t)), transfer_key);
      figure.peak = peak;
      return figure;
    });
  }

  Session& session_;
  bool pinned_;
  Buffer<std::uint64_t> source_;
  Buffer<std::uint64_t> target_;
  Buffer<std::uint64_t> host_;
  Stream other_;
};

}  // namespace

Reading<double> bytes_per_second_of(const node::PcieLink& link) {
  constexpr std::array lane_rates{0.25e9, 0.5e9, 0.985e9, 1.969e9, 3.938e9, 7.563e9};
  if (const auto unknown = first_unknown(link.generation, link.width)) return *unknown;
  if (*link.generation - 1 >= lane_rates.size() || *link.width == 0)
    return Unknown{"the link's generation is not known"};
  return lane_rates.at(*link.generation - 1) * *link.width;
}

void measure_transfers(Session& session) {
  const auto cpus = move_next_to_gpu(session.target);
  const auto host_room =
      node::read_host_memory(session.target.host).value_or(node::HostMemory{0, 4 * GiB}).available_bytes / 2;
  const auto bytes = session.buffer_bytes(std::min(512 * MiB, std::bit_floor(std::max(host_room, MiB))), 2);
  if (bytes > host_room)
    throw OutOfMemoryError{format_bytes(bytes) + " is more than half of the host's available memory.", "",
                           "Choose a smaller --size."};

  Reading<double> link_rate;
  {
    Transfers pinned{session, pinned_pool(), true, bytes};
    link_rate = read_loaded_link(session, [&] { pinned.upload(session.stream, 0, std::min(bytes, 512 * MiB)); }, cpus);
    pinned.run_all(link_rate);
  }
  pinned_pool().collect_garbage();
  if (std::ranges::none_of(benchmarks(), [&](const Benchmark& each) {
        return each.name.ends_with(".pageable") && session.options.wants(each.name);
      }))
    return;
  Transfers{session, host_pool(), false, session.buffer_bytes(std::min(bytes, 128 * MiB), 2)}.run_all(link_rate);
}

}  // namespace gpuinfo::bench
