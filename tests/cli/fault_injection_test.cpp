// Makes each driver call of each command fail or hang in turn.

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>

#include "cli/simulated.hpp"

namespace testing {
namespace {

struct Injection {
  std::string command;
  std::string call;
  int nth;
  bool hangs;
};

constexpr const char* small_card = R"("offered_bytes": 12582912)";

// Calls whose failure changes no result: those that only let go, only name things, or only tell what is optional.
bool may_fail_unnoticed(const std::string& call) {
  const auto parts = {"nvml",         "Destroy",      "Free",          "Release",       "Unload",      "Unmap",  "Trim",
                      "GetErrorName", "GetParamInfo", "CtxGetCurrent", "CtxSetCurrent", "Synchronize", "cuEvent"};
  return std::ranges::any_of(parts, [&](const char* part) { return call.find(part) != std::string::npos; });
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
  for (const auto& line : lines_of(Simulated{one_gpu(small_card)}.table(command + " --log-calls").err)) {
    if (!line.starts_with('[')) continue;
    const auto start = line.find(' ') + 1;
    const auto call = line.substr(start, line.find('(') - start);
    if (!call.starts_with("nvrtc")) most[call] = std::max(most[call], ++calls[{call, line.substr(0, start)}]);
  }
  std::vector<Injection> injections;
  for (const auto& [call, count] : most) {
    const int last = depth.samples_of_the_rest ? count : std::min(count, depth.each_of_the_first);
    for (int nth = 1; nth <= last; nth += 1 + (nth < depth.each_of_the_first ? 0 : nth / 3))
      injections.push_back({command, call, nth, hangs});
  }
  return injections;
}

// What is wrong with the outcome, if anything.
std::string flaw_in(const Injection& injection) {
  const Json fault{{"call", injection.call}, {"nth", injection.nth}, {"hang", injection.hangs}, {"result", 999}};
  const Simulated node{one_gpu(small_card, R"("faults": [)" + fault.dump() + "]")};
  const auto run = node.json(injection.command + (injection.hangs ? " --hang-timeout 4s" : ""));
  const std::map<std::string, int> exit_codes{
      {"pass", 0}, {"warn", 0}, {"fail", 1}, {"unavailable", 3}, {"incomplete", 4}};
  const std::string status = Json::accept(run.out) ? run.json().at("status") : "invalid";
  if (!exit_codes.contains(status) || exit_codes.at(status) != run.exit_code)
    return "a wrong report or exit code: " + run.err;
  if (run.left_processes) return "a worker was left behind";
  if (!std::filesystem::exists(node.folder() / "fault-0")) return "";

  // Where another route gave the answer, the report has to say so.
  const bool cuda_was_needed = !may_fail_unnoticed(injection.call);
  if (status == "pass" && (injection.hangs || cuda_was_needed)) return "a false pass";
  const bool blamed_rightly = injection.hangs || injection.call == "nvmlDeviceGetHandleByIndex_v2";
  if (status == "fail" && !blamed_rightly) return "the GPU was blamed: " + run.json().at("verdict").get<std::string>();
  return "";
}

void inject_into_every_command(bool hangs, Depth depth) {
  std::vector<Injection> injections;
  for (const auto* command :
       {"info -v", "devices", "memstat", "memtest --size 64K", "alloc-test --iterations 8 --buffers 4", "stream-test",
        "bench --size 8K", saxpy_arguments, "doctor", "check --skip memtest,bench,stream"}) {
    std::ranges::copy(injections_for(command, hangs, depth), std::back_inserter(injections));
  }
  REQUIRE(injections.size() > 300);

  std::vector<std::string> flaws(injections.size());
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> threads(hangs ? 48 : 3);  // a hang is mostly waiting
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (auto i = next++; i < injections.size(); i = next++) flaws[i] = flaw_in(injections[i]);
    });
  }
  for (auto& thread : threads) thread.get();
  for (std::size_t i = 0; i < injections.size(); ++i) {
    INFO(injections[i].command << ", call " << injections[i].nth << " of " << injections[i].call << ": " << flaws[i]);
    CHECK(flaws[i].empty());
  }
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
