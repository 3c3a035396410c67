#include "cli/commands/snapshot_drawings.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace gpuinfo::cli {
namespace {

std::string segment_line(const snapshot::Segment& segment) {
  constexpr std::size_t cells = 56;
  std::vector<double> used(cells);
  for (const auto& block : segment.blocks) {
    if (!block.active) continue;
    const double start = ratio(block.address - segment.address, segment.bytes) * cells;
    const double end = start + (ratio(block.bytes, segment.bytes) * cells);
    for (auto cell = static_cast<std::size_t>(start); cell < cells && static_cast<double>(cell) < end; ++cell) {
      used[cell] += std::min(end, static_cast<double>(cell + 1)) - std::max(start, static_cast<double>(cell));
    }
  }
  std::string map;
  for (const double share : used) map += share > 0.999 ? '#' : share > 1e-9 ? '+' : '.';
  return fmt::format("{:>9} |{}|{}", format_bytes(segment.bytes), map, segment.in_private_pool ? " graph" : "");
}

}  // namespace

Drawing memory_over_time(const std::vector<snapshot::TimelinePoint>& timeline) {
  constexpr int height = 8;
  std::uint64_t top = 1;
  for (const auto& point : timeline) top = std::max({top, point.requested_bytes, point.reserved_bytes});
  Drawing drawing;
  for (int row = height; row > 0; --row) {
    const auto reaches = [&](std::uint64_t bytes) { return ratio(bytes, top) * height > row - 0.5; };
    auto line = fmt::format("{:>9} |", row == height ? format_bytes(top) : "");
    for (const auto& point : timeline)
      line += reaches(point.requested_bytes) ? '#' : reaches(point.reserved_bytes) ? '.' : ' ';
    drawing.lines.push_back(line.erase(line.find_last_not_of(' ') + 1));
  }
  auto axis = fmt::format("{:>9} +", 0);
  for (const auto& point : timeline) axis += point.ran_out ? '!' : '-';
  drawing.lines.push_back(axis);
  return drawing;
}

Drawing segment_map(const std::vector<snapshot::Segment>& segments, std::size_t most) {
  std::vector<const snapshot::Segment*> by_size(segments.size());
  std::ranges::transform(segments, by_size.begin(), [](const snapshot::Segment& segment) { return &segment; });
  std::ranges::sort(by_size, {},
                    [](const snapshot::Segment* segment) { return std::pair{~segment->bytes, segment->address}; });
  Drawing drawing;
  std::uint64_t rest = 0;
  for (const auto* segment : by_size) {
    if (drawing.lines.size() < most) {
      drawing.lines.push_back(segment_line(*segment));
    } else {
      rest += segment->bytes;
    }
  }
  if (segments.size() > most)
    drawing.lines.push_back(fmt::format("... and {} more, of {} in all", segments.size() - most, format_bytes(rest)));
  return drawing;
}

}  // namespace gpuinfo::cli
