#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "health/xid_catalog.hpp"
#include "node/gpu.hpp"
#include "node/kernel_log/kernel_log.hpp"

// Pure rules from the kernel log to checks.
namespace gpuinfo::health {

// The GPUs to match the log's events with, and which events count.
struct LogContext {
  std::vector<node::Gpu> gpus{};
  Seconds window{3600};
  bool all_selected = true;                 // if false, events of GPUs outside `gpus` are ignored
  bool may_lack_others = false;             // in a container or batch job, where other jobs' GPUs look missing
  bool keeps_missing_gpus = false;          // the error that took a GPU away counts beyond the window too
  std::set<PciAddress> of_other_drivers{};  // GPUs bound to another driver, such as vfio-pci
};

// An error from the log, and what it means for the node in its present state.
struct JudgedEvent {
  node::LogEvent event;
  std::string meaning;  // "Xid 79 (the GPU fell off the bus)"
  Culprit culprit = Culprit::unclear;
  Action action = Action::none;
  CheckStatus status = CheckStatus::pass;
  std::string remedy{};
  std::size_t boot_count = 1;        // in how many of the log's boots this error struck this GPU
  std::optional<std::size_t> gpu{};  // index into LogContext::gpus, if the GPU is listed
  std::string since{};               // why the status was lowered, such as a later reboot
};

struct JudgedLog {
  std::optional<std::string> file{};
  Reading<Seconds> reach{};  // how much of the window the log covers
  bool covers_window = false;
  std::vector<JudgedEvent> events{};
};

JudgedLog judge_log(const node::KernelLog& log, const LogContext& context);

// health.xid, for context.gpus[gpu].
Check check_logged_xids(const Reading<JudgedLog>& log, const LogContext& context, std::size_t gpu);

// node.kernel_log: GPUs that are no longer listed, NVSwitches, and failed initialisation.
Check check_node_log(const Reading<JudgedLog>& log, const LogContext& context);

// doctor.kernel_log: for each GPU that is lost or not listed, the line that says why, however old it is.
std::vector<Check> explain_missing_gpus(const node::KernelLog& log, LogContext context);

// Whether the driver was loaded so recently that a GPU may still be registering with its fabric.
bool driver_started_within(const node::KernelLog& log, Seconds time);

}  // namespace gpuinfo::health
