#include "diagnostics/peer/peer.hpp"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "core/statistics.hpp"
#include "diagnostics/bench/bench.hpp"
#include "diagnostics/peer/exchange.hpp"
#include "node/host/pci_bus.hpp"

namespace gpuinfo::peer {
namespace {

// Over NVLink this takes under a millisecond, which is long enough to see one link of 18 missing.
constexpr std::uint64_t nvlink_bytes = 256 * MiB;
constexpr std::uint64_t pcie_bytes = 64 * MiB;

// The rates of one GPU's links, in bytes a second.
struct LinkRates {
  Reading<double> per_nvlink;
  Reading<double> pcie;
};

LinkRates read_link_rates(const load::TargetGpu& gpu) {
  const auto& nvml = gpu.nvml();
  if (!nvml) return {nvml.unknown(), nvml.unknown()};
  // An idle link drops to a lower generation, so use its maximum generation.
  auto link = nvml->link();
  link.generation = link.max_generation;
  return {nvml->field(nvml::Field::nvlink_megabytes_per_second).and_then([](double rate) -> Reading<double> {
            return rate > 0 ? Reading{rate * 1e6} : Unknown{"the driver gives no rate for the links"};
          }),
          bench::bytes_per_second_of(link)};
}

Reading<double> peak_of(const node::Connection& connection, const LinkRates& from, const LinkRates& to) {
  if (!connection.nvlinks) return connection.nvlinks.unknown();
  const auto rate = connection.uses_nvlink() ? &LinkRates::per_nvlink : &LinkRates::pcie;
  if (const auto unknown = first_unknown(from.*rate, to.*rate)) return *unknown;
  return std::min(*(from.*rate), *(to.*rate)) * std::max(*connection.nvlinks, 1U);
}

class PeerTest {
 public:
  PeerTest(const std::vector<const load::TargetGpu*>& gpus, const Options& options, const load::Publisher& publish)
      : gpus_{gpus}, options_{options}, publish_{publish} {}

  void run() {
    plan();
    std::vector<CudaOrdinal> devices(gpus_.size());
    std::ranges::transform(gpus_, devices.begin(), &load::TargetGpu::ordinal);
    Exchange exchange{devices, buffer_bytes_,
                      [this](const std::vector<std::size_t>& busy) { publish_.name_busy_members(busy); }};

    for (const auto& round : disjoint_rounds(gpus_.size())) {
      std::vector<Direction*> there;
      std::vector<Direction*> back;
      for (const auto& [one, other] : round) {
        there.push_back(&direction(one, other));
        back.push_back(&direction(other, one));
        there.back()->direct = back.back()->direct = exchange.connect(one, other);
      }
      for (const auto* directions : {&there, &back}) measure_start_cost(exchange, *directions);
      for (const auto method : all_methods) {
        for (const auto* directions : {&there, &back}) sample(exchange, *directions, method);
      }
    }
    measure_slow_ones_alone(exchange);
    if (options_.thorough) run_all_at_once(exchange);
    result_.finished = true;
    publish_(result_);
  }

 private:
  Direction& direction(std::size_t from, std::size_t to) {
    return result_.directions.at((from * (gpus_.size() - 1)) + to - (to > from ? 1 : 0));
  }

  void plan() {
    std::vector<Reading<node::NvmlDevice>> devices;
    std::vector<LinkRates> rates;
    std::vector<bool> beside_job;
    auto allowed = nvlink_bytes;
    for (const auto* gpu : gpus_) {
      publish_.name_busy_members({devices.size()});
      const ScopedContext scope{gpu->ordinal};
      const auto budget = gpu->memory_budget();
      allowed = std::min(allowed, std::bit_floor(std::max(load::polite_bytes(budget) / 8, MiB)));
      beside_job.push_back(budget.beside_job());
      devices.push_back(gpu->nvml());
      rates.push_back(read_link_rates(*gpu));
      result_.members.push_back({node::read_iommu_translates(gpu->host, gpu->properties.pci_address),
                                 Unknown{"all pairs did not run at once"}});
    }
    const auto step = Exchange::size_step_bytes();
    const auto bytes = round_up(options_.size_bytes.value_or(allowed), step);
    buffer_bytes_ = std::max(bytes, gpus_.size() * step);

    publish_.name_busy_members({});
    const auto connections = node::read_connections(devices);
    for (std::size_t from = 0; from < gpus_.size(); ++from) {
      for (std::size_t to = 0; to < gpus_.size(); ++to) {
        if (from == to) continue;
        const auto& connection = connections[from][to];
        result_.directions.push_back(
            {.from = from,
             .to = to,
             .bytes = connection.uses_nvlink() || options_.size_bytes ? bytes : std::min(bytes, pcie_bytes),
             .connection = connection,
             .peak_bytes_per_second = peak_of(connection, rates[from], rates[to]),
             .disturbed = beside_job[from] || beside_job[to]});
      }
    }
  }

  void sample(Exchange& exchange, const std::vector<Direction*>& directions, Method method) {
    // Only the copy engine's rate is judged, so the quick level times the kernels no further.
    const int samples = options_.thorough ? 5 : method == Method::copy_engine ? 3 : 1;
    for (int i = 0; i < samples; ++i) {
      exchange.run_disjoint(directions, method);
      // Publish wrong data at once, because the next driver call may hang.
      if (std::ranges::any_of(directions, [method](const Direction* each) { return each->by(method).data.bad > 0; }))
        publish_(result_);
    }
  }

  // Times the smallest copy. This also warms up the path, so that later times leave out the first copy's set-up.
  static void measure_start_cost(Exchange& exchange, const std::vector<Direction*>& directions) {
    const auto planned = directions | std::views::transform(&Direction::bytes);
    const std::vector sizes(planned.begin(), planned.end());
    for (auto* each : directions) each->bytes = Exchange::size_step_bytes();
    for (int i = 0; i < 2; ++i) exchange.run_disjoint(directions, Method::copy_engine);
    for (auto size = sizes.begin(); auto* each : directions) {
      each->bytes = *size++;
      each->start_cost = Seconds{std::ranges::min(std::exchange(each->by_method.front().seconds, {}))};
    }
  }

  // Pairs that share no GPU may still share a PCIe switch or a host bridge.
  void measure_slow_ones_alone(Exchange& exchange) {
    const auto reasons = reasons_for_slowness(result_.directions);
    for (std::size_t i = 0; i < reasons.size(); ++i) {
      if (reasons[i].empty()) continue;
      result_.directions[i].by_method.front().seconds.clear();
      sample(exchange, {&result_.directions[i]}, Method::copy_engine);
    }
    publish_(result_);
  }

  void run_all_at_once(Exchange& exchange) {
    std::vector<std::vector<double>> rates(gpus_.size());
    for (int round = 0; round < 5; ++round) {
      for (const auto method : all_methods) {
        const auto sent = exchange.run_all_at_once(result_.directions, method);
        for (std::size_t gpu = 0; method == Method::copy_engine && gpu < sent.size(); ++gpu)
          rates[gpu].push_back(sent[gpu]);
        publish_(result_);
      }
    }
    const bool intact =
        std::ranges::all_of(result_.directions, [](const Direction& each) { return each.all_at_once.data.intact(); });
    for (std::size_t gpu = 0; gpu < rates.size(); ++gpu)
      result_.members[gpu].all_at_once_bytes_per_second =
          intact ? Reading{median(rates[gpu])} : Unknown{"invalid: its data was not verified as right"};
  }

  const std::vector<const load::TargetGpu*>& gpus_;
  const Options& options_;
  const load::Publisher& publish_;
  std::uint64_t buffer_bytes_ = 0;
  Result result_;
};

}  // namespace

void Transfers::add(const load::DataVerdict& more) {
  data = {data.planned + more.planned, data.verified + more.verified, data.bad + more.bad};
}

Reading<double> Transfers::bytes_per_second(std::uint64_t bytes) const {
  if (seconds.empty()) return Unknown{"the transfer was not measured"};
  if (!data.intact()) return Unknown{"invalid: its data was not verified as right"};
  return static_cast<double>(bytes) / median(seconds);
}

double Transfers::noise_ratio() const {
  return seconds.empty() ? 0 : robust_spread(seconds) / median(seconds);
}

// The circle method of a round-robin tournament: one GPU stays in place, and the others rotate around it.
std::vector<std::vector<Pair>> disjoint_rounds(std::size_t gpu_count) {
  const auto moving = gpu_count - 1 + (gpu_count % 2);
  std::vector<std::vector<Pair>> rounds(moving);
  for (std::size_t round = 0; round < moving; ++round) {
    if (moving < gpu_count) rounds[round].emplace_back(round, moving);
    for (std::size_t step = 1; step <= moving / 2; ++step)
      rounds[round].emplace_back((round + step) % moving, (round + moving - step) % moving);
  }
  return rounds;
}

load::GroupLoad group_load(const Options& options, Result& result) {
  return {[options](const std::vector<const load::TargetGpu*>& members, const load::Publisher& publish) {
            PeerTest{members, options, publish}.run();
          },
          [&result](std::string_view message) { result = process::wire::decode<Result>(message); }};
}

}  // namespace gpuinfo::peer
