#include "load/task_kernels.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "kernels/images.hpp"
#include "process/signals.hpp"

namespace gpuinfo::load {
namespace {

LaunchShape shape_over(Words words) {
  return {divide_up(words.size(), kernels::words_per_task_block), kernels::task_threads};
}

}  // namespace

Check DataVerdict::as_check(CheckId id, std::string passed) const {
  if (bad > 0) {
    return {id, CheckStatus::fail,
            fmt::format("The GPU returned wrong data in {} of {}.", bad, format_count(planned, "word")),
            "Run gpuinfo memtest, to tell faulty memory from a faulty driver."};
  }
  if (!intact())
    return {id, CheckStatus::incomplete,
            fmt::format("The GPU verified {} words of the test data, but {} were planned.", verified, planned)};
  return {id, CheckStatus::pass, std::move(passed)};
}

bool launches_block() {
  return to_integer(trim(environment_variable("CUDA_LAUNCH_BLOCKING").value_or(""))).value_or(0) != 0;
}

TaskKernels::TaskKernels(DeviceProperties device)
    : device_{std::move(device)}, tally_{device_pool(), 1}, gate_{pinned_pool(), 1}, kernels_{gpuinfo_tasks_image} {
  kernels_.preload<kernels::FillData, kernels::VerifyData, kernels::Mix, kernels::Spin, kernels::AwaitFlag>();
  *gate_.data() = 0;
  default_stream().fill(tally_.data(), 0, tally_.size_bytes());
  default_stream().synchronize();
}

void TaskKernels::fill(const Stream& stream, Words words, std::uint64_t key) const {
  kernels_.launch(stream, shape_over(words), kernels::FillData{words.data(), words.size(), key});
}

void TaskKernels::verify(const Stream& stream, Words words, std::uint64_t key) {
  kernels_.launch(stream, shape_over(words),
                  kernels::VerifyData{words.data(), words.size(), key, tally_for(words.size())});
}

kernels::DataTally* TaskKernels::tally_for(std::uint64_t planned_words) {
  planned_ += planned_words;
  return tally_.data();
}

void TaskKernels::note_compared_on_host(std::uint64_t words, std::uint64_t bad) {
  on_host_ = {on_host_.planned + words, on_host_.verified + words, on_host_.bad + bad};
}

DataVerdict TaskKernels::take_verdict() {
  synchronize();
  kernels::DataTally tally{};
  default_stream().copy(&tally, tally_.data(), sizeof tally);
  default_stream().fill(tally_.data(), 0, sizeof tally);
  default_stream().synchronize();
  const auto host = std::exchange(on_host_, {});
  auto verified = host.verified;
  for (const auto& lane : tally.verified) verified += lane.words;
  return {planned_.exchange(0) + host.planned, verified, tally.bad + host.bad};
}

std::uint64_t TaskKernels::patience_nanoseconds() const {
  return device_.features.watchdog ? 40'000'000 : 250'000'000;
}

void TaskKernels::close_gate(const Stream& stream) {
  if (launches_block()) return;
  kernels_.launch(stream, {},
                  kernels::AwaitFlag{nullptr, gate_.data(), ++gates_closed_, patience_nanoseconds(), nullptr});
}

void TaskKernels::open_gate() {
  std::atomic_ref{*gate_.data()}.store(gates_closed_);
}

Seconds TaskKernels::time(const Stream& stream, const std::function<void()>& enqueue) {
  process::throw_if_stop_requested();
  close_gate(stream);
  start_.record(stream);
  enqueue();
  end_.record(stream);
  open_gate();
  return end_.since(start_);
}

}  // namespace gpuinfo::load
