// Makes each driver call of each command fail or hang in turn.

#include <algorithm>
#include <atomic>
#include <future>
#include <iostream>
#include <mutex>
#include <set>

#include "cli/simulated.hpp"

namespace testing {
namespace {

constexpr int every_call = 0;

struct Injection {
  std::string command;
  std::string call;
  int nth;
  bool hangs;
};

// `check` sweeps all the memory that it is offered, on the CPU, and 6 MiB is the least in which all its checks run.
std::string small_cards(const std::string& command) {
  return R"("count": 2, "nvlinks": 2, "active_nvlinks": 2, "fabric_state": 3,
            "features": ["virtual_memory", "memory_pools", "peer_access"], "offered_bytes": )" +
         std::to_string((command.starts_with("check") ? 6 : 12) << 20);
}

bool has_any(const std::string& call, std::initializer_list<const char*> parts) {
  return std::ranges::any_of(parts, [&](const char* part) { return call.find(part) != std::string::npos; });
}

// CUDA calls whose failure changes no result: those that only let go, only name things, or only tell what is optional.
bool may_fail_unnoticed(const std::string& call) {
  return has_any(call, {"Destroy", "Free", "Release", "Unload", "Unmap", "Trim", "GetErrorName", "GetParamInfo",
                        "CtxGetCurrent", "CtxSetCurrent", "Synchronize", "cuEvent"});
}

// For each NVML function, the checks that rest on it. One with none gives only figures, which are then null, or has
// a second route. A function that is missing here fails the test.
std::vector<std::string> checks_that_need(const std::string& call) {
  const std::vector<std::string> watch{"load.ecc", "load.slowdown", "load.temperature", "load.xid"};

  static const std::vector<std::pair<std::string, std::vector<std::string>>> needs{
      {"nvmlInit", watch},
      {"GetHandleByIndex", watch},
      {"GetCount", {"health.ecc", "load.ecc", "memory.required_free", "devices.pick"}},
      {"TotalEccErrors", {"health.ecc", "load.ecc"}},
      {"RemappedRows", {"health.row_remapping", "load.row_remapping", "devices.pick"}},
      {"RetiredPages", {"health.retired_pages", "load.retired_pages", "devices.pick"}},
      {"SramEccErrorStatus", {"health.sram", "devices.pick"}},
      {"FieldValues", {"health.recovery", "health.nvlink", "load.recovery"}},
      {"TemperatureThreshold", {"health.temperature", "load.temperature", "devices.pick"}},
      {"Temperature", {"health.temperature", "load.temperature", "devices.pick"}},
      {"ThrottleReasons", {"health.slowdown", "load.slowdown", "devices.pick"}},
      {"PowerLimit", {"health.power_limit", "devices.pick"}},
      {"PowerManagementDefaultLimit", {"health.power_limit", "devices.pick"}},
      {"FabricInfo", {"health.fabric", "devices.pick"}},
      {"NvLinkState", {"health.nvlink"}},
      {"RepairStatus", {"health.repair"}},
      {"UnrepairableMemory", {"health.repair"}},
      {"ValidateInforom", {"health.inforom"}},
      {"NvLinkRemote", {"bench.peer_rate"}},
      {"PcieReplayCounter", {"pcie.replays"}},
      {"PcieLink", {"pcie.link", "pcie.replays"}},
      {"VirtualizationMode", {"pcie.link"}},
      {"ComputeMode", {"doctor.compute_mode", "devices.pick"}},
      {"PciInfo", {"health.xid", "node.distinct_gpus"}},
      {"MigMode", {"health.idle"}},
      {"UtilizationRates", {"health.idle"}},
      {"RunningProcesses", {"health.idle"}},
      {"MemoryInfo", {"health.idle"}},
      {"EventSetCreate", {"load.xid"}},
      {"RegisterEvents", {"load.xid"}},
      {"EventSetWait", {"load.xid"}}};
  for (const auto& [part, ids] : needs) {
    if (has_any(call, {part.c_str()})) return ids;
  }
  if (has_any(call, {"Version", "GetName", "GetUUID", "ComputeCapability", "MinorNumber", "ClockInfo", "BusWidth",
                     "PowerUsage", "FanSpeed", "EccMode", "PersistenceMode", "DisplayActive", "EventSetFree",
                     "CommonAncestor", "Affinity", "NumaNodeId"}))
    return {};
  throw std::runtime_error{"say which checks need " + call};
}

// Whether all the checks that rest on the call passed, although there is at least one.
bool passed_without(const Injection& injection, const Json& checks) {
  // Only the process that plans the peer copies goes on to a second GPU's links.
  constexpr int link_numbers = 36;
  const bool plans_copies = injection.call == "nvmlDeviceGetNvLinkState" && injection.nth > link_numbers;
  const auto ids = checks_that_need(plans_copies ? "NvLinkRemote" : injection.call);
  std::set<std::string> statuses;
  for (const auto& check : checks) {
    if (std::ranges::count(ids, check.at("id").get<std::string>()) > 0) statuses.insert(check.at("status"));
  }
  return statuses == std::set<std::string>{"pass"};
}

// Which calls of each function get the fault. In a long loop of like calls, a sample is a third further on than the
// last.
struct Depth {
  int each_of_the_first;
  bool samples_of_the_rest;
};

std::vector<Injection> injections_for(const std::string& command, bool hangs, Depth depth) {
  std::map<std::pair<std::string, std::string>, int> calls;  // by function and process
  std::map<std::string, int> most;
  for (const auto& line : lines_of(Simulated{one_gpu(small_cards(command))}.table(command + " --log-calls").err)) {
    if (!line.starts_with('[')) continue;
    const auto start = line.find(' ') + 1;
    const auto call = line.substr(start, line.find('(') - start);
    if (!call.starts_with("nvrtc")) most[call] = std::max(most[call], ++calls[{call, line.substr(0, start)}]);
  }
  std::vector<Injection> injections;
  for (const auto& [call, count] : most) {
    if (!hangs && call.starts_with("nvml")) injections.push_back({command, call, every_call, hangs});
    const int last = depth.samples_of_the_rest ? count : std::min(count, depth.each_of_the_first);
    for (int nth = 1; nth <= last; nth += 1 + (nth < depth.each_of_the_first ? 0 : nth / 3))
      injections.push_back({command, call, nth, hangs});
  }
  return injections;
}

// A function that always fails was needed. So was each single call of a counter or of a sampled sensor. A later call of
// another function may only serve a figure, and a few are asked again.
bool is_needed(const Injection& injection) {
  const auto& call = injection.call;
  if (injection.nth == every_call || call == "nvmlDeviceGetTemperature") return true;
  if (has_any(call, {"EccErrors", "RemappedRows", "RetiredPages", "EventSetWait", "NvLinkState"})) return true;
  if (has_any(call, {"ThrottleReasons"})) return injection.nth <= 2 || injection.command.starts_with("memtest");
  return injection.nth == 1 && !has_any(call, {"MemoryInfo", "CurrPcieLink"});
}

// What is wrong with the outcome, if anything.
std::string flaw_in(const Injection& injection, const Outcome& run, bool fired) {
  const std::map<std::string, int> exit_codes{
      {"pass", 0}, {"warn", 0}, {"fail", 1}, {"unavailable", 3}, {"incomplete", 4}};
  const auto report = Json::parse(run.out, nullptr, false);
  const std::string status = report.is_discarded() ? "invalid" : report.at("status");
  if (!exit_codes.contains(status) || exit_codes.at(status) != run.exit_code)
    return "a wrong report or exit code: " + run.err;
  if (run.left_processes) return "a worker was left behind";
  // Some loops run by the clock, so a later call may not come in every run. And the pool asks whether a stream is idle
  // only if that stream's work happens to be unfinished.
  const bool is_by_chance = injection.call == "cuStreamQuery" && injection.command.starts_with("alloc-test");
  if (!fired) return injection.nth <= 1 && !is_by_chance ? "the fault never fired" : "";

  const bool is_nvml = injection.call.starts_with("nvml");
  if (status == "pass" && (injection.hangs || (!is_nvml && !may_fail_unnoticed(injection.call)))) return "a false pass";
  if (is_nvml && !injection.hangs && is_needed(injection) && passed_without(injection, report.at("checks")))
    return "a check passed without it";
  const bool blamed_rightly = injection.hangs || injection.call == "nvmlDeviceGetHandleByIndex_v2";
  if (status == "fail" && !blamed_rightly) return "the GPU was blamed: " + report.at("verdict").get<std::string>();
  return "";
}

struct Trial {
  bool fired = false;
  std::string flaw;
};

Trial try_injection(const Injection& injection) {
  const Json fault{{"call", injection.call}, {"nth", injection.nth}, {"hang", injection.hangs}, {"result", 999}};
  const Simulated node{one_gpu(small_cards(injection.command), R"("faults": [)" + fault.dump() + "]")};
  // In these commands each GPU's worker makes the same calls and gets the same fault, so past the first calls one will
  // do.
  const bool on_one_gpu = injection.nth > 2 && injection.call.starts_with("cu") &&
                          has_any(injection.command, {"memtest", "alloc-test", "stream-test", "burn"});
  const auto run =
      node.json(injection.command + (on_one_gpu ? " -d 0" : "") + (injection.hangs ? " --hang-timeout 4s" : ""));
  const bool fired = std::filesystem::exists(node.folder() / "fault-0");
  return {fired, flaw_in(injection, run, fired)};
}

void inject_into_every_command(bool hangs, Depth depth) {
  std::vector<Injection> injections;
  for (const auto* command : {"info -v", "devices --pick 2", "devices --topology", "memstat --require-free 1G",
                              "memtest --size 64K", "alloc-test --iterations 8 --buffers 4", "stream-test",
                              "bench --size 8K", saxpy_arguments, "doctor", "burn --duration 50ms --units fp32"}) {
    std::ranges::copy(injections_for(command, hangs, depth), std::back_inserter(injections));
  }
  // Its loads' CUDA calls have each been tried above, so here the first of each will do.
  std::ranges::copy_if(injections_for("check --require-idle", hangs, depth), std::back_inserter(injections),
                       [](const Injection& each) { return each.nth == 1 || each.call.starts_with("nvml"); });
  REQUIRE(injections.size() > 300);

  std::vector<Trial> trials(injections.size());
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> threads(hangs ? 48 : 3);  // a hang is mostly waiting
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (auto i = next++; i < injections.size(); i = next++) trials[i] = try_injection(injections[i]);
    });
  }
  for (auto& thread : threads) thread.get();
  for (std::size_t i = 0; i < injections.size(); ++i) {
    INFO(injections[i].command << ", call " << injections[i].nth << " of " << injections[i].call << ": "
                               << trials[i].flaw);
    CHECK(trials[i].flaw.empty());
  }
  const auto fired = std::ranges::count_if(trials, &Trial::fired);
  std::cout << fired << " of " << trials.size() << " faults fired.\n";
  CHECK(10 * fired >= 9 * std::ssize(trials));
}

}  // namespace

TEST_CASE("each driver function fails, early and late", "[failures]") {
  inject_into_every_command(false, {16, true});
}

TEST_CASE("the first call of each driver function hangs", "[hangs]") {
  inject_into_every_command(true, {1, false});
}

TEST_CASE("each of a function's first 500 calls fails", "[.][stress]") {
  inject_into_every_command(false, {500, true});
}

TEST_CASE("later calls hang", "[.][stress]") {
  inject_into_every_command(true, {16, true});
}

}  // namespace testing
