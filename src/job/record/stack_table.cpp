#include "job/record/stack_table.hpp"

#include <functional>
#include <utility>

#include "core/text.hpp"
#include "job/inject/ring.hpp"
#include "job/record/symbols.hpp"

namespace gpuinfo::job::record {
namespace {

constexpr std::size_t most_hashes = 4 * StackTable::most_stacks;

void replace_stack_ids(model::Recording& recording, const std::function<model::StackId(model::StackId)>& replace) {
  const auto replace_keys = [&](auto& by_stack) {
    for (auto& [stack, value] : std::exchange(by_stack, {})) by_stack.emplace(replace(stack), std::move(value));
  };
  for (auto& [place, device] : recording.devices) {
    for (auto& event : device.events) event.stack = replace(event.stack);
    for (auto& segment : device.segments) {
      for (auto& block : segment.blocks) block.stack = replace(block.stack);
    }
    replace_keys(device.held_at_exit);
    replace_keys(device.trends.floors);
    if (!device.crash) continue;
    for (auto& suspect : device.crash->suspects) suspect.stack = replace(suspect.stack);
    if (auto& buffer = device.crash->buffer)
      std::tie(buffer->allocated_at, buffer->freed_at) =
          std::pair{replace(buffer->allocated_at), replace(buffer->freed_at)};
  }
}

// `recordings` refer to the stacks of `all`. Afterwards they refer to those of `part`, which gets just the used ones.
void copy_used_stacks(const model::Recording& all, std::span<model::Recording* const> recordings,
                      model::Recording& part) {
  constexpr auto unseen = ~std::uint32_t{0};
  std::vector<model::StackId> stack_ids(all.stacks.size(), unseen);
  std::vector<std::uint32_t> frame_ids(all.frames.size(), unseen);
  stack_ids[model::no_stack] = model::no_stack;
  const auto copy = [&](model::StackId id) {
    if (stack_ids[id] != unseen) return stack_ids[id];
    stack_ids[id] = static_cast<model::StackId>(part.stacks.size());
    for (auto& frame : part.stacks.emplace_back(all.stacks[id])) {
      if (frame_ids[frame] == unseen) {
        frame_ids[frame] = static_cast<std::uint32_t>(part.frames.size());
        part.frames.push_back(all.frames[frame]);
      }
      frame = frame_ids[frame];
    }
    return stack_ids[id];
  };
  for (auto* recording : recordings) replace_stack_ids(*recording, copy);
}

}  // namespace

StackTable::Entry StackTable::intern(std::string_view frames) {
  const std::hash<std::string_view> hash_of;
  if (const auto known = stacks_by_text_.find(hash_of(frames)); known != stacks_by_text_.end()) return known->second;
  const auto id = static_cast<model::StackId>(table_.stacks.size());
  auto& stack = table_.stacks.emplace_back();
  const auto fields = split(frames, inject::frame_separator);
  for (std::size_t i = 0; i + 3 < fields.size(); i += 3) {
    const std::string_view text{fields[i].begin(), fields[i + 2].end()};
    const auto [known, is_new] = frames_by_text_.try_emplace(hash_of(text), table_.frames.size());
    stack.push_back(known->second);
    if (!is_new) continue;
    auto& frame = table_.frames.emplace_back(
        model::Frame{std::string{fields[i]}, to_integer(fields[i + 1]).value_or(0), std::string{fields[i + 2]}});
    if (frame.function.empty()) std::swap(frame.file, frame.module);
  }
  return stacks_by_text_[hash_of(frames)] = {id, model::pool_behind(table_, id)};
}

bool StackTable::add(std::uint64_t hash, std::string_view frames) {
  if (table_.stacks.size() < most_stacks || stacks_by_text_.contains(std::hash<std::string_view>{}(frames))) {
    by_hash_[hash] = intern(frames);
  } else {
    has_overflowed_ = true;
  }
  if (by_hash_.size() < most_hashes) return false;
  by_older_hash_ = std::exchange(by_hash_, {});
  return true;
}

StackTable::Entry StackTable::find(std::uint64_t hash) const {
  for (const auto* entries : {&by_hash_, &by_older_hash_}) {
    if (const auto known = entries->find(hash); known != entries->end()) return known->second;
  }
  return {};
}

void StackTable::fill_in(std::span<model::Recording* const> recordings) const {
  model::Recording used;  // so that each module's symbols are read once
  copy_used_stacks(table_, recordings, used);
  name_native_frames(used);
  for (std::size_t i = 0; i < recordings.size(); ++i) copy_used_stacks(used, recordings.subspan(i, 1), *recordings[i]);
}

}  // namespace gpuinfo::job::record
