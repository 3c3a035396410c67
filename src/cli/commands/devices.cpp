#include "cli/views/devices.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/node.hpp"
#include "cli/views/topology.hpp"
#include "core/checks/others.hpp"
#include "core/text.hpp"
#include "diagnostics/device_order/device_order.hpp"
#include "health/rules.hpp"

namespace gpuinfo::cli {
namespace {

struct DevicesSettings {
  std::optional<device_order::SortKey> sort;
  std::optional<std::uint64_t> pick;
  std::optional<SizeOrShare> min_free;
  std::optional<std::uint64_t> expected_gpus;
  bool selectors = false;
  bool topology = false;
};

void add_numbering(Report& report, const node::Gpu& gpu, const node::Node& node) {
  auto& device = add_device(report, gpu);
  Table instances{.identified_by = {"uuid"}};
  for (const auto* each : node::with_instances(gpu)) {
    report.overview.rows.push_back(numbering_row(*each));
    if (each != &gpu) instances.rows.push_back(instance_identity(*each).append(numbering_fields(*each, node)));
    if (!each->cuda && each->instances.empty() && !node.cuda_problem) {
      const auto subject = each == &gpu ? "The GPU" : each->id.uuid.value_or({"A MIG instance"}).text;
      device.checks.push_back({checks::devices_visible, CheckStatus::skip,
                               fmt::format("{} is hidden from CUDA: {}.", subject, each->cuda.reason())});
    }
  }
  device.body.append(numbering_fields(gpu, node)).add_data("mig_instances", instances);
}

void pick(const DevicesSettings& settings, std::uint64_t wanted, const node::Node& node, Report& report) {
  const auto [uuids, check] = device_order::pick_gpus(
      node.gpus, {wanted, settings.min_free, settings.sort.value_or(device_order::SortKey::rank)});
  report.body.add_data("picked", List{{uuids.begin(), uuids.end()}});
  report.bare_output = uuids.empty() ? "" : printable(join(uuids, ",")) + '\n';
  if (node.cuda_problem && node.cuda_problem->kind != ErrorKind::no_device) {
    report.error = node.cuda_problem;
  } else {
    report.checks.push_back(check);
  }
}

// Shell completion reads this list, so a UUID with any character that a shell might interpret is left out.
void list_selectors(const node::Scope& scope, Report& report) {
  const auto node = node::survey(scope, {});
  std::vector<std::string> words{"all"};
  for (const auto* gpu : node::all_with_instances(node.gpus)) {
    if (gpu->id.index && !gpu->id.is_mig_instance) words.push_back(std::to_string(number(*gpu->id.index)));
    const auto uuid = gpu->id.uuid.value_or({}).text;
    if (!uuid.empty() && lower_case(uuid).find_first_not_of("0123456789abcdef-gpumi") == std::string::npos)
      words.push_back(uuid);
  }
  report.body.add_data("selectors", List{{words.begin(), words.end()}});
  report.bare_output = join(words, "\n") + '\n';
}

void run_devices(const DevicesSettings& settings, const Invocation& invocation, Report& report) {
  if (settings.selectors) {
    list_selectors(invocation.scope, report);
    return;
  }
  if (settings.min_free && !settings.pick) throw UsageError{"--min-free needs --pick."};
  if (settings.topology && settings.pick) throw UsageError{"--topology and --pick cannot be used together."};
  const auto& scope = invocation.scope;
  if (settings.expected_gpus) scope.selection.require_all("--expect-gpus");
  const bool picking = settings.pick.has_value();
  auto node = node::survey(scope, {.memory = picking || settings.sort == device_order::SortKey::free,
                                   .processes = picking,
                                   .placement = true,
                                   .modes = picking,
                                   .health = picking,
                                   .cuda = true});
  device_order::sort_gpus(node.gpus, settings.sort.value_or(device_order::SortKey::index));

  add_node(report, node);
  for (const auto& gpu : node.gpus) add_numbering(report, gpu, node);
  if (settings.topology) add_topology(report, node, node::read_topology(node, scope));
  note_that_nothing_was_tested(report);
  if (settings.pick) {
    pick(settings, *settings.pick, node, report);
    report.success = fmt::format("Picked {}. No load was run.", format_count(*settings.pick, "GPU"));
  } else if (node.gpus.size() > 1 && !node.nvml_problem) {
    report.checks.push_back(device_order::check_device_order(node.gpus));
  }
  if (settings.expected_gpus || (scope.selection.is_all() && !picking)) {
    const auto count = health::check_gpu_count(health::count_gpus(node, scope.host, settings.expected_gpus));
    if (settings.expected_gpus || count.status > CheckStatus::pass) report.checks.push_back(count);
  }
}

}  // namespace

Command devices_command() {
  auto settings = std::make_shared<DevicesSettings>();
  return {
      "devices",
      "Show how nvidia-smi, CUDA and Linux number each GPU",
      "Shows each GPU's nvidia-smi index, CUDA ordinal, rank by speed, device minor number, PCI address, NUMA node and "
      "UUID. It warns when nvidia-smi's order, CUDA's order and the order by speed differ, and says why a GPU is "
      "hidden from CUDA.",
      {choice("--sort", "KEY", "Sort the GPUs, and the candidates for --pick, by this key", settings->sort,
              {"index", "cuda", "rank", "pci", "free"}),
       count("--pick", "Print only the UUIDs of the best N usable GPUs. Exit 1 if there are fewer", settings->pick, 1,
             1024),
       gpu_memory(value("--min-free", "SIZE", "With --pick, consider only GPUs with this much memory free",
                        settings->min_free, parse_size_or_share)),
       count("--expect-gpus", "Fail unless the driver lists exactly N GPUs", settings->expected_gpus, 1, 1024),
       flag("--topology", "Show how the GPUs are connected to each other and to the CPUs", settings->topology),
       flag("--selectors", "Print only values for --device, one per line, for shell completion", settings->selectors)},
      {{"devices", "Which GPU is which?"},
       {"devices --topology", "NVLinks, PCIe paths and CPU affinity"},
       {"devices --pick 2 --min-free 40GiB", "Two UUIDs, ready for CUDA_VISIBLE_DEVICES"}},
      with_settings(settings, run_devices)};
}

}  // namespace gpuinfo::cli
