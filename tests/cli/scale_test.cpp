// More GPUs, more rounds and less room than anyone should meet.

#include "cli/simulated.hpp"

namespace testing {

TEST_CASE("80 GPUs and 1,000 processes all show, and all are tested", "[scale]") {
  auto processes = Json::array();
  for (int pid = 2; pid < 1002; ++pid) processes.push_back({{"pid", pid}, {"bytes", MiB}});
  const Simulated node{Json{{"gpus", {{{"processes", processes}}, {{"count", 79}}}}}.dump()};
  const auto report = node.json("memstat").json();
  CHECK(report.at("status") == "pass");
  CHECK(report.at("devices").size() == 80);
  CHECK(report.at("devices").at(0).at("processes").size() == 1000);

  for (const std::string command : {"info -v", "devices", "doctor", "check --level passive", "memtest --size 64K"}) {
    INFO(command);
    const auto run = node.shell("ulimit -n 1024; $GPUINFO --json " + command);
    CHECK(run.exit_code == 0);
    CHECK(run.json().at("devices").size() == 80);
  }
}

TEST_CASE("a nearly full card is tested in part, and a full one is neither passed nor blamed", "[scale]") {
  const auto card_with = [](std::uint64_t free_bytes) {
    return Simulated{
        one_gpu(R"("processes": [{"pid": 7, "bytes": 84000000000}], "offered_bytes": )" + std::to_string(free_bytes))};
  };
  const auto nearly_full = card_with(24 * MiB);
  const auto full = card_with(0);
  for (const auto* command : {"memtest", "alloc-test", "stream-test", "bench", saxpy_arguments, "doctor", "check"}) {
    INFO(command);
    CHECK(nearly_full.json(command).exit_code == 0);
    CHECK(full.json(command).exit_code == 4);
  }
}

TEST_CASE("a watch of 10,000 rounds keeps its memory and its descriptors", "[endurance]") {
  const Simulated node{"leaking-job"};
  // The watch waits for its reader, who looks at it in /proc after so many lines.
  const auto run = node.shell(R"(cd $GPUINFO_SIMULATED_MACHINE && mkfifo rounds
    $GPUINFO memstat --json --watch 1ms >rounds &
    for lines in 500 9500; do
      [ $(head -n $lines | wc -l) = $lines ] || exit 1
      echo "[$(awk '/VmSize|RssAnon/ { printf "%s,", $2 }' /proc/$!/status) $(ls /proc/$!/fd | wc -l)]"
    done <rounds
    wait)");
  const auto looks = lines_of(run.out);
  REQUIRE(looks.size() == 2);
  const auto growth = [&](std::size_t figure) {
    return Json::parse(looks[1]).at(figure).get<int>() - Json::parse(looks[0]).at(figure).get<int>();
  };
  CHECK(growth(0) < 512);  // KiB of address space
  CHECK(growth(1) < 128);  // KiB resident: less than the smallest allocation in each round
  CHECK(growth(2) <= 4);   // those of the round under way
}

}  // namespace testing
