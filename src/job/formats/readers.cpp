#include "job/formats/readers.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "job/formats/run_recording.hpp"
#include "job/model/history.hpp"

namespace gpuinfo::job::formats {

model::Recording read_recording(const std::string& file_name) {
  InputFile file{file_name, largest_file_bytes};
  file.decompress_if_gzip();
  return read_recording(file);
}

model::Recording read_recording(InputFile& file) {
  constexpr std::string_view wanted = "a PyTorch memory snapshot, an RMM log or a JAX profile";
  if (is_run_recording(file)) return read_run_recording(file).driver;
  const auto start = file.peek(256).substr(0, 256);
  if (start.starts_with('\x80') && !start.substr(std::min<std::size_t>(8, start.size())).starts_with("{\""))
    return read_pytorch_snapshot(file);
  // A pprof profile starts with the name of its first column: field 1, which holds a field 1.
  if (start.size() > 2 && start[0] == '\x0a' && start[2] == '\x08') return read_jax_profile(file);
  file.refuse_known_wrong_kinds(wanted);

  const auto wrong = [&](std::string why) {
    return file.error(std::string{"is not "}.append(wanted), std::move(why),
                      "Record one with torch.cuda.memory._record_memory_history() and _dump_snapshot().");
  };
  if (trim(start).starts_with('{') || trim(start).starts_with('[')) throw wrong("It is JSON.");
  if (start.find("{\"") == 8) throw wrong("It is a safetensors model.");
  if (start.starts_with("(d") || start.starts_with("(l") || start.starts_with("}q"))
    throw wrong("It is a pickle of protocol 0 or 1, and 2 to 5 can be read.");
  if (lower_case(start).find("pointer") == std::string::npos)
    throw wrong("It starts neither as a pickle nor with RMM's column names.");
  return read_rmm_log(file);
}

model::AllocationTrace read_trace(const std::string& file_name) {
  const auto recording = read_recording(file_name);
  const auto busiest =
      std::ranges::max_element(recording.devices, {}, [](const auto& device) { return device.second.events.size(); });
  auto trace = busiest == recording.devices.end()
                   ? model::AllocationTrace{}
                   : model::trace_of(model::history_of(busiest->second, recording.source));
  if (trace.steps.empty()) throw UsageError{"\"" + file_name + "\" has no allocations to replay."};
  return trace;
}

}  // namespace gpuinfo::job::formats
