// A small compressed file that describes a huge one is refused before it costs much.

#include <fmt/format.h>

#include "cli/simulated.hpp"

namespace testing {

TEST_CASE("a small file cannot make gpuinfo build a huge one", "[inflation]") {
  using namespace std::string_literals;
  struct Bomb {
    std::string command;
    std::string start;
    std::string repeated;
    std::size_t plain_mebibytes;
  };
  const std::vector<Bomb> bombs{
      {"check --level passive --kernel-log", "[ 1.000000] start\n", "\n", 64},
      {"snapshot", "gpuinfo recording 1\n\x0a\x00\x7a\x00"s, "\x12\x00"s, 2},  // empty GPUs
      {"snapshot", "\x0a\x02\x08\x01", "\x12\x00"s, 24},                       // a JAX profile's empty samples
      {"snapshot", "\x80\x04]", "]a", 128},                                    // a pickle of empty lists
      {"snapshot", "Thread,Time,Action,Pointer,Size,Stream\n", "1,00:00:00.000001,allocate,0x10,1,0\n", 128}};
  const Simulated node{"healthy"};
  const Folder folder;
  for (const auto& [command, start, repeated, plain_mebibytes] : bombs) {
    INFO(start);
    std::string block;
    while (block.size() < MiB) block += repeated;
    REQUIRE(
        node.shell(fmt::format("gzip {} {}", folder.write("start", start), folder.write("block", block))).exit_code ==
        0);
    // gzip reads members in a row as one file.
    auto packed = read_file(folder / "start.gz");
    for (std::size_t i = 0; i < plain_mebibytes; ++i) packed += read_file(folder / "block.gz");
    const auto run =
        node.shell(fmt::format("rm {}/*.gz; $GPUINFO {} {}", folder.path(), command, folder.write("bomb", packed)));
    CHECK(run.exit_code == 2);
    CHECK_THAT(unwrapped(run.err), has("far more than a real file"));
  }
}

}  // namespace testing
