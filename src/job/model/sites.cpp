#include "job/model/sites.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>

#include "core/cancellation.hpp"

namespace gpuinfo::job::model {
namespace {

constexpr std::size_t most_library_lines = 4;

std::vector<LibraryLine> largest_lines(const std::map<SiteId, std::uint64_t>& bytes_by_line, std::uint64_t all_bytes) {
  std::vector<LibraryLine> lines;
  for (const auto& [line, bytes] : bytes_by_line) {
    if (bytes >= all_bytes / 20) lines.push_back({line, bytes});
  }
  std::ranges::stable_sort(lines, std::greater{}, &LibraryLine::bytes);
  lines.resize(std::min(lines.size(), most_library_lines));
  return lines;
}

}  // namespace

Reading<std::string> calling_function(const Recording& recording, StackId stack) {
  Reading<std::string> outermost{Unknown{"no function of the user's made the call"}};
  for (const auto index : recording.stacks[stack]) {
    const auto& frame = recording.frames[index];
    const auto origin = origin_of(frame);
    if ((origin != Origin::user && origin != Origin::user_native) || frame.function.empty() ||
        frame.function.starts_with('<') || frame.function == "main" || frame.function.starts_with("operator()"))
      continue;
    outermost = frame.function;
    if (frame.function.starts_with("test")) break;
  }
  return outermost;
}

Sites::Sites(const Recording& recording) : recording_{&recording} {
  std::vector<Origin> origins(recording.frames.size());
  std::ranges::transform(recording.frames, origins.begin(), origin_of);
  const auto best_of = [&](std::span<const std::uint32_t> frames) {
    return std::ranges::max_element(frames, {}, [&](std::uint32_t frame) { return origins[frame]; });
  };
  for (const std::span stack : recording.stacks) {
    cancellation_point(analysing);
    auto& attribution = of_stack_.emplace_back();
    if (stack.empty()) continue;
    const auto site = best_of(stack);
    attribution = {*site + 1, *site + 1, *site + 1};

    const std::span inner{stack.begin(), site};
    if (const auto line = best_of(inner); line != inner.end() && is_python(origins[*line]))
      attribution.library_line = *line + 1;
    const auto model = std::ranges::find_if(stack.rbegin(), stack.rend(),
                                            [&](std::uint32_t frame) { return calls_module(recording.frames[frame]); });
    const std::span outer{model.base(), stack.end()};
    if (const auto caller = best_of(outer); caller != outer.end() && origins[*caller] == Origin::user)
      attribution.caller = *caller + 1;
  }
}

std::optional<Frame> Sites::frame(SiteId site) const {
  if (site == 0) return std::nullopt;
  const auto& frame = recording_->frames[site - 1];
  const auto node = autograd_node_of(frame);
  return node ? Frame{frame.file, 0, std::string{*node}} : frame;
}

std::string Sites::name(SiteId site) const {
  const auto known = frame(site);
  return known ? describe(*known) : "(no stack)";
}

std::string Sites::brief_name(SiteId site) const {
  const auto known = frame(site);
  return known ? describe_briefly(*known) : name(site);
}

std::vector<SiteUse> Sites::uses(const History& history, Moment peak,
                                 const std::map<StackId, BlockTotal>& held_at_exit) const {
  struct Tally {
    SiteUse use;
    std::uint64_t largest_bytes = 0;
    std::map<SiteId, std::uint64_t> bytes_by_line{};
  };
  std::unordered_map<SiteId, Tally> by_site;
  for (const auto& allocation : history.allocations) {
    cancellation_point(analysing);
    const auto at_peak = allocation.alive_at(peak) ? 1U : 0U;
    const auto at_end = allocation.died == never ? 1U : 0U;
    if (at_peak + at_end == 0) continue;
    auto& [use, largest, bytes_by_line] = by_site[of(allocation.stack)];
    use.site = of(allocation.stack);
    use.bytes_at_peak += at_peak * allocation.bytes;
    use.bytes_at_end += at_end * allocation.bytes;
    use.blocks_at_peak += at_peak;
    use.blocks_at_end += at_end;
    if (allocation.bytes > largest) use.stack = allocation.stack;
    largest = std::max(largest, allocation.bytes);
    if (const auto line = library_line_of(allocation.stack); line != use.site && at_peak != 0)
      bytes_by_line[line] += allocation.bytes;
  }
  for (const auto& [stack, held] : held_at_exit) {
    auto& use = by_site.try_emplace(of(stack), Tally{{.site = of(stack), .stack = stack}}).first->second.use;
    use.bytes_at_end += held.bytes;
    use.blocks_at_end += held.count;
  }
  std::vector<SiteUse> uses;
  uses.reserve(by_site.size());
  for (const auto& [site, tally] : by_site)
    uses.emplace_back(tally.use).library_lines = largest_lines(tally.bytes_by_line, tally.use.bytes_at_peak);
  std::ranges::sort(uses, std::greater{}, [](const SiteUse& use) {
    return std::tuple{std::max(use.bytes_at_peak, use.bytes_at_end), use.bytes_at_end, ~use.site};
  });
  return uses;
}

}  // namespace gpuinfo::job::model
