#include <sys/mman.h>

#include "job/diagnose/advice.hpp"
#include "job/diagnose/run_analysis.hpp"
#include "job/formats/readers.hpp"
#include "job/formats/run_recording.hpp"

namespace gpuinfo::snapshot {
namespace {

void judge(const job::diagnose::RunProfile& profile) {
  for (int place = 0; std::cmp_less(place, profile.run.gpus.size()); ++place)
    check_gpu(profile, analyze(profile, place));
}

void judge(const job::diagnose::Profile& profile) {
  for (const auto& [index, device] : profile.recording.devices) {
    const auto analysis = analyze(profile, index);
    check_out_of_memory(analysis, profile.sites);
    check_leak(analysis, profile.sites, {});
  }
}

}  // namespace
}  // namespace gpuinfo::snapshot

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace gpuinfo;
  using namespace gpuinfo::snapshot;
  const FileDescriptor contents{memfd_create("input", 0)};
  write_all(contents.number(), {data, size});
  try {
    InputFile file{"/proc/self/fd/" + std::to_string(contents.number()), largest_file_bytes};
    file.decompress_if_gzip();
    if (is_run_recording(file)) {
      judge(job::diagnose::RunProfile{read_run_recording(file)});
    } else {
      judge(job::diagnose::Profile{read_recording(file)});
    }
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
