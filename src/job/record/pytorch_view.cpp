#include "job/record/pytorch_view.hpp"

#include <algorithm>
#include <fstream>

#include <fmt/format.h>

#include "core/text.hpp"
#include "job/formats/readers.hpp"

namespace gpuinfo::job::record {
namespace {

using model::PytorchPeaks;

constexpr std::size_t most_ended_processes = 32;

// Each process's files start with "PID-TIME".
std::multimap<std::uint32_t, std::string> stems_by_pid(const std::filesystem::path& folder) {
  std::multimap<std::uint32_t, std::string> stems;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{folder, ignored}) {
    const auto pid = to_integer<std::uint32_t>(split(entry.path().filename().native(), '-').front());
    if (pid && entry.path().extension() == ".notes") stems.emplace(*pid, folder / entry.path().stem());
  }
  return stems;
}

bool has_file(const std::string& stem, const char* suffix) {
  std::error_code ignored;
  return std::filesystem::exists(stem + suffix, ignored);
}

// The text of the last note with this key, or an empty string.
std::string read_note(const std::string& stem, const std::string& key) {
  std::ifstream notes{stem + ".notes"};
  std::string found;
  for (std::string line; std::getline(notes, line);) {
    if (line.starts_with(key + ' ')) found = line.substr(key.size() + 1);
  }
  return found;
}

// Keyed by the process's own CUDA ordinals.
std::map<int, model::PytorchPeaks> read_peaks(const std::string& stem) {
  std::map<int, model::PytorchPeaks> all;
  for (const auto* suffix : {".failure.counters", ".exit.counters"}) {
    std::ifstream file{stem + suffix};
    model::PytorchPeaks now;
    for (int ordinal = 0; file >> ordinal >> now.requested_bytes >> now.allocated_bytes >> now.reserved_bytes;) {
      auto& most = all[ordinal];
      most = {std::max(most.requested_bytes, now.requested_bytes), std::max(most.allocated_bytes, now.allocated_bytes),
              std::max(most.reserved_bytes, now.reserved_bytes)};
    }
  }
  return all;
}

bool shows_failure(const model::Recording& recording) {
  return std::ranges::any_of(recording.devices, [](const auto& device) {
    return std::ranges::count(device.second.events, model::Action::out_of_memory, &model::TraceEvent::action) > 0;
  });
}

// Prefers the snapshot saved at exit, which covers more, unless its history has wrapped and lost the failure.
model::Recording read_history(const std::string& stem) {
  if (has_file(stem, ".exit")) {
    auto at_exit = formats::read_recording(stem + ".exit");
    if (shows_failure(at_exit) || !has_file(stem, ".failure")) return at_exit;
  }
  return formats::read_recording(stem + ".failure");
}

}  // namespace

void PytorchView::limit_disk_use() {
  auto& users = driver_.pytorch_users();
  if (users.size() <= most_ended_processes) return;
  const auto stems = stems_by_pid(folder_);
  std::vector<std::tuple<bool, std::uint64_t, std::uint32_t>> ended;  // whether it ran out, its peak, and its PID
  for (const auto& [pid, user] : users) {
    if (!user.has_ended) continue;
    const auto stem = stems.contains(pid) ? stems.find(pid)->second : "";
    std::uint64_t peak = 0;
    for (const auto& [ordinal, peaks] : read_peaks(stem)) peak = std::max(peak, peaks.requested_bytes);
    ended.emplace_back(has_file(stem, ".failure"), peak, pid);
  }
  std::ranges::sort(ended, std::greater{});
  for (; ended.size() > most_ended_processes; ended.pop_back(), ++dropped_count_) {
    const auto pid = std::get<std::uint32_t>(ended.back());
    users.erase(pid);
    for (auto [each, end] = stems.equal_range(pid); each != end; ++each) {
      for (const auto* suffix : {".notes", ".draft", ".failure", ".failure.counters", ".exit", ".exit.counters"})
        unlink((each->second + suffix).c_str());
    }
  }
}

int PytorchView::place_of(std::uint32_t pid, int ordinal) {
  const auto& users = driver_.pytorch_users();
  if (users.contains(pid) && users.at(pid).places_by_ordinal.contains(ordinal))
    return users.at(pid).places_by_ordinal.at(ordinal);
  // Without the tracer, the ordinal cannot be mapped to a UUID, so it gets an entry of its own.
  return gpus_.place_of({fmt::format("cuda:{}", ordinal)});
}

model::PytorchProcess PytorchView::read_process(std::uint32_t pid, const std::string& stem) {
  model::PytorchProcess process{pid, to_integer<int>(read_note(stem, "rank")), read_history(stem)};
  const auto peaks = read_peaks(stem);
  for (auto& [ordinal, device] : std::exchange(process.recording.devices, {})) {
    const int place = place_of(pid, ordinal);
    process.recording.devices[place] = std::move(device);
    if (peaks.contains(ordinal)) process.peaks[place] = peaks.at(ordinal);
  }
  return process;
}

std::vector<model::PytorchProcess> PytorchView::finish(std::vector<model::ViewGap>& gaps) {
  const auto add_gap = [&](const std::string& message, std::string remedy = {}) {
    if (std::ranges::count(gaps, message, &model::ViewGap::message) == 0)
      gaps.push_back({model::View::pytorch, message, std::move(remedy)});
  };
  limit_disk_use();
  const auto stems = stems_by_pid(folder_);
  std::vector<model::PytorchProcess> processes;
  for (const auto& [pid, stem] : stems) {
    if (const auto error = read_note(stem, "error"); !error.empty()) {
      add_gap(fmt::format("PyTorch's history could not be recorded or saved: {}", error));
    } else if (!has_file(stem, ".exit") && !has_file(stem, ".failure") && driver_.pytorch_users().contains(pid)) {
      add_gap("A process was killed before it could save PyTorch's history.");
    }
    try {
      if (has_file(stem, ".exit") || has_file(stem, ".failure")) processes.push_back(read_process(pid, stem));
    } catch (const UsageError& error) {
      add_gap("PyTorch's history could not be read. " + error.problem().summary());
    }
  }
  if (std::ranges::any_of(driver_.pytorch_users(), [&](const auto& user) { return !stems.contains(user.first); })) {
    add_gap("A process used PyTorch, but its history could not be switched on.",
            "Run Python without -I, -E or -S, and pass PYTHONPATH on to it.");
  }
  if (dropped_count_ > 0) {
    add_gap(
        fmt::format("Of {} PyTorch processes, only the {} that ran out of memory or had the highest peaks are shown.",
                    dropped_count_ + most_ended_processes, most_ended_processes));
  }
  return processes;
}

}  // namespace gpuinfo::job::record
