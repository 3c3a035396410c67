// What a diagnosis must not depend on, tried on every real job that ran out.

#include <filesystem>
#include <random>

#include "core/text.hpp"
#include "job/diagnose/run_analysis.hpp"
#include "job/formats/readers.hpp"
#include "job/formats/run_recording.hpp"
#include "job/model/frames.hpp"
#include "support/catch.hpp"

namespace gpuinfo::job::diagnose {
namespace {

namespace fs = std::filesystem;

std::string cause_and_fix_in(const Analysis& analysis) {
  if (analysis.out_of_memory.empty()) return analysis.leak ? "a slow leak" : "none";
  const auto& failure = analysis.out_of_memory.back();
  return std::string{name_of(failure.diagnosis)} + " by fix " +
         std::to_string(static_cast<int>(failure.remedies.front().fix));
}

// A snapshot does not have its card's size.
struct Snapshot {
  model::Recording recording;
  std::uint64_t card_bytes = 140 * GiB;
};

std::string diagnosis_of(const Snapshot& snapshot) {
  const auto& [recording, card_bytes] = snapshot;
  return cause_and_fix_in(analyze(Profile{recording}, recording.devices.begin()->first, {.card_bytes = card_bytes}));
}

std::string diagnosis_of(const model::RunRecording& run) {
  const RunProfile profile{run};
  return cause_and_fix_in(analyze(profile, 0).pools.front().analysis);
}

// Calls `trial` with each snapshot and each recording.
void for_each_job(const auto& trial) {
  for (const auto* folder : {"tests/data/jobs", "tests/data/recordings/2"}) {
    for (const auto& entry : fs::directory_iterator{folder}) {
      INFO(entry.path());
      if (entry.path().extension() == ".gz") trial(Snapshot{formats::read_recording(entry.path())});
      if (entry.path().extension() != ".gpuinfo") continue;
      InputFile file{entry.path(), formats::largest_file_bytes};
      trial(formats::read_run_recording(file));
    }
  }
}

// To names that would mean something in a library.
void rename_users_files(model::Recording& recording, std::mt19937_64& random) {
  constexpr std::array names{"kv_cache",   "optimizer",   "modeling_llama", "backward",    "generation/utils",
                             "loss_utils", "optim/adamw", "model_loading",  "vllm/worker", "transformers/trainer"};
  std::map<std::string, std::string> renamed;
  for (auto& frame : recording.frames) {
    if (model::origin_of(frame) != model::Origin::user) continue;
    const auto fresh = "/home/ann/" + std::to_string(renamed.size()) + '/' + names.at(random() % names.size()) + ".py";
    frame.file = renamed.try_emplace(frame.file, fresh).first->second;
  }
}

void rename_users_files(Snapshot& snapshot, std::mt19937_64& random) {
  rename_users_files(snapshot.recording, random);
}

void rename_users_files(model::RunRecording& run, std::mt19937_64& random) {
  for (auto& pool : run.pools) rename_users_files(pool.recording, random);
}

// An array's key is an address or a size, and the logits grow with the vocabulary.
std::string scaled_census(const std::string& census, std::uint64_t factor) {
  std::vector<std::string> lines;
  for (const auto line : split(census, '\n')) {
    const auto views = split(line, '\t');
    std::vector<std::string> fields{views.begin(), views.end()};
    if (fields.size() == 4 || (fields.size() == 3 && fields[1] == "vocabulary"))
      fields[2] = std::to_string(std::stoull(fields[2]) * factor);
    lines.push_back(join(fields, "\t"));
  }
  return join(lines, "\n");
}

// Addresses are scaled too, so that blocks keep their places in their segments.
void scale(model::Recording& recording, std::uint64_t factor) {
  for (auto& [place, device] : recording.devices) {
    for (auto& event : device.events) {
      event.bytes *= factor;
      if (event.address != model::unknown_free_bytes) event.address *= factor;
    }
    for (auto& segment : device.segments) {
      for (auto* value : {&segment.address, &segment.bytes}) *value *= factor;
      for (auto& block : segment.blocks) {
        for (auto* value : {&block.address, &block.bytes, &block.requested_bytes}) *value *= factor;
      }
    }
    for (auto& [stack, floors] : device.trends.floors) {
      for (auto& floor : floors) floor *= factor;
    }
    for (auto& rest : device.at_failures) {
      for (auto* value : {&rest.processes_bytes, &rest.own_bytes, &rest.idle_in_other_pools_bytes}) *value *= factor;
    }
    for (auto& census : device.censuses) census.text = scaled_census(census.text, factor);
  }
}

void scale(Snapshot& snapshot, std::uint64_t factor) {
  scale(snapshot.recording, factor);
  snapshot.card_bytes *= factor;
}

void scale(model::RunRecording& run, std::uint64_t factor) {
  scale(run.driver, factor);
  for (auto& pool : run.pools) {
    scale(pool.recording, factor);
    for (auto& [place, counters] : pool.counters) {
      if (counters.limit_bytes) *counters.limit_bytes *= factor;
    }
  }
  for (auto& gpu : run.gpus) {
    gpu.total_bytes *= factor;
    for (auto& moment : gpu.outside.at_failures) {
      if (moment.free_bytes) *moment.free_bytes *= factor;
      for (auto& other : moment.others) other.bytes *= factor;
    }
  }
}

}  // namespace

TEST_CASE("a diagnosis does not change when the user's files are renamed", "[invariance]") {
  std::mt19937_64 random{28};  // NOLINT(*-random-generator-seed, cert-msc*)
  for_each_job([&](auto job) {
    const auto expected = diagnosis_of(job);
    for (int trial = 0; trial < 3; ++trial) {
      rename_users_files(job, random);
      CHECK(diagnosis_of(job) == expected);
    }
  });
}

TEST_CASE("a diagnosis does not change when all sizes and the card are scaled", "[invariance]") {
  for_each_job([](const auto& job) {
    const auto expected = diagnosis_of(job);
    for (const std::uint64_t factor : {2U, 3U, 16U}) {
      INFO("times " << factor);
      auto scaled = job;
      scale(scaled, factor);
      CHECK(diagnosis_of(scaled) == expected);
    }
  });
}

}  // namespace gpuinfo::job::diagnose
