#include <algorithm>

#include <fmt/format.h>

#include "core/checks/stream.hpp"
#include "diagnostics/stream_test/checks.hpp"

namespace gpuinfo::stream_test {
namespace {

struct Job {
  std::string name;
  const Stream* stream;
  std::function<void()> enqueue;
};

// Starts the jobs at the same moment, each on its own stream.
std::vector<Span> run_together(load::TaskKernels& tasks, const std::vector<Job>& jobs) {
  const Event origin{EventTiming::on};
  std::vector<Event> marks;
  tasks.close_gate(*jobs.front().stream);
  origin.record(*jobs.front().stream);
  for (const auto& job : jobs) {
    job.stream->wait_for(origin);
    marks.emplace_back(EventTiming::on).record(*job.stream);
    job.enqueue();
    marks.emplace_back(EventTiming::on).record(*job.stream);
  }
  tasks.open_gate();
  std::vector<Span> spans;
  spans.reserve(jobs.size());
  for (std::size_t i = 0; i < jobs.size(); ++i)
    spans.push_back({jobs[i].name, marks[2 * i].since(origin), marks[(2 * i) + 1].since(origin)});
  return spans;
}

Seconds time_for(load::TaskKernels& tasks, const std::vector<Job>& jobs) {
  const auto once = [&] { return std::ranges::max(run_together(tasks, jobs), {}, &Span::end).end; };
  return std::min(once(), once());
}

double share_saved(load::TaskKernels& tasks, const Job& first, const Job& second) {
  const auto first_alone = time_for(tasks, {first});
  const auto second_alone = time_for(tasks, {second});
  return std::clamp(
      (first_alone + second_alone - time_for(tasks, {first, second})) / std::min(first_alone, second_alone), 0.0, 1.0);
}

// The checks use this rather than the time saved, which depends on the host's memory and bus. Whether a short job can
// finish while a long one runs does not.
bool finishes_inside(load::TaskKernels& tasks, const Job& lasting, const Job& brief) {
  const Job after_a_head_start{brief.name, brief.stream, [&] {
                                 brief.enqueue();
                                 brief.enqueue();
                               }};
  const auto spans = run_together(tasks, {lasting, after_a_head_start});
  return spans[1].end < spans[0].end;
}

std::string lacks_engines(const load::TaskKernels& tasks, int needed) {
  const int engines = tasks.device().processors.copy_engines;
  if (tasks.device().features.integrated && needed > 1) return "This GPU shares the host's memory.";
  return engines >= needed
             ? ""
             : fmt::format("This GPU has {}.", format_count(static_cast<std::uint64_t>(engines), "copy engine"));
}

}  // namespace

std::vector<Check> check_overlap(load::TaskKernels& tasks, const load::MemoryBudget& budget, Overlap& overlap) {
  const auto words = std::min(load::polite_bytes(budget) / 4, 64 * MiB) / sizeof(std::uint64_t);
  const Stream compute;
  const Stream up;
  const Stream down;
  const Buffer<std::uint64_t> source{device_pool(), words};
  const Buffer<std::uint64_t> target{device_pool(), words};
  const Buffer<std::uint64_t> sent{pinned_pool(), words};
  const Buffer<std::uint64_t> received{pinned_pool(), words};
  tasks.fill(down, source.span(), 1);
  down.copy(sent.data(), source.data(), sent.size_bytes());
  down.synchronize();

  const Job upload{"host to device", &up, [&] { up.copy(target.data(), sent.data(), sent.size_bytes()); }};
  const Job download{"device to host", &down, [&] { down.copy(received.data(), source.data(), sent.size_bytes()); }};
  // On a slow link the kernel is kept short, and the brief copy shorter still.
  const auto upload_time = time_for(tasks, {upload});
  const auto copy_time = std::min(upload_time, Seconds{0.02});
  const auto brief_bytes =
      static_cast<std::size_t>(static_cast<double>(sent.size_bytes()) / 16 * (copy_time / upload_time));
  const Job brief_download{"", &down, [&] { down.copy(received.data(), source.data(), brief_bytes); }};
  const Job kernel{"kernel", &compute, [&] {
                     tasks.kernels().launch(compute, {},
                                            kernels::Spin{static_cast<std::uint64_t>(1.5e9 * copy_time.count())});
                   }};

  overlap = {share_saved(tasks, kernel, upload), share_saved(tasks, upload, download),
             run_together(tasks, {kernel, upload, download})};
  std::vector<Check> checks{
      expect_concurrency({checks::stream_copy_overlap, lacks_engines(tasks, 1),
                          fmt::format("A copy ran beside a kernel, which hid {} of the copy's time.",
                                      format_percent(*overlap.copy_with_compute)),
                          "A copy waited for a kernel on another stream."},
                         budget, [&] { return finishes_inside(tasks, kernel, brief_download); }),
      expect_concurrency({checks::stream_both_directions, lacks_engines(tasks, 2),
                          fmt::format("Copies ran in both directions at once, which hid {} of one copy's time.",
                                      format_percent(*overlap.both_directions)),
                          "A copy waited for one in the other direction."},
                         budget, [&] { return finishes_inside(tasks, upload, brief_download); })};

  tasks.verify(up, target.span(), 1);
  up.fill(target.data(), 0, target.size_bytes());
  up.copy(target.data(), received.data(), received.size_bytes());
  tasks.verify(up, target.span(), 1);
  checks.push_back(
      tasks.take_verdict().as_check(checks::stream_copy_data, "The data of the overlapping copies arrived intact."));
  return checks;
}

}  // namespace gpuinfo::stream_test
