#pragma once

#include <optional>
#include <vector>

#include "diagnostics/bench/bench.hpp"

namespace gpuinfo::bench {

// The ends are places in the list of GPUs that was measured.
struct PeerFigure {
  std::size_t from = 0;
  std::size_t to = 0;
  bool direct = false;  // if not, the driver copies through host memory
  Figure figure;
};

struct PeerMatrix {
  std::vector<PeerFigure> pairs{};
  std::optional<Problem> problem{};
};

// Those that are whole and sound.
std::vector<Gpu> peers_among(std::vector<Gpu> gpus);

// Copies between each two of the GPUs, one pair at a time, in one worker.
PeerMatrix measure_peers(const Scope& scope, const std::vector<Gpu>& gpus, const Options& options);

std::vector<Check> judge(const PeerMatrix& matrix, const std::vector<std::string>& gpu_titles,
                         const std::vector<Requirement>& requirements);

}  // namespace gpuinfo::bench
