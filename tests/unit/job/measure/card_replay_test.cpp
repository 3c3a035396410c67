#include "job/measure/card_replay.hpp"

#include <random>

#include "job/formats/readers.hpp"
#include "support/catch.hpp"

namespace gpuinfo::job::measure {
namespace {

model::DeviceRecording recorded(const std::string& path) {
  InputFile file{"tests/data/" + path, formats::largest_file_bytes};
  file.decompress_if_gzip();
  return formats::read_recording(file).devices.begin()->second;
}

CardReplay::Agreement agreement_with(const model::DeviceRecording& device, AllocatorKind kind) {
  return CardReplay{}.add_pool(device, nullptr, Seconds::max(), kind);
}

}  // namespace

TEST_CASE("the model picks every address that PyTorch picked", "[replay]") {
  for (const std::string name :
       {"snapshots/resnet.pickle", "snapshots/transformer.pickle", "snapshots/streams.pickle", "snapshots/leak.pickle",
        "snapshots/fragmented.pickle", "snapshots/graph-pool.pickle", "jobs/idle_graph.pickle.gz",
        "jobs/own_decoder.pickle.gz", "jobs/gru_unrolled.pickle.gz", "jobs/pinned_by_small_survivors.pickle.gz"}) {
    INFO(name);
    CHECK(agreement_with(recorded(name), AllocatorKind::pytorch) == CardReplay::Agreement::whole);
  }
  for (const std::string name : {"snapshots/expandable.pickle", "snapshots/unmapped.pickle"}) {
    INFO(name);
    CHECK(agreement_with(recorded(name), AllocatorKind::pytorch_expandable) == CardReplay::Agreement::whole);
  }
}

TEST_CASE("one block at another address is a disagreement", "[replay]") {
  auto device = recorded("snapshots/resnet.pickle");
  std::find_if(device.events.begin() + 1000, device.events.end(), [](const model::TraceEvent& event) {
    return event.action == model::Action::allocate;
  })->address += 512;
  CHECK(agreement_with(device, AllocatorKind::pytorch) == CardReplay::Agreement::differs);
  CHECK(agreement_with(recorded("snapshots/expandable.pickle"), AllocatorKind::pytorch) ==
        CardReplay::Agreement::differs);
}

TEST_CASE("small survivors pin their segments, but not an expandable segment's pages", "[replay]") {
  const auto device = recorded("jobs/pinned_by_small_survivors.pickle.gz");
  const auto failure = std::ranges::find(device.events, model::Action::out_of_memory, &model::TraceEvent::action);
  CardReplay replay;
  replay.add_pool(device, &*failure, Seconds::max(), AllocatorKind::pytorch);
  const auto expandable = replay.smallest_card_bytes(CardReplay::Segments::expandable, 0);
  CHECK(expandable >= replay.peak_demand_bytes());
  CHECK(ratio(expandable, replay.smallest_card_bytes(CardReplay::Segments::as_recorded, 0)) < 0.9);
}

TEST_CASE("a context that grows finds no room in a pool's cache", "[replay]") {
  using enum model::Action;
  const auto event = [](model::Action action, std::uint64_t address, std::uint64_t mebibytes, double time) {
    return model::TraceEvent{address * GiB, mebibytes * MiB, 0, model::no_stack, action, Seconds{time}};
  };
  const model::DeviceRecording pool{.events = {event(add_segment, 1, 400, 1), event(allocate, 1, 400, 1),
                                               event(free, 1, 400, 2), event(add_segment, 2, 500, 4),
                                               event(allocate, 2, 500, 4), event(free, 2, 500, 5)}};
  const auto need_if_growing_at = [&](double time) {
    CardReplay replay;
    replay.add_pool(pool, nullptr, Seconds::max(), AllocatorKind::pytorch);
    replay.add_contexts(std::vector<model::ContextLevel>{{Seconds{time}, 200 * MiB}});
    replay.finish();
    return replay.smallest_card_bytes(CardReplay::Segments::as_recorded, 0);
  };
  CHECK(need_if_growing_at(3) == 700 * MiB);
  CHECK(ratio(need_if_growing_at(6), 700 * MiB) == Approx(1.002).margin(0.003));
}

TEST_CASE("the model keeps to its limit, never overlaps blocks, and gives all back", "[replay]") {
  for (const auto kind : {AllocatorKind::pytorch, AllocatorKind::pytorch_expandable, AllocatorKind::cupy}) {
    std::mt19937_64 random{7};  // NOLINT(*-random-generator-seed, cert-msc*)
    AllocatorModel model{kind};
    std::map<std::uint64_t, std::pair<AllocatorModel::BlockId, std::uint64_t>> live;
    std::size_t refusals = 0;
    for (std::uint64_t i = 1; i <= 20'000; ++i) {
      if (!live.empty() && random() % 5 < 2) {
        model.free(live.extract(std::next(live.begin(), static_cast<long>(random() % live.size()))).mapped().first);
        continue;
      }
      const auto bytes = 1 + (random() % (std::uint64_t{1} << (10 + (random() % 17))));
      const auto block = model.allocate(bytes, random() % 2, i << 40U, GiB / 2);
      REQUIRE(model.reserved_bytes() <= GiB / 2);
      refusals += block ? 0U : 1U;
      if (!block) continue;
      const auto [added, is_new] = live.try_emplace(model.address_of(*block), *block, bytes);
      REQUIRE(is_new);
      if (std::next(added) != live.end()) REQUIRE(added->first + bytes <= std::next(added)->first);
    }
    CHECK(refusals > 0);
    for (const auto& [address, block] : live) model.free(block.first);
    model.empty_cache();
    CHECK(model.reserved_bytes() == 0);
  }
}

}  // namespace gpuinfo::job::measure
