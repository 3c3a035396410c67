#include "diagnostics/bench/session.hpp"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "kernels/bench.hpp"
#include "kernels/images.hpp"
#include "node/nvml/device.hpp"

namespace gpuinfo::bench {
namespace {

constexpr std::uint64_t size_step = kernels::bench_tile_words * sizeof(std::uint64_t);

}  // namespace

Session::Session(const load::TargetGpu& where, const Options& wanted, const load::Publish<Result>& publish)
    : target{where},
      options{wanted},

      stream{default_stream()},
      tasks{where.properties},
      kernels{gpuinfo_bench_image},
      publish_{publish},
      result_{.budget = where.memory_budget()} {}

std::uint64_t Session::least_dram_bytes() const {
  return round_up(8 * static_cast<std::uint64_t>(target.properties.memory.l2_bytes), size_step);
}

std::uint64_t Session::buffer_bytes(std::uint64_t preferred, std::uint64_t buffers) const {
  // Under a display's watchdog, one launch has to stay short.
  if (target.properties.features.watchdog) preferred = std::min(preferred, std::max(512 * MiB, least_dram_bytes()));
  const auto most =
      (options.size_bytes ? load::greedy_bytes(budget()) : load::polite_bytes(budget()) * 3 / 4) / buffers;
  const auto fitting = std::max({std::bit_floor(most), least_dram_bytes() <= most ? least_dram_bytes() : 0, 64 * KiB});
  const auto wanted = options.size_bytes.value_or(std::min(preferred, fitting));
  if (wanted <= most) return round_up(wanted, size_step);
  throw OutOfMemoryError{
      fmt::format("{} of {} could not be allocated.", format_count(buffers, "buffer"), format_bytes(wanted)),
      fmt::format("{} is free{}.", format_bytes(budget().free_bytes),
                  budget().beside_job() && !options.size_bytes ? ", and other processes may need it" : ""),
      "Choose a smaller --size, or see what holds the memory with gpuinfo memstat."};
}

// The disturbances only serve to explain a low figure. The harness judges the throttle reasons from its own samples.
std::vector<std::string> Session::disturbances_now() const {
  const auto slowdowns = target.nvml().and_then(&node::NvmlDevice::slowdowns);
  auto names = node::SlowdownCounts::of(slowdowns).names().value_or({});
  if ((budget().shared && budget().neighbour != load::Neighbour::display) || target.job_arrived().is(true))
    names.emplace_back(another_process);
  return names;
}

std::optional<Handicap> Session::handicap_of(const Figure& figure) const {
  if (std::ranges::count(figure.disturbances, another_process) > 0) return Handicap{"another process shares the GPU"};
  if (virtualization.is("vgpu")) return Handicap{"this virtual GPU has only a share of the card's time"};
  const auto& device = target.nvml();
  if (!device) return std::nullopt;
  const auto power = device->power_and_cooling();
  const bool is_capped =
      power.limit_watts && power.default_limit_watts && *power.limit_watts < *power.default_limit_watts;
  if (const auto slowdowns = device->slowdowns(); !is_capped || !slowdowns || !slowdowns->power_cap)
    return std::nullopt;
  return Handicap{"a lowered power limit holds the GPU back", *power.limit_watts / *power.default_limit_watts};
}

void Session::run(std::string_view name, std::uint64_t size_bytes,
                  const std::function<Figure(std::uint64_t)>& measure_at) {
  if (!options.wants(name)) return;
  result_.running = name;
  publish_(result_);

  std::vector<CurvePoint> curve;
  const bool sweeps = options.sweep && benchmark_named(name).quantity == Quantity::bytes_per_second;
  for (auto size = size_step; sweeps && size < size_bytes; size *= 2) curve.push_back({size, measure_at(size).value});
  auto figure = measure_at(size_bytes);
  figure.disturbances = disturbances_now();
  if (benchmark_named(name).group == "compute") figure.handicap = handicap_of(figure);
  if (sweeps) curve.push_back({size_bytes, figure.value});

  figure.name = name;
  figure.size_bytes = size_bytes;
  figure.curve = std::move(curve);
  figure.data = tasks.take_verdict();

  result_.figures.push_back(std::move(figure));

  publish_(result_);
}

load::Measurement Session::time_on_gpu(const std::function<void()>& enqueue) {
  constexpr Seconds sample_length{0.004};
  enqueue();
  stream.synchronize();
  const auto once = std::max(tasks.time(stream, enqueue), Seconds{1e-6});
  const int rounds = static_cast<int>(std::clamp(std::ceil(sample_length / once), 1.0, 16.0));
  return load::measure([&] {
    return tasks.time(stream, [&] {
      for (int round = 0; round < rounds; ++round) enqueue();
    }) / rounds;
  });
}

void Session::leave_out(std::string_view name) {
  if (options.wants(name)) result_.left_out.emplace_back(name);
}

void Session::note_lacking(const std::string& name) {
  result_.lacking.push_back(name);
}

void Session::finish() {
  result_.running.clear();
  publish_(result_);
}

Figure rate_of(double work, const load::Measurement& measurement) {
  return {"", work / measurement.median.count(), measurement.noise_ratio, measurement.samples};
}

void run_benchmarks(const load::TargetGpu& target, const Options& options, const process::ProcessMutex& transfer_mutex,
                    const load::Publish<Result>& publish) {
  Session session{target, options, publish};
  const auto run_group = [&](std::string_view group, void (*measure_group)(Session&)) {
    if (!options.wants_group(group)) return;
    std::optional<process::ProcessMutex::Lock> turn;
    if (group == "transfer") turn.emplace(transfer_mutex);
    measure_group(session);
    device_pool().collect_garbage();
  };
  run_group("memory", measure_memory);
  run_group("latency", measure_latencies);
  run_group("compute", measure_compute);
  run_group("transfer", measure_transfers);
  session.finish();
}

}  // namespace gpuinfo::bench
