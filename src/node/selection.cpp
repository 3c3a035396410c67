#include "node/selection.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/overloaded.hpp"
#include "core/text.hpp"

namespace gpuinfo::node {
namespace {

constexpr std::size_t whole_uuid_length = 40;

// "0-3", as Slurm writes it, or "cuda:0-3".
std::optional<std::vector<std::string>> expand_range(std::string_view text) {
  constexpr unsigned most_gpus = 1024;
  const auto prefix = text.substr(0, text.find(':') + 1);
  const auto ends = split(text.substr(prefix.size()), '-');
  const auto first = to_integer<unsigned>(trim(ends.front()));
  const auto last = to_integer<unsigned>(trim(ends.back()));
  if (ends.size() != 2 || !first || !last || *first > *last || *last >= most_gpus) return std::nullopt;
  std::vector<std::string> selectors;
  for (auto each = *first; each <= *last; ++each) selectors.push_back(fmt::format("{}{}", prefix, each));
  return selectors;
}

std::string valid_selectors(const Node& node) {
  std::vector<std::string> choices;
  for (const auto* gpu : all_with_instances(node.gpus)) {
    std::vector<std::string> names;
    if (gpu->id.index && !gpu->id.is_mig_instance) names.push_back(std::to_string(number(*gpu->id.index)));
    if (gpu->cuda)
      names.push_back(fmt::format("cuda:{}, rank:{}", number(gpu->cuda->ordinal), number(gpu->cuda->rank)));
    if (gpu->id.uuid) names.push_back(gpu->id.uuid->text);
    if (gpu->id.pci_address && !gpu->id.is_mig_instance) names.push_back(gpu->id.pci_address->text());
    choices.push_back(join(names, ", "));
  }
  return fmt::format("Choose from: {}; or all.", join(choices, "; "));
}

}  // namespace

Selection::Selector Selection::parse(std::string_view text) {
  const auto folded = lower_case(text);
  const auto number_after = [&](std::string_view prefix) {
    const auto value = folded.starts_with(prefix) ? to_integer<int>(trim(text.substr(prefix.size()))) : std::nullopt;
    return value && *value >= 0 ? value : std::nullopt;
  };
  const std::string spelling{text};
  if (const auto index = number_after("")) return {spelling, NvmlIndex{*index}};
  if (const auto ordinal = number_after("cuda:")) return {spelling, CudaOrdinal{*ordinal}};
  if (const auto rank = number_after("rank:")) return {spelling, Rank{*rank}};
  if (folded.size() > 4 && (folded.starts_with("gpu-") || folded.starts_with("mig-"))) {
    return {spelling, UuidPrefix{spelling}};
  }
  if (const auto address = PciAddress::parse(text)) return {spelling, *address};
  return {spelling, Malformed{}};
}

void Selection::add(std::string_view selectors) {
  if (trim(selectors).ends_with(',')) selectors = selectors.substr(0, selectors.rfind(','));
  for (const auto item : split(selectors, ',')) {
    if (lower_case(trim(item)) == "all") {
      all_ = true;
    } else if (const auto numbers = expand_range(trim(item))) {
      for (const auto& each : *numbers) selectors_.push_back(parse(each));
    } else {
      selectors_.push_back(parse(trim(item)));
    }
  }
}

bool Selection::Selector::counts_by_cuda() const {
  return std::holds_alternative<CudaOrdinal>(meaning) || std::holds_alternative<Rank>(meaning);
}

bool Selection::Selector::matches(const Gpu& gpu) const {
  return std::visit(
      Overloaded{[](Malformed) { return false; },
                 [&](NvmlIndex index) { return !gpu.id.is_mig_instance && gpu.id.index == index; },
                 [&](CudaOrdinal ordinal) { return gpu.cuda && gpu.cuda->ordinal == ordinal; },
                 [&](Rank rank) { return gpu.cuda && gpu.cuda->rank == rank; },
                 [&](const UuidPrefix& prefix) { return gpu.id.uuid && gpu.id.uuid->starts_with(prefix.text); },
                 [&](const PciAddress& address) { return !gpu.id.is_mig_instance && gpu.id.pci_address.is(address); }},
      meaning);
}

bool Selection::Selector::could_match_unread(const Gpu& gpu) const {
  if (!gpu.problem || gpu.problem->kind == ErrorKind::unavailable) return false;
  if (std::holds_alternative<PciAddress>(meaning)) return !gpu.id.pci_address;
  if (!std::holds_alternative<UuidPrefix>(meaning)) return counts_by_cuda() && !gpu.cuda;
  return !gpu.id.uuid || (lower_case(text).starts_with("mig-") && gpu.id.mig_enabled.is(true));
}

std::vector<const Gpu*> Selection::Selector::find_in(const Node& node) const {
  const auto where = [&](bool (Selector::*holds)(const Gpu&) const) {
    auto gpus = all_with_instances(node.gpus);
    std::erase_if(gpus, [&](const Gpu* gpu) { return !(this->*holds)(*gpu); });
    return gpus;
  };
  auto found = where(&Selector::matches);
  if (found.size() > 1)
    throw UsageError{fmt::format("\"{}\" fits more than one GPU.", text), "", valid_selectors(node)};
  // A lost GPU has no readable UUID or address to match. Selecting it must report its fault, not a bad selector.
  if (found.empty()) found = where(&Selector::could_match_unread);
  if (!found.empty()) return found;

  if (counts_by_cuda() && node.cuda_problem) throw_problem(*node.cuda_problem);
  const bool malformed = std::holds_alternative<Malformed>(meaning);
  throw UsageError{
      fmt::format("No GPU matches \"{}\".", text),
      malformed
          ? "A selector is an index, a rising range such as 0-3, cuda:N, rank:N, a UUID or its start, or a PCI address."
          : "",
      valid_selectors(node)};
}

bool Selection::needs_cuda() const {
  return std::ranges::any_of(selectors_, &Selector::counts_by_cuda);
}

void Selection::require_all(std::string_view option) const {
  if (!is_all())
    throw UsageError{
        fmt::format("{} counts all GPUs, so it cannot be combined with --device or GPUINFO_DEVICE.", option)};
}

bool Selection::may_include(NvmlIndex index, int gpu_count) const {
  return is_all() || std::ranges::any_of(selectors_, [&](const Selector& selector) {
           const auto* wanted = std::get_if<NvmlIndex>(&selector.meaning);
           return wanted == nullptr || *wanted == index || number(*wanted) >= gpu_count;
         });
}

bool Selection::is_settled_by(const std::vector<const Gpu*>& gpus) const {
  return !is_all() && std::ranges::all_of(selectors_, [&](const Selector& selector) {
    if (std::holds_alternative<UuidPrefix>(selector.meaning) && selector.text.size() < whole_uuid_length) return false;
    return std::ranges::any_of(gpus, [&](const Gpu* gpu) { return selector.matches(*gpu); });
  });
}

std::vector<int> Selection::choose_numbers(const std::vector<int>& present) const {
  std::set<int> chosen;
  for (const auto& selector : selectors_) {
    const int wanted =
        std::visit(Overloaded{[](NvmlIndex index) { return number(index); },
                              [](CudaOrdinal ordinal) { return number(ordinal); }, [](const auto&) { return -1; }},
                   selector.meaning);
    if (std::ranges::count(present, wanted) == 0) {
      throw UsageError{fmt::format("No device of the file matches \"{}\".", selector.text), "",
                       fmt::format("Choose from: {}; or all.", fmt::join(present, "; "))};
    }
    chosen.insert(wanted);
  }
  return is_all() ? present : std::vector(chosen.begin(), chosen.end());
}

void Selection::apply(Node& node) const {
  std::set<const Gpu*> chosen;
  for (const auto& selector : selectors_) {
    for (const auto* gpu : selector.find_in(node)) chosen.insert(gpu);
  }
  if (is_all()) return;

  std::vector<Gpu> kept;
  for (const auto& gpu : node.gpus) {
    auto narrowed = gpu;
    narrowed.instances.clear();
    std::ranges::copy_if(gpu.instances, std::back_inserter(narrowed.instances),
                         [&](const Gpu& instance) { return chosen.contains(&gpu) || chosen.contains(&instance); });
    if (chosen.contains(&gpu) || !narrowed.instances.empty()) kept.push_back(std::move(narrowed));
  }
  node.gpus = std::move(kept);
}

}  // namespace gpuinfo::node
