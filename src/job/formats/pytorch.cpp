#include <algorithm>
#include <array>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include <fmt/format.h>

#include "core/cancellation.hpp"
#include "job/formats/pickle.hpp"
#include "job/formats/readers.hpp"

namespace gpuinfo::job::formats {
namespace {

using pickle::Kind;
using pickle::Object;

constexpr std::uint64_t most_devices = 4096;
constexpr std::uint32_t unseen = ~std::uint32_t{0};

// `free_requested` is left out: until `free_completed`, the block cannot be reused and still counts as requested.
std::optional<model::Action> action_named(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, model::Action>, 8> actions{
      {{"alloc", model::Action::allocate},
       {"free_completed", model::Action::free},
       {"free", model::Action::free},
       {"segment_alloc", model::Action::add_segment},
       {"segment_free", model::Action::remove_segment},
       {"segment_map", model::Action::map},
       {"segment_unmap", model::Action::unmap},
       {"oom", model::Action::out_of_memory}}};
  const auto* found = std::ranges::find(actions, name, &std::pair<std::string_view, model::Action>::first);
  return found == actions.end() ? std::nullopt : std::optional{found->second};
}

// Only the final segments say which pool they are of. An earlier segment at the same address may be of another.
void mark_private_segments(model::DeviceRecording& device) {
  std::unordered_set<std::uint64_t> seen;
  for (auto& event : std::views::reverse(device.events)) {
    if (event.action != model::Action::add_segment && event.action != model::Action::map) continue;
    const auto after = std::ranges::upper_bound(device.segments, event.address, {}, &model::Segment::address);
    if (after == device.segments.begin()) continue;
    const auto& segment = *std::prev(after);
    event.marks.is_private =
        segment.in_private_pool && event.address - segment.address < segment.bytes && seen.insert(event.address).second;
  }
}

class Reader {
 public:
  explicit Reader(InputFile& file)
      : file_{file},
        document_{file},
        known_(document_.container_count(), unseen),
        budget_{(16 * document_.item_count()) + 100'000} {}

  model::Recording read() && {
    // torch.cuda.memory_snapshot() gives the list of segments alone.
    const auto root = document_.root();
    const auto segments = root.kind() == Kind::list ? root : field(root, "segments");
    if (segments.kind() != Kind::list)
      throw file_.error("is not a memory snapshot",
                        "It is a pickle, but has no list of segments. A model checkpoint would look like this.");
    if (file_.peek().starts_with('\x80')) {
      throw file_.error(
          "holds more than one snapshot",
          fmt::format("A second begins after {} bytes, as when a file is opened to append.", file_.position()),
          fmt::format("Dump each snapshot to its own file. To split off what follows the first, use tail -c +{}.",
                      file_.position() + 1));
    }
    for (const auto segment : list(segments)) read_segment(segment);
    for (std::uint64_t device = 0; const auto trace : list(field(root, "device_traces"))) {
      for (const auto event : list(trace)) read_event(device, event);
      ++device;
    }
    for (auto& [index, device] : recording_.devices) {
      std::ranges::sort(device.segments, {}, &model::Segment::address);
      mark_private_segments(device);
    }
    return std::move(recording_);
  }

 private:
  // A small pickle can refer to one large list a million times. The budget limits the work to a multiple of the number
  // of items that the file really contains.
  std::span<const Object> items(Object object, Kind kind) {
    cancellation_point(model::analysing);
    const auto found = document_.items(object, kind);
    if (found.size() > budget_)
      throw file_.error("is not a memory snapshot", "It refers to the same objects over and over.");
    budget_ -= found.size();
    return found;
  }
  std::span<const Object> list(Object object) { return items(object, Kind::list); }

  template <class... Names>
  std::array<Object, sizeof...(Names)> fields(Object dictionary, Names... names) {
    const std::array<std::string_view, sizeof...(Names)> keys{names...};
    std::array<Object, sizeof...(Names)> values{};
    const auto pairs = items(dictionary, Kind::dictionary);
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
      const auto key = std::ranges::find(keys, document_.text(pairs[i]));
      if (key != keys.end()) values.at(static_cast<std::size_t>(key - keys.begin())) = pairs[i + 1];
    }
    return values;
  }
  Object field(Object dictionary, std::string_view name) { return fields(dictionary, name)[0]; }

  [[nodiscard]] std::uint64_t required(Object object, std::string_view what, std::uint64_t most) const {
    const auto value = document_.integer(object);
    if (!value || *value > most)
      throw file_.error("is not a valid memory snapshot", fmt::format("{} is missing or out of range.", what));
    return *value;
  }
  [[nodiscard]] std::uint64_t size(Object object, std::string_view what) const {
    return required(object, what, model::largest_size_bytes);
  }
  [[nodiscard]] std::uint64_t address(Object object, std::string_view what) const {
    return required(object, what, std::uint64_t{1} << 62U);
  }

  model::DeviceRecording& device(std::uint64_t index) {
    if (index >= most_devices)
      throw file_.error("is not a valid memory snapshot", fmt::format("It has a device {}.", index));
    return recording_.devices[static_cast<int>(index)];
  }

  std::uint32_t frame_of(Object object) {
    if (object.kind() == Kind::dictionary && known_[object.index()] != unseen) return known_[object.index()];
    const auto [file, line, name] = fields(object, "filename", "line", "name");
    model::Frame frame{std::string{document_.text(file)}, document_.integer(line).value_or(0),
                       std::string{document_.text(name)}};
    const auto [entry, is_new] = frame_ids_.try_emplace(frame, recording_.frames.size());
    if (is_new) file_.count_made(2 * (sizeof frame + frame.file.size() + frame.function.size()));
    if (is_new) recording_.frames.push_back(std::move(frame));
    if (object.kind() == Kind::dictionary) known_[object.index()] = entry->second;
    return entry->second;
  }

  model::StackId stack_of(Object frames) {
    if (document_.items(frames, Kind::list).empty()) return model::no_stack;
    if (known_[frames.index()] != unseen) return known_[frames.index()];
    scratch_.clear();
    for (const auto frame : list(frames)) scratch_.push_back(static_cast<char32_t>(frame_of(frame)));
    const auto [entry, is_new] = stack_ids_.try_emplace(scratch_, recording_.stacks.size());
    if (is_new) file_.count_made(bytes_to_analyse_an_event + (8 * scratch_.size()));
    if (is_new) recording_.stacks.emplace_back(scratch_.begin(), scratch_.end());
    return known_[frames.index()] = entry->second;
  }

  model::Block read_block(Object object, std::uint64_t next_address) {
    const auto [at, bytes, requested, state, frames, history] =
        fields(object, "address", "size", "requested_size", "state", "frames", "history");
    file_.count_made(bytes_to_analyse_an_event);
    model::Block block{at.kind() == Kind::other ? next_address : address(at, "A block's address"),
                       size(bytes, "A block's size")};
    block.active = document_.text(state).starts_with("active");
    block.awaits_free = block.active && document_.text(state) != "active_allocated";
    // Before PyTorch 2.1, the request and its frames were under `history`.
    const auto past = list(history);
    const auto [old_requested, old_frames] = fields(past.empty() ? Object{} : past.front(), "real_size", "frames");
    block.requested_bytes = std::min(
        document_.integer(requested).value_or(document_.integer(old_requested).value_or(block.bytes)), block.bytes);
    if (block.active) block.stack = stack_of(frames.kind() == Kind::list ? frames : old_frames);
    return block;
  }

  void read_segment(Object object) {
    const auto [index, at, bytes, stream, type, expandable, pool, blocks] =
        fields(object, "device", "address", "total_size", "stream", "segment_type", "is_expandable", "segment_pool_id",
               "blocks");
    file_.count_made(bytes_to_analyse_an_event);
    model::Segment segment{
        address(at, "A segment's address"),
        size(bytes, "A segment's size"),
        document_.integer(stream).value_or(0),
        document_.text(type) == "small",
        document_.integer(expandable).value_or(0) != 0,
        std::ranges::any_of(list(pool), [&](Object part) { return document_.integer(part).value_or(0) != 0; })};
    auto next_address = segment.address;
    for (const auto each : list(blocks)) {
      const auto& block = segment.blocks.emplace_back(read_block(each, next_address));
      if (block.address < next_address || block.address + block.bytes > segment.address + segment.bytes) {
        throw file_.error("is not a valid memory snapshot", "A block overlaps another, or lies outside its segment.");
      }
      next_address = block.address + block.bytes;
    }
    device(document_.integer(index).value_or(0)).segments.push_back(std::move(segment));
  }

  void read_event(std::uint64_t index, Object object) {
    const auto [name, at, bytes, stream, frames, device_free, time] =
        fields(object, "action", "addr", "size", "stream", "frames", "device_free", "time_us");
    const auto action = action_named(document_.text(name));
    if (!action) return;
    file_.count_made(bytes_to_analyse_an_event);
    const bool failed = action == model::Action::out_of_memory;  // a refused request may have any size
    device(index).events.push_back({failed ? document_.integer(device_free).value_or(model::unknown_free_bytes)
                                           : address(at, "An event's address"),
                                    failed ? address(bytes, "An event's size") : size(bytes, "An event's size"),
                                    document_.integer(stream).value_or(0),
                                    failed || action == model::Action::allocate ? stack_of(frames) : model::no_stack,
                                    *action, Seconds{static_cast<double>(document_.integer(time).value_or(0)) / 1e6}});
  }

  InputFile& file_;
  pickle::Document document_;
  std::vector<std::uint32_t> known_;  // for each container, the frame or stack id that it was read as
  std::uint64_t budget_;
  model::Recording recording_;
  std::map<model::Frame, std::uint32_t> frame_ids_;
  std::unordered_map<std::u32string, model::StackId> stack_ids_;
  std::u32string scratch_;
};

}  // namespace

model::Recording read_pytorch_snapshot(InputFile& file) {
  return Reader{file}.read();
}

}  // namespace gpuinfo::job::formats
