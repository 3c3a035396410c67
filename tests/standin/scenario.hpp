#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// What the stand-in driver pretends to be. A scenario file has these names as its keys; every default is that of a
// healthy H100, except that its caches are small and CUDA offers little memory, so that a test costs the host little.
namespace standin {

inline constexpr std::uint64_t MiB = 1U << 20U;

struct Process {
  unsigned pid = 0;
  std::int64_t bytes = 0;  // -1: the driver does not say
  std::uint64_t growth_bytes_per_second = 0;
  std::vector<std::string> lists{"compute"};  // or graphics, mps; with none, it only holds the device file
  std::string name = "python3";               // if empty, /proc does not have it
  std::string command = "python3 train.py";
  unsigned uid = 0;
  bool holds_device_file = true;
  bool arrives_under_load = false;  // NVML lists it only once a kernel has run
};

// A bit of physical memory that always has one value.
struct StuckBit {
  std::uint64_t offset = 0;
  unsigned bit = 0;
  bool value = true;
};

struct Instance {
  std::string name = "NVIDIA H100 80GB HBM3 MIG 1g.10gb";
  std::uint64_t total_bytes = 9984 * MiB;
  std::vector<Process> processes;
};

struct Card {
  std::string name = "NVIDIA H100 80GB HBM3";
  bool garbled_name = false;  // in NVML
  std::string uuid;           // these three follow from the card's position unless given
  std::string pci_address;
  int minor_number = -1;
  std::string nvml_uuid;  // if NVML's differs
  int numa_node = 0;
  std::string serial_number = "1650000000001";
  std::string vbios_version = "96.00.DA.00.0C";

  int major = 9;
  int minor = 0;
  int multiprocessors = 132;
  unsigned clock_megahertz = 1980;
  unsigned max_clock_megahertz = 0;     // if NVML's is above CUDA's
  unsigned locked_clock_megahertz = 0;  // the clock that the SMs really run at, if it is locked or stuck
  unsigned target_celsius = 0;          // if the card reports a thermal target
  unsigned memory_clock_megahertz = 2619;
  unsigned memory_bus_bits = 5120;
  int l2_bytes = 128 * 1024;
  int copy_engines = 3;
  std::vector<std::string> features{"virtual_memory",
                                    "memory_pools"};  // or integrated, watchdog, peer_access, overcommit

  std::uint64_t total_bytes = 85520809984;
  std::uint64_t reserved_bytes = 503316480;
  std::uint64_t unattributed_bytes = 0;
  std::uint64_t spilled_bytes = 0;         // of the processes' memory, what is not on the card
  std::uint64_t offered_bytes = 32 * MiB;  // the most that CUDA calls free
  std::uint64_t withheld_bytes = 0;        // the part of offered_bytes that cannot really be allocated
  std::uint64_t context_bytes = 0;         // what NVML adds to a process that has a context
  std::uint64_t kernel_bytes = 0;          // and what it adds once that has synchronised, as if kernels had been loaded
  std::vector<Process> processes;
  std::vector<StuckBit> stuck_bits;
  bool mig = false;
  std::vector<Instance> instances;

  // The card's active NVLinks lead to these GPUs in turn. If the list is empty, they lead to NVSwitches.
  std::vector<int> nvlink_peers;
  unsigned nvlink_megabytes_per_second = 26562;
  int pcie_switch = -1;       // GPUs with the same number share one
  int memory_numa_node = -1;  // set if the GPU's memory is a NUMA node of the host

  double memory_efficiency = 0.9;
  double link_efficiency = 0.85;  // of PCIe and NVLink
  double compute_efficiency = 0.9;
  std::vector<std::string> defects;  // see libraries/queue.hpp

  // By NVML function, without "nvmlDevice" and "Get": the code that it returns in place of an answer.
  std::map<std::string, int> refuses{{"FanSpeed", 3}, {"RetiredPages", 3}};
  bool lost = false;

  [[nodiscard]] unsigned running_megahertz() const {
    return locked_clock_megahertz > 0 ? locked_clock_megahertz : clock_megahertz;
  }
};

// The readings that may change once a kernel has run, through the card's "under_load".
struct Sensors {
  unsigned utilization_percent = 0;
  unsigned celsius = 33;
  unsigned memory_celsius = 38;
  unsigned watts = 71;
  unsigned power_limit_watts = 700;
  unsigned default_power_limit_watts = 700;
  std::uint64_t slowdown_reasons = 0;
  bool ecc = true;
  std::uint64_t corrected_errors = 0;
  std::uint64_t uncorrected_errors = 0;
  unsigned correctable_remaps = 0;
  unsigned uncorrectable_remaps = 0;
  bool remap_pending = false;
  bool remap_failed = false;
  unsigned retired_pages = 0;
  bool retirement_pending = false;
  bool sram_threshold_exceeded = false;
  unsigned recovery_action = 0;
  unsigned link_generation = 5;
  unsigned max_link_generation = 5;
  unsigned link_width = 16;
  unsigned max_link_width = 16;
  unsigned pcie_replays = 0;
  unsigned nvlinks = 0;
  unsigned active_nvlinks = 0;
  unsigned nvlink_recoveries = 0;
  unsigned nvlink_crc_errors = 0;
  unsigned nvlink_replays = 0;
  unsigned sleeping_nvlinks = 0;  // after the active ones
  unsigned failed_nvlink_recoveries = 0;
  unsigned fabric_state = 0;  // with no fabric manager it stays at 2, in progress
  int fabric_status = 0;
  unsigned fabric_health_mask = 0xaa;  // every flag false
  unsigned fabric_health_summary = 0;
  bool unrepairable_memory = false;
  bool channel_repair_pending = false;
  bool tpc_repair_pending = false;
  bool inforom_corrupt = false;
  int compute_mode = 0;
  int virtualization = 0;
  std::vector<unsigned> xid_events;

  [[nodiscard]] unsigned working_nvlinks() const { return active_nvlinks + sleeping_nvlinks; }
};

struct Gpu {
  Card card;
  Sensors idle;
  Sensors loaded;

  [[nodiscard]] bool has(const std::string& feature) const;
  [[nodiscard]] bool suffers(const std::string& defect) const;
};

// Makes driver calls fail, hang, crash or take long.
struct Fault {
  std::string call;  // a name, or its start and "*"
  int gpu = -1;      // -1: any GPU
  unsigned nth = 0;  // 0: every call; otherwise counted in each process
  int result = 0;
  unsigned delay_milliseconds = 0;
  bool hang = false;
  bool crash = false;
  bool loses_gpu = false;  // from then on, NVML finds it lost in every process
};

struct Driver {
  std::string description;
  std::string version = "580.178.04";
  int cuda_version = 13000;
  std::string cuda = "present";  // or absent
  std::string nvml = "present";  // or absent, or minimal: only init, count, handle and the oldest queries
  std::vector<std::string> missing_cuda_functions;
  bool oversized_process_records = false;
  unsigned pid_offset = 0;  // NVML adds it to the PIDs of real processes, as if they were in a container
  std::vector<Fault> faults;

  // Changes to the /proc, /sys and /dev that are made to fit the cards.
  std::map<std::string, std::string> host_files;
  std::map<std::string, std::string> host_links;
  std::vector<std::string> host_lacks;
};

struct Scenario {
  Driver driver;
  std::vector<Gpu> gpus;  // an entry of "gpus" with a "count" stands for that many identical GPUs

  [[nodiscard]] std::string driver_version() const { return driver.version + "-simulated"; }
};

// Throws for a key that it does not know, so that a typo cannot make a test vacuous.
Scenario parse_scenario(const std::string& text);

std::string instance_uuid(const Card& card, std::size_t instance);

}  // namespace standin
