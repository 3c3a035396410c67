#include <sys/mman.h>

#include "job/diagnose/findings.hpp"
#include "job/diagnose/run_findings.hpp"
#include "job/formats/readers.hpp"
#include "job/formats/run_recording.hpp"

namespace gpuinfo::job::diagnose {
namespace {

void judge(const RunProfile& profile) {
  judge_host_memory(profile);
  for (int place = 0; std::cmp_less(place, profile.run.gpus.size()); ++place)
    judge_gpu(profile, analyze(profile, place), GiB);
}

void judge(const Profile& profile) {
  for (const auto& [index, device] : profile.recording.devices) {
    const auto analysis = analyze(profile, index);
    judge_out_of_memory(analysis, profile.sites);
    judge_leak(analysis, profile.sites, {});
  }
}

}  // namespace
}  // namespace gpuinfo::job::diagnose

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace gpuinfo;
  using namespace gpuinfo::job;
  using namespace gpuinfo::job::formats;
  const FileDescriptor contents{memfd_create("input", 0)};
  write_all(contents.number(), {data, size});
  try {
    InputFile file{"/proc/self/fd/" + std::to_string(contents.number()), largest_file_bytes};
    file.decompress_if_gzip();
    if (is_run_recording(file)) {
      diagnose::judge(diagnose::RunProfile{read_run_recording(file)});
    } else {
      diagnose::judge(diagnose::Profile{read_recording(file)});
    }
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
