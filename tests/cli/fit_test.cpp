#include <csignal>
#include <thread>

#include <fmt/format.h>

#include "cli/python_job.hpp"

namespace testing {
namespace {

Simulated large_node(const std::string& more = "") {
  return Simulated{one_gpu(R"("offered_bytes": 17179869184, "context_bytes": 104857600)" + more)};
}

Outcome fit_python(const std::string& options, const std::string& script) {
  return large_node().json("fit " + options + " -- python3 -B -c 'import sys, time, torch; n = {}\n" + script + "'",
                           with_packages());
}

Outcome fit_scripted(const std::string& options, const std::string& steps, const Simulated& node = large_node()) {
  return node.json("fit " + options + " -- " + scripted("gpu " + steps));
}

bool any_process_mentions(const std::string& word) {
  return std::ranges::any_of(std::filesystem::directory_iterator{"/proc"}, [&](const auto& entry) {
    return read_file(entry.path() / "cmdline").find(word) != std::string::npos;
  });
}

}  // namespace

TEST_CASE("fit finds a batch in few trials, stops each after its steps, and hides their output", "[fit]") {
  const auto run = fit_python("--card 4GiB", R"(weights = torch.empty(1000 << 20)
optimizer = torch.optim.Optimizer()
for step in range(3):
    print("chatter")
    torch.empty(n * (20 << 20))
    optimizer.step()
sys.exit("a checkpoint was begun"))");
  REQUIRE(run.exit_code == 0);
  const auto fit = run.json().at("fit");
  const std::uint64_t largest = fit.at("largest");
  CHECK(largest <= 149);  // (4096 - 100 - 1000) / 20
  CHECK(largest >= 147);
  CHECK(fit.at("trials").size() <= 6);
  CHECK(fit.at("bytes_per_unit") >= 20 * MiB);
  CHECK(fit.at("bytes_per_unit") <= 21 * MiB);
  for (const auto& trial : fit.at("trials")) CHECK(trial.at("fits") == (trial.at("value") <= largest));
  CHECK_THAT(fit.at("not_covered").get<std::string>(), has("after step 3"));
  CHECK_THAT(run.err, has("8 fits, and needs 1.2") && !has("chatter"));
}

TEST_CASE("a value that fills the card to the brim is no answer, since a real card would refuse it", "[fit]") {
  const auto exit_code_at = [](const std::string& mebibytes) {
    return fit_python(fmt::format("--card 4GiB --from {0} --to {0}", mebibytes), "torch.empty(n << 20)").exit_code;
  };
  CHECK(exit_code_at("3960") == 0);  // with the context, 36 MiB are left
  CHECK(exit_code_at("3980") == 1);
}

TEST_CASE("without --card, fit has what the GPU's other users leave", "[fit]") {
  const Simulated node{one_gpu(R"("offered_bytes": 17179869184, "total_bytes": 1073741824, "reserved_bytes": 0,
                                  "processes": [{"pid": 4000001, "bytes": 805306368}])")};
  const auto fit = fit_scripted("", "hold={}000 require=1", node).json().at("fit");
  CHECK(fit.at("largest") == 262);
  CHECK(fit.at("trials").size() <= 5);
}

TEST_CASE("fit keeps to --from, --to and --multiple-of", "[fit]") {
  const auto capped = fit_scripted("--card 1GiB --from 100 --to 700 --multiple-of 64", "hold={}000 require=1");
  CHECK(capped.exit_code == 0);
  CHECK(capped.json().at("fit").at("largest") == 640);
  CHECK(capped.json().at("fit").at("trials").at(0).at("value") == 128);
  CHECK(fit_scripted("--from 9 --to 8", "hold={}").exit_code == 2);
  CHECK(fit_scripted("", "hold=1").exit_code == 2);
}

TEST_CASE("fit exits 1 if nothing fits", "[fit]") {
  const auto run = fit_scripted("--card 1GiB", "hold=1048576 hold={} require=2");
  CHECK(run.exit_code == 1);
  CHECK(run.json().at("fit").at("largest").is_null());
  CHECK(run.json().at("fit").at("trials").back().at("value") == 1);
}

TEST_CASE("a value does not fit if the job's memory was refused, though the job exits 0", "[fit]") {
  const auto run = fit_scripted("--card 1GiB --from 2000000 --to 2000000", "hold=1024 hold={}");
  CHECK(run.exit_code == 1);
  CHECK(run.json().at("fit").at("largest").is_null());
}

TEST_CASE("a trial that fails otherwise, or is not seen, ends the search with 4", "[fit]") {
  const auto broken = fit_python("--card 4GiB", "a = torch.empty(n << 22); assert n < 50, \"too wide\"");
  CHECK(broken.exit_code == 4);
  CHECK_THAT(broken.err, has("AssertionError: too wide"));
  CHECK(broken.json().at("fit").at("trials").back().at("fits").is_null());
  CHECK(broken.status("fit.largest") == "absent");
  CHECK_THAT(large_node().json("fit -- /bin/echo {}").message("fit.trial"), has("not seen on any"));
  CHECK_THAT(large_node().json("fit -- ./absent {}").message("fit.trial"), has("cannot be run"));
  CHECK_THAT(fit_scripted("--card 1GiB", "managed={}").message("fit.trial"), has("managed memory"));
  CHECK_THAT(fit_scripted("--card 70GiB", "hold={}000000 require=1").message("fit.trial"), has("GPU itself"));
}

TEST_CASE("a shell that hides the job's exit code makes no trial fit", "[fit]") {
  const Folder folder;
  const auto script = folder.write("train.py", R"(import sys, torch
n, most = map(int, sys.argv[1:])
optimizer = torch.optim.Optimizer()
weights = torch.empty(100 << 20)
assert n <= most
for step in range(min(9, 400 // n + 1)):
    torch.empty(n * (20 << 20))
    optimizer.step())");
  const auto fit = [&](const std::string& rest) {
    return large_node().json("fit --card 4GiB -- sh -c 'python3 -B " + script + " {} " + rest + "'", with_packages());
  };
  const auto piped = fit("9999 | cat");
  CHECK(piped.exit_code == 0);
  CHECK(piped.json().at("fit").at("largest") <= 194);  // (4096 - 100 - 100) / 20
  const auto failed = fit("50; true");
  CHECK(failed.exit_code == 4);
  CHECK_THAT(failed.message("fit.trial"), has("before its first step"));
}

TEST_CASE("a trial waits for a rank that starts late", "[fit]") {
  const Folder folder;
  const auto script = folder.write("train.py", R"(import os, sys, time, torch
optimizer = torch.optim.Optimizer()
weights = torch.empty(100 << 20)
ready, has_stepped = (sys.argv[0] + name for name in (".ready", ".stepped"))
def wait_for(path):
    while not os.path.exists(path): time.sleep(0.01)
if sys.argv[2] == "late":
    open(ready, "w"); wait_for(has_stepped); time.sleep(0.3)
wait_for(ready)
for step in range(9):
    kept = None
    kept = torch.empty(int(sys.argv[1]) << 20)
    if step == 2: open(has_stepped, "w")
    optimizer.step())");
  const auto run = large_node().json(
      fmt::format(
          "fit --card 4GiB --from 3000 --to 3000 -- sh -c 'python3 -B {0} {{}} late & python3 -B {0} {{}} early; wait'",
          script),
      with_packages());
  CHECK(run.exit_code == 1);
}

TEST_CASE("a value that the need does not depend on is no answer to be trusted", "[fit]") {
  const auto run = fit_scripted("", "hold=1024 probe={}");
  CHECK(run.status("fit.largest") == "warn");
  CHECK(run.json().at("fit").at("trials").size() == 3);
}

TEST_CASE("no process of a trial outlives fit, however that ends", "[fit]") {
  const auto node = large_node();
  for (const int signal_number : {SIGINT, SIGTERM, SIGKILL}) {
    const Folder folder;
    const auto mark = "sleep=9" + std::to_string((getpid() * 100) + signal_number);
    folder.write("job",
                 "trap '' INT TERM; /usr/bin/setsid " + scripted(mark) + " & : >" + (folder / "ready") + "; wait");
    auto fit = node.start("fit -- /bin/sh " + (folder / "job") + " {}");
    REQUIRE(within(std::chrono::minutes{1},
                   [&] { return std::filesystem::exists(folder / "ready") && any_process_mentions(mark); }));
    fit.signal(signal_number);
    CHECK(fit.finish().exit_code == (signal_number == SIGTERM ? 128 + SIGTERM : -signal_number));
    if (signal_number == SIGKILL) within(std::chrono::seconds{4}, [&] { return !any_process_mentions(mark); });
    CHECK_FALSE(any_process_mentions(mark));
  }
  CHECK(fit_scripted("--timeout 1s", "hold={} sleep=60000").exit_code == 4);
}

TEST_CASE("fit's page plots the need against the value", "[fit]") {
  const auto page = large_node().table("fit --format html --card 1GiB -- " + scripted("gpu hold={}000 require=1"));
  CHECK_THAT(page.out, has("The need against the value"));
}

}  // namespace testing
