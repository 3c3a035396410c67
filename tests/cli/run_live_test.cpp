#include <unistd.h>

#include "cli/python_job.hpp"

namespace testing {
namespace {

// Runs `commands` in a shell while a job waits under `run`. In them, $job and $run are the PIDs, and `grow` makes the
// job allocate 4 MiB more.
Outcome beside_job(const Folder& folder, const std::string& commands) {
  const Simulated node{"healthy"};
  const auto script = folder.write("job.py", R"(import os, sys, torch
kept = [torch.empty(1 << 20)]
print(os.getpid(), flush=True)
for line in sys.stdin:
    kept.append(torch.empty(4 << 20))
    print(flush=True)
)");
  return Process{"mkfifo " + (folder / "in ") + (folder / "out") + "; $GPUINFO run -q -o " + (folder / "final.json") +
                     " -- python3 -B " + script + " <" + (folder / "in") + " >" + (folder / "out") + " & run=$!; cd " +
                     folder.path() + "; exec 3>in 4<out; read job <&4; grow() { echo >&3; read line <&4; }; " +
                     commands + "; code=$?; exec 3>&-; wait; exit $code",
                 node.variables(with_packages())}
      .finish();
}

}  // namespace

TEST_CASE("a running job is reported by any of its PIDs, and goes on", "[run_live]") {
  const Folder folder;
  const auto asked = beside_job(folder,
                                "$GPUINFO snapshot --pid $run --save early -o early.json && grow && "
                                "$GPUINFO snapshot --pid $job -o page.html && $GPUINFO snapshot --pid $job >table && "
                                "$GPUINFO snapshot --pid $job --baseline early -o late.json && grow");
  REQUIRE(asked.exit_code == 0);
  const auto report = [&](const char* name) { return Json::parse(read_file(folder / name)); };
  const auto held_in = [&](const char* name) {
    return report(name).at("devices").at(0).at("pytorch").at("requested_bytes");
  };
  CHECK(held_in("early.json") == MiB);
  CHECK(held_in("late.json") == 5 * MiB);
  CHECK(held_in("final.json") == 9 * MiB);
  CHECK(report("late.json").at("job").at("running") == true);
  CHECK(report("late.json").at("job").at("exit_code").is_null());
  CHECK_THAT(report("late.json").at("devices").at(0).at("baseline").dump(), has("job.py:5"));
  CHECK_THAT(read_file(folder / "page.html"), has("job.py:5"));
  CHECK_THAT(unwrapped(read_file(folder / "table")), has("4.00 MiB now, in `kept[1]`") && has("job.py:5 kept.append("));
  CHECK(run_gpuinfo("snapshot --json " + (folder / "early"), {}).device() == report("early.json").at("devices").at(0));
  CHECK(std::filesystem::status(folder / "early").permissions() ==
        (std::filesystem::perms::owner_read | std::filesystem::perms::owner_write));
}

TEST_CASE("askers who come at once are all answered", "[run_live]") {
  const Folder folder;
  const auto asked = beside_job(folder, "seq 6 | xargs -P 6 -I{} $GPUINFO snapshot -q --pid $job --max-peak 1MiB");
  CHECK(asked.exit_code == 0);
  CHECK(beside_job(Folder{}, "grow; $GPUINFO snapshot -q --pid $job --max-peak 1MiB").exit_code == 1);
}

TEST_CASE("a job that cannot be asked gets the reason", "[run_live]") {
  const auto alone = run_gpuinfo("snapshot --pid " + std::to_string(getpid()), {});
  CHECK(alone.exit_code == 2);
  CHECK_THAT(unwrapped(alone.err), has("not running under gpuinfo run") && has("gpuinfo run --pid"));
  CHECK_THAT(run_gpuinfo("snapshot --pid 99999999", {}).err, has("no process"));
  CHECK(run_gpuinfo("snapshot --pid 1 file", {}).exit_code == 2);
  CHECK(run_gpuinfo("snapshot", {}).exit_code == 2);
  CHECK(run_gpuinfo("snapshot --save copy tests/data/recordings/1/leak.gpuinfo", {}).exit_code == 2);

  const auto stopped = beside_job(
      Folder{}, "kill -STOP $run; $GPUINFO snapshot --pid $job --timeout 1s; code=$?; kill -CONT $run; (exit $code)");
  CHECK(stopped.exit_code == 4);
  CHECK(beside_job(Folder{}, "kill -9 $run; sleep 1; $GPUINFO snapshot --pid $job --timeout 5s").exit_code == 4);
}

TEST_CASE("another user may not ask", "[run_live]") {
  if (geteuid() != 0) return;
  const Folder folder;
  std::filesystem::permissions(folder.path(), std::filesystem::perms::others_exec, std::filesystem::perm_options::add);
  const auto asked = beside_job(
      folder,
      "cp $GPUINFO . && env -i setpriv --reuid 65534 --regid 65534 --clear-groups ./gpuinfo snapshot --pid $job");
  CHECK(asked.exit_code == 2);
  CHECK_THAT(asked.err, has("another user"));
}

}  // namespace testing
