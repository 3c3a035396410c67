#include "node/visibility.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include <fmt/format.h>

#include "core/text.hpp"

namespace gpuinfo::node {
namespace {

// The entry at which the driver stops reading the list.
struct Flaw {
  std::string entry;
  std::string cause;
  bool hides_all = false;
};

std::vector<std::string_view> entries_of(const std::string& mask) {
  auto entries = split(mask, ',');
  if (trim(entries.back()).empty()) entries.pop_back();
  return entries;
}

// The GPU that an entry names, as a key for finding duplicates, or the reason why it names none.
Reading<std::string> resolve_entry(std::string_view entry, const Node& node) {
  if (entry.starts_with('+')) entry.remove_prefix(1);
  int index = 0;
  // Like the driver, this ignores what follows a number.
  if (std::from_chars(entry.data(), entry.data() + entry.size(), index).ec == std::errc{}) {
    if (index < 0 || std::cmp_greater_equal(index, node.gpus.size())) return Unknown{"is the index of no GPU"};
    return std::to_string(index);
  }
  if (!entry.starts_with("GPU-") && !entry.starts_with("MIG-")) return Unknown{"is not an index or a UUID"};
  auto gpus = all_with_instances(node.gpus);
  std::erase_if(gpus, [&](const Gpu* gpu) { return !gpu->id.uuid || !gpu->id.uuid->starts_with(entry); });
  if (gpus.size() == 1) return gpus.front()->id.uuid->text;
  return Unknown{gpus.empty() ? "is the UUID of no GPU" : "fits more than one GPU"};
}

std::optional<Flaw> first_flaw(const std::string& mask, const Node& node) {
  std::set<std::string> named;
  for (const auto entry : entries_of(mask)) {
    const auto gpu = resolve_entry(trim(entry), node);
    if (!gpu) return Flaw{std::string{entry}, gpu.reason(), named.empty()};
    if (!named.insert(*gpu).second) return Flaw{std::string{entry}, "appears twice", true};
  }
  return std::nullopt;
}

std::string blame_mask(const std::string& mask, const Node& node) {
  if (trim(mask).empty()) return fmt::format("{} is empty, which hides every GPU", visibility_variable);
  const auto setting = fmt::format("{} is \"{}\"", visibility_variable, mask);
  const auto flaw = first_flaw(mask, node);
  if (!flaw) return setting + ", which does not list it";
  const auto subject = flaw->entry == mask ? "which" : fmt::format("in which \"{}\"", flaw->entry);
  return fmt::format("{}, {} {}, so {}", setting, subject, flaw->cause,
                     flaw->hides_all ? "it hides every GPU" : "the list ends there");
}

}  // namespace

VisibilityMask visibility_mask() {
  return environment_variable(visibility_variable);
}

std::size_t entry_count(const std::string& mask) {
  return entries_of(mask).size();
}

std::string explain_hidden(const Gpu& gpu, const Node& node, const VisibilityMask& mask) {
  const auto in_mig_mode = [](const Gpu& each) { return each.id.mig_enabled.is(true); };
  if (node.cuda_problem && node.cuda_problem->kind != ErrorKind::no_device) return node.cuda_problem->what;
  if (gpu.problem && gpu.problem->blames_gpu()) return "the GPU is lost or does not answer";
  if (in_mig_mode(gpu) && !gpu.id.is_mig_instance) {
    return gpu.instances.empty() ? "the GPU is in MIG mode and has no instances"
                                 : "the GPU is in MIG mode, so CUDA sees only its instances";
  }
  if (mask) return blame_mask(*mask, node);
  if (std::ranges::any_of(node.gpus, in_mig_mode)) {
    return fmt::format("beside a GPU in MIG mode, CUDA lists this GPU only if {} names its UUID", visibility_variable);
  }
  return "CUDA does not list the GPU, perhaps because this process may not open its device file";
}

Problem explain_all_hidden(const Node& node, const VisibilityMask& mask) {
  Problem problem{ErrorKind::no_device, fmt::format("CUDA sees no GPU, but the driver lists {}.", node.gpus.size())};
  if (mask && (trim(*mask).empty() || first_flaw(*mask, node))) {
    std::vector<std::string> indices;
    while (indices.size() < node.gpus.size()) indices.push_back(std::to_string(indices.size()));
    problem.why = blame_mask(*mask, node) + ".";
    problem.remedy = fmt::format("Unset {}, or set it to {}.", visibility_variable, join(indices, ","));
  } else {
    problem.why = fmt::format("For the first GPU, the reason is: {}.", explain_hidden(node.gpus.front(), node, mask));
    problem.remedy = "See each GPU's reason with gpuinfo devices.";
  }
  return problem;
}

void mark_withheld_gpus(Node& node, const VisibilityMask& mask) {
  if (!mask) return;
  const auto is_denied = [](const Gpu& gpu) { return gpu.problem && gpu.problem->kind == ErrorKind::unavailable; };
  auto open_gpus = all_with_instances(node.gpus);
  std::erase_if(open_gpus, [&](const Gpu* gpu) { return is_denied(*gpu) || !gpu->instances.empty(); });
  const auto entries = entries_of(*mask);
  if (entries.size() > open_gpus.size() || first_flaw(*mask, node)) return;
  for (auto& gpu : node.gpus) {
    // CUDA numbers only the GPUs that this process may open. So only an index beyond those can name a denied GPU.
    const bool named = gpu.id.index && std::ranges::any_of(entries, [&](std::string_view entry) {
                         const auto index = to_integer<int>(trim(entry));
                         return index == number(*gpu.id.index) && std::cmp_greater_equal(*index, open_gpus.size());
                       });
    gpu.withheld = is_denied(gpu) && !named;
  }
}

}  // namespace gpuinfo::node
