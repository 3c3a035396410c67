#include "diagnostics/peer/exchange.hpp"

#include <algorithm>

#include "core/quantities.hpp"
#include "gpu/native.hpp"
#include "kernels/bench.hpp"
#include "kernels/images.hpp"
#include "process/signals.hpp"

namespace gpuinfo::peer {
namespace {

// Fills a target before each transfer. No data word has its top bit set, so poison never passes for data.
constexpr std::uint8_t poison = 0xff;

bool enable_access(CudaOrdinal from, CudaOrdinal to) {
  int possible = 0;
  cuda().can_access_peer(&possible, native(from), native(to));
  if (possible == 0) return false;
  const ScopedContext scope{from};
  const auto result = cuda().enable_peer_access.attempt(native(ContextView::primary(to)), 0);
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) return true;
  if (result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED || result == CUDA_ERROR_TOO_MANY_PEERS) return false;
  cuda().enable_peer_access.fail(result);
}

// The GPU that does the work: a reading kernel runs on the receiver.
std::size_t actor_of(const Direction& direction, Method method) {
  return method == Method::kernel_reads ? direction.to : direction.from;
}

}  // namespace

// One GPU's buffers and streams. Construct it while that GPU is current. The pool uses cuMemAlloc, because enabling
// peer access does not cover ranges mapped with cuMemMap.
struct Exchange::End {
  End(CudaOrdinal device, std::uint64_t bytes, std::size_t peers)
      : ordinal{device},
        source{pool, bytes / sizeof(std::uint64_t)},
        target{pool, source.size()},
        lanes(peers),
        tasks{device_properties(device)} {
    kernels.preload<kernels::CopyWords>();
  }

  CudaOrdinal ordinal;
  Stream stream;
  Pool pool{chunked_device_memory_source(), &stream};
  Buffer<std::uint64_t> source;
  Buffer<std::uint64_t> target;
  std::vector<Stream> lanes;  // one for each GPU, for when all pairs run at once
  Event start{EventTiming::on};
  Event end{EventTiming::on};
  BuiltinKernels kernels{gpuinfo_bench_image};
  load::TaskKernels tasks;
};

struct Exchange::Transfer {
  Direction* direction;
  load::Words source;
  load::Words target;
  std::uint64_t key = 0;
};

Exchange::Exchange(const std::vector<CudaOrdinal>& devices, std::uint64_t buffer_bytes, BusyListener on_busy)
    : on_busy_{std::move(on_busy)}, next_key_{random_seed()} {
  for (const auto device : devices) {
    on_busy_({ends_.size()});
    const ScopedContext scope{device};
    ends_.push_back(std::make_unique<End>(device, buffer_bytes, devices.size()));
  }
}

Exchange::~Exchange() {
  // An exception may have left one GPU writing to another's buffer, so all have to be idle before any is freed.
  for (const auto& end : ends_) end->tasks.open_gate();
  for (const auto& end : ends_) {
    const ScopedContext scope{end->stream.context()};
    cuda().synchronize_context.attempt();
  }
  for (auto& end : ends_) {
    const ScopedContext scope{end->stream.context()};
    end.reset();
  }
}

std::uint64_t Exchange::size_step_bytes() {
  return kernels::bench_tile_words * sizeof(std::uint64_t);
}

bool Exchange::connect(std::size_t one, std::size_t other) {
  on_busy_({one, other});
  const auto first = ends_.at(one)->ordinal;
  const auto second = ends_.at(other)->ordinal;
  return first == second || (enable_access(first, second) && enable_access(second, first));
}

void Exchange::prepare(Transfer& transfer) {
  process::throw_if_stop_requested();
  on_busy_({transfer.direction->from, transfer.direction->to});
  auto& from = *ends_[transfer.direction->from];
  transfer.key = kernels::scramble(next_key_++, 0);
  from.tasks.fill(from.stream, transfer.source, transfer.key);
  ends_[transfer.direction->to]->stream.fill(transfer.target.data(), poison, transfer.target.size_bytes());
}

void Exchange::enqueue(const Transfer& transfer, Method method, const Stream& stream) const {
  if (method == Method::copy_engine) {
    stream.copy(transfer.target.data(), transfer.source.data(), transfer.source.size_bytes());
    return;
  }
  const auto words_per_block = std::uint64_t{2} * kernels::CopyWords::pairs * kernels::bench_threads;
  ends_[actor_of(*transfer.direction, method)]->kernels.launch(
      stream, {transfer.source.size() / words_per_block, kernels::bench_threads},
      kernels::CopyWords{transfer.target.data(), transfer.source.data()});
}

void Exchange::wait_for(const Transfer& transfer) const {
  const auto& direction = *transfer.direction;
  on_busy_({direction.from, direction.to});
  for (const auto end : {direction.from, direction.to}) ends_[end]->stream.synchronize();
}

load::DataVerdict Exchange::verify(const Transfer& transfer) {
  on_busy_({transfer.direction->from, transfer.direction->to});
  auto& to = *ends_[transfer.direction->to];
  const ScopedContext scope{to.ordinal};
  to.tasks.verify(to.stream, transfer.target, transfer.key);
  return to.tasks.take_verdict();
}

void Exchange::run_disjoint(std::span<Direction* const> directions, Method method) {
  std::vector<Transfer> transfers;
  for (auto* direction : directions) {
    if (!direction->direct && method != Method::copy_engine) continue;
    const auto words = direction->bytes / sizeof(std::uint64_t);
    prepare(transfers.emplace_back(Transfer{direction, ends_[direction->from]->source.span().first(words),
                                            ends_[direction->to]->target.span().first(words)}));
  }
  for (const auto& transfer : transfers) wait_for(transfer);

  for (const auto& transfer : transfers) {
    on_busy_({transfer.direction->from, transfer.direction->to});
    auto& actor = *ends_[actor_of(*transfer.direction, method)];
    // The gate kernel holds the stream until the work is queued, which keeps the host's delay out of the time. A copy
    // through host memory may need the host to make progress, so such a copy is not gated.
    if (transfer.direction->direct) actor.tasks.close_gate(actor.stream);
    actor.start.record(actor.stream);
    enqueue(transfer, method, actor.stream);
    actor.end.record(actor.stream);
    actor.tasks.open_gate();
  }
  for (const auto& transfer : transfers) wait_for(transfer);

  for (const auto& transfer : transfers) {
    const auto& actor = *ends_[actor_of(*transfer.direction, method)];
    auto& record = transfer.direction->by_method.at(static_cast<std::size_t>(method));
    record.add(verify(transfer));
    record.seconds.push_back(actor.end.since(actor.start).count());
  }
}

std::vector<double> Exchange::run_all_at_once(std::span<Direction> directions, Method method) {
  // Each buffer has a slice for every GPU.
  const auto words = round_down(ends_.front()->source.size() / ends_.size(), kernels::bench_tile_words);
  std::vector<Transfer> transfers;
  for (auto& direction : directions) {
    prepare(transfers.emplace_back(
        Transfer{&direction, ends_[direction.from]->source.span().subspan(direction.to * words, words),
                 ends_[direction.to]->target.span().subspan(direction.from * words, words)}));
  }
  for (const auto& transfer : transfers) wait_for(transfer);

  // Each GPU's lanes start behind its gate, and all the gates open together.
  const bool gated = std::ranges::all_of(directions, &Direction::direct);
  for (const auto& end : ends_) {
    if (gated) end->tasks.close_gate(end->stream);
    end->start.record(end->stream);
  }
  for (const auto& transfer : transfers) {
    const auto& direction = *transfer.direction;
    on_busy_({direction.from, direction.to});
    const auto possible = direction.direct ? method : Method::copy_engine;
    auto& actor = *ends_[actor_of(direction, possible)];
    const auto& lane = actor.lanes[direction.from + direction.to - actor_of(direction, possible)];
    lane.wait_for(actor.start);
    enqueue(transfer, possible, lane);
  }
  for (const auto& end : ends_) {
    const ScopedContext scope{end->ordinal};
    for (const auto& lane : end->lanes) end->stream.wait_for(lane);
    end->end.record(end->stream);
  }
  for (const auto& end : ends_) end->tasks.open_gate();

  std::vector<double> rates;
  for (const auto& end : ends_) {
    on_busy_({rates.size()});
    rates.push_back(static_cast<double>((ends_.size() - 1) * words * sizeof(std::uint64_t)) /
                    end->end.since(end->start).count());
  }
  for (const auto& transfer : transfers) transfer.direction->all_at_once.add(verify(transfer));
  return rates;
}

}  // namespace gpuinfo::peer
