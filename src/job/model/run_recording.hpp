#pragma once

#include <optional>

#include "core/reading.hpp"
#include "job/model/neighbours.hpp"
#include "job/model/recording.hpp"

// All that `gpuinfo run` saw of a job. `--save` writes it, and `snapshot` reads it.
namespace gpuinfo::job::model {

struct JobOutcome {
  std::vector<std::string> command{};
  std::uint32_t pid = 0;
  bool was_attached_to = false;    // with --pid, which has only the outside view
  std::optional<int> exit_code{};  // as a shell reports it: 128 + n for signal n
  std::optional<int> signal{};
  Seconds duration{};
};

// What NVML's samples showed.
struct OutsideView {
  Reading<std::uint64_t> peak_used_bytes{};
  // The smallest gap that any sample showed between NVML's used bytes and the job's live requests.
  std::optional<std::uint64_t> least_unrequested_bytes{};
  std::optional<double> mean_utilization{};
  std::vector<std::string> slowdowns{};
  std::vector<std::uint64_t> used_bytes_over_time{};  // the maximum in each of up to 64 equal intervals
  std::vector<Holder> processes{};                    // the job's, each with its peak
  std::vector<Holder> neighbours{};                   // all other processes, each with its peak
  std::vector<Neighbourhood> at_failures{};
};

// An unknown string is empty, and an unknown size is 0.
struct RunGpu {
  std::optional<int> index{};
  std::string uuid{};
  std::string name{};
  std::string pci_address{};
  std::uint64_t total_bytes = 0;
  OutsideView outside{};
};

// From torch.cuda.memory_stats. They cover the whole process, also where its history has wrapped round.
struct PytorchPeaks {
  std::uint64_t requested_bytes = 0;
  std::uint64_t allocated_bytes = 0;
  std::uint64_t reserved_bytes = 0;
};

struct PytorchProcess {
  std::uint32_t pid = 0;
  std::optional<int> rank{};
  Recording recording{};
  std::map<int, PytorchPeaks> peaks{};
};

enum class View : std::uint8_t { outside, driver, pytorch };

// What a view has missed.
struct ViewGap {
  View view = View::outside;
  std::string message{};
  std::string remedy{};
};

// The device numbers in each Recording and in PytorchProcess::peaks are indices into `gpus`, called places.
struct RunRecording {
  JobOutcome job{};
  std::vector<RunGpu> gpus{};
  Recording driver{.source = Source::driver};
  std::vector<PytorchProcess> pytorch{};
  std::vector<ViewGap> gaps{};
};

}  // namespace gpuinfo::job::model
