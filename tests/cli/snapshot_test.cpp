#include "cli/simulated.hpp"

namespace testing {
namespace {

Outcome snapshot(const std::string& name, const std::string& options = "") {
  return run_gpuinfo("snapshot --json tests/data/snapshots/" + name + ".pickle " + options, {});
}

Json counters_of(const std::string& name) {
  return Json::parse(read_file("tests/data/snapshots/" + name + ".json"));
}

Outcome snapshot_of(const std::string& contents) {
  const Folder folder;
  return run_gpuinfo("snapshot --json " + folder.write("file", contents), {});
}

}  // namespace

TEST_CASE("the figures equal PyTorch's own counters to the byte", "[snapshot]") {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"tests/data/snapshots"}) {
    if (entry.path().extension() != ".pickle") continue;
    const std::string name = entry.path().stem();
    INFO(name);
    const auto gpu = snapshot(name).device();
    const auto counters = counters_of(name);
    for (const std::string figure : {"reserved_bytes", "allocated_bytes", "requested_bytes"})
      CHECK(gpu.at(figure) == counters.at(figure + ".all.current"));
    ++count;
    if (gpu.at("history") != "whole") continue;
    CHECK(gpu.at("peak_requested_bytes") == counters.at("requested_bytes.all.peak"));
    CHECK(gpu.at("peak_reserved_bytes") == counters.at("reserved_bytes.all.peak"));
    CHECK(gpu.at("out_of_memory").size() == counters.at("num_ooms"));
  }
  CHECK(count == 13);
}

TEST_CASE("each out-of-memory event gets its cause and fitting advice", "[snapshot]") {
  const auto fragmented = snapshot("fragmented");
  const auto event = fragmented.device().at("out_of_memory").at(0);
  CHECK(event.at("cause") == "fragmentation");
  CHECK(event.at("requested_bytes") == GiB);
  CHECK(event.at("cached_bytes") == counters_of("fragmented").at("inactive_split_bytes.all.current"));
  CHECK(event.at("largest_free_block_bytes") == fragmented.device().at("largest_free_block_bytes"));
  CHECK(event.at("process_limit") == true);
  CHECK_THAT(fragmented.check("snapshot.out_of_memory").at("remedy"), has("expandable_segments:True"));

  const auto leak = snapshot("leak");
  CHECK(leak.device().at("out_of_memory").at(0).at("cause") == "demand");
  CHECK(leak.device().at("out_of_memory").at(0).at("cached_bytes") ==
        counters_of("leak").at("inactive_split_bytes.all.current"));
  CHECK_THAT(leak.message("snapshot.out_of_memory"),
             has(leak.device().at("sites").at(0).at("site").get<std::string>() + " has kept growing"));
  CHECK(leak.device().at("sites").at(0).at("file") == "train.py");

  CHECK_THAT(snapshot("too-large").message("snapshot.out_of_memory"),
             has("train.py:55 (<module>) asks for 64.0 GiB at once"));
  for (const auto* name : {"transformer", "resnet", "streams"})
    CHECK(snapshot(name).device().at("growing_site").is_null());
}

TEST_CASE("a full device, a graph's pool and a missing history are told apart", "[snapshot]") {
  const auto full = snapshot("whole-device").device().at("out_of_memory").at(0);
  CHECK(full.at("cause") == "demand");
  CHECK(full.at("process_limit") == false);
  CHECK(snapshot("graph-pool").device().at("private_pool_bytes") > 0);
  CHECK(snapshot("wrapped").device().at("history") == "partial");
  CHECK(snapshot("no-history").device().at("peak_requested_bytes").is_null());
  CHECK(snapshot("no-history").status("snapshot.out_of_memory") == "warn");
  CHECK(snapshot("wrapped", "--max-peak 4GiB").status("snapshot.peak") == "incomplete");
  CHECK(snapshot("no-history", "--max-peak 1GiB").exit_code == 4);
}

TEST_CASE("the pool wastes little on real traces", "[snapshot]") {
  for (const auto& [name, most] :
       std::map<std::string, double>{{"transformer", 1.05}, {"resnet", 1.05}, {"streams", 1.10}}) {
    const auto gpu = snapshot(name).device();
    const double overhead =
        gpu.at("pool_peak_reserved_bytes").get<double>() / gpu.at("peak_requested_bytes").get<double>();
    CHECK(overhead >= 1);
    CHECK(overhead <= most);
  }
}

TEST_CASE("sites add up, and the peak gates to the byte", "[snapshot]") {
  const auto gpu = snapshot("transformer", "--top 1000").device();
  std::uint64_t at_peak = 0;
  for (const auto& site : gpu.at("sites")) at_peak += site.at("peak_bytes").get<std::uint64_t>();
  CHECK(at_peak == 6444866088);
  CHECK(snapshot("transformer", "--top 2 -v").device().at("sites").size() == 2);
  CHECK(snapshot("transformer", "--max-peak 6444866088").exit_code == 0);
  CHECK(snapshot("transformer", "--max-peak 6444866087").exit_code == 1);
  CHECK(snapshot("too-large", "--max-peak 10GiB").exit_code == 1);
  CHECK(snapshot("transformer", "-d 1").exit_code == 2);
}

TEST_CASE("an RMM log reads the same however a spreadsheet saved it", "[snapshot]") {
  for (const std::string log :
       {"Action,Pointer,Size\rallocate,0x7f00,1048576\rallocate,0x9f00,256\rfree,0x7f00,1048576\rallocate "
        "failure,(nil),999999999999\r",
        "Thread,Time,Action,Pointer,Size,Stream\n1,10:00:00.1,allocate,0x7f00,1048576,0x0\n1,10:00:00.2,allocate,"
        "0x9f00,256,0x0\n1,10:00:00.3,free,0x7f00,1048576,0x0\n1,10:00:01.0,allocate failure,(nil),999999999999,0x0\n",
        "\xef\xbb\xbfsep=;\r\nThread;Time;Action;Pointer;Size;Stream;;\r\n1;00:00,1;allocate;0x7f00;1.048.576;0;;\r\n1;"
        "00:00,2;allocate;0x9f00;256,00;0;;\r\n;;;;;;;\r\n1;00:00,3;free;0x7f00;1,048576E+06;0;;\r\n1;0;allocate "
        "failure;(nil);999999999999;0;;",
        "\"Size\",\"Action\",\"Pointer\"\n\"1,048,576\",\"allocate\",\"0x7F00\"\n256.0,Allocate,0x9F00\n\"1,048,576\","
        "free,0x7F00\n999999999999,allocate failure,(nil)\n\n"}) {
    const auto gpu = snapshot_of(log).device();
    CHECK(gpu.at("peak_requested_bytes") == 1048832);
    CHECK(gpu.at("requested_bytes") == 256);
    CHECK(gpu.at("reserved_bytes").is_null());
    CHECK(gpu.at("out_of_memory").at(0).at("requested_bytes") == 999999999999);
  }
}

TEST_CASE("a wrong or damaged file gets its cause and exit 2", "[snapshot]") {
  const std::map<std::string, std::string> causes{
      {read_file("tests/data/snapshots/leak.pickle").substr(0, 100'000), "cut short"},
      {"PK\x03\x04", "checkpoint"},
      {R"({"segments": []})", "JSON"},
      {"", "empty"},
      {"\x1f\x8b", "gzip"},
      {"Action,Pointer,Size,Stream\nallocate,0x1,85", "cut short"},
      {"\x80\x02"
       "cos\nsystem\n.",
       "GLOBAL"},
      {"\x80\x04}.", "no list of segments"},
      {"Action,Pointer,Size\nallocate,0x1,1.07E+09\n", "lost digits"},
      {"Action,Pointer,Size\nallocate,0x1,256.000\n", "decimals or thousands"}};
  for (const auto& [contents, cause] : causes) {
    const auto run = snapshot_of(contents);
    CHECK(run.exit_code == 2);
    CHECK_THAT(unwrapped(run.err), has(cause));
  }
  const Folder folder;
  std::filesystem::resize_file(folder.write("huge", "\x80\x04"), 17 * GiB);
  CHECK_THAT(run_gpuinfo("snapshot " + folder / "huge", {}).err, has("The limit is 16.0 GiB"));
}

TEST_CASE("a time limit ends the analysis", "[snapshot]") {
  const auto run = snapshot("transformer", "--timeout 1ms");
  CHECK(run.exit_code == 4);
  CHECK(run.json().at("error").at("kind") == "stopped");
}

TEST_CASE("a quiet pass says what was found", "[snapshot]") {
  CHECK_THAT(run_gpuinfo("snapshot -q tests/data/snapshots/resnet.pickle", {}).out,
             has("PASS: Memory did not run out"));
}

TEST_CASE("two appended dumps are refused, with the place of the second", "[snapshot]") {
  const Folder folder;
  const auto dump = read_file("tests/data/snapshots/too-large.pickle");
  const auto run = run_gpuinfo("snapshot " + folder.write("two.pickle", dump + dump), {});
  CHECK(run.exit_code == 2);
  CHECK_THAT(unwrapped(run.err), has("A second begins after " + std::to_string(dump.size()) + " bytes"));
}

}  // namespace testing
