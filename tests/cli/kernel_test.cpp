#include "cli/simulated.hpp"

namespace testing {
namespace {

constexpr const char* poke_source = R"(extern "C" __global__ void poke(int* cells, long at) { cells[at] = 0; })";

}  // namespace

TEST_CASE("a kernel runs once for its summary, and arrays go to and from files", "[kernel]") {
  const Simulated node{"healthy"};
  const Folder folder;
  const auto run = node.json(saxpy_arguments + (" --save y=" + folder / "y.bin"));
  INFO(run.out << run.err);
  REQUIRE(run.exit_code == 0);
  const auto y = run.device().at("kernel").at("arrays").at(1);
  CHECK(y.at("first_values") == Json{1, 3, 5, 7});
  CHECK(y.at("maximum") == 1999);
  CHECK(y.at("mean") == 1000);
  CHECK(run.device().at("kernel").at("occupancy_ratio") == 1);
  REQUIRE(read_file(folder / "y.bin").size() == 4000);

  const auto again = node.json(
      "kernel examples/saxpy.cu --name saxpy --signature 'float const*, float*, float, int' --block 1000 --arg 0=@" +
      folder / "y.bin" + " --arg 1=1000 --arg 2=0.5f --arg 3=1000");
  CHECK(again.device().at("kernel").at("arrays").at(1).at("maximum") == 999.5);
}

TEST_CASE("a template gets more than 48 KiB of shared memory", "[kernel]") {
  const auto run = Simulated{"healthy"}.json(
      "kernel examples/reverse.cu --name 'reverse<int>' --signature 'int* data, unsigned n' --arg data=16000:iota "
      "--arg n=16000 --block 256 --shared 64000");
  CHECK(run.device().at("kernel").at("arrays").at(0).at("first_values").at(0) == 15999);
}

TEST_CASE("stray writes, crashes and hangs are the kernel's fault", "[kernel]") {
  const Simulated node{"healthy"};
  const Folder folder;
  const auto overrun = node.json(
      "kernel examples/overrun.cu --name overrun --signature 'float* y, int n' --arg y=1000 --arg n=1000 --grid 4 "
      "--block 256");
  CHECK(overrun.exit_code == 1);
  CHECK_THAT(overrun.message("kernel.bounds"), has("y[1000], at byte offset 4000"));

  const auto poke = "kernel " + folder.write("poke.cu", poke_source) + " --name poke --arg cells=10:ones ";
  CHECK_THAT(node.json(poke + "--signature 'int* cells, long at' --arg at=-3").message("kernel.bounds"),
             has("cells[-3]"));
  CHECK_THAT(node.json(poke + "--signature 'const int* cells, long at' --arg at=9").message("kernel.const"),
             has("cells[9]"));

  const auto endless = "kernel " + folder.write("endless.cu", R"(extern "C" __global__ void endless() {})") +
                       " --name endless --hang-timeout 4s";
  for (const auto& run :
       {node.json(poke + "--signature 'int* cells, long at' --arg at=1000000000"), node.json(endless)}) {
    CHECK(run.exit_code == 1);
    CHECK_THAT(run.message("kernel.finished"), has("no fault of the GPU"));
    CHECK(run.status("gpu.responsive") == "absent");
  }
}

TEST_CASE("a mistake in the call exits 2 with its cause", "[kernel]") {
  const Simulated node{"healthy"};
  const Folder folder;
  const auto poke = "kernel " + folder.write("poke.cu", poke_source) + " --name poke --signature ";
  const std::map<std::string, std::string> causes{
      {"'int* c, int at' --arg c=1 --arg at=0", "at has 8 bytes in the kernel"},
      {"'int* c' --arg c=1", "has 2 parameters"},
      {"'int* c, long at' --arg c=1", "at has no value"},
      {"'int* c, long at' --arg c=1 --arg at=1.5", "does not fit int64"},
      {"'int* c, long at' --arg c=1:blue --arg at=0", "not a number"},
      {"'int* c, long at' --arg c=1 --arg at=0 --block 32,32,2", "2048 threads"},
      {"'int* c, long at' --arg c=1 --arg at=0 --shared 1M", "shared memory"},
      {"'int* c, long at' --arg at=0 --arg c=@" + folder.write("odd.bin", "12345"), "5 bytes"},
      {"'int** c'", "pointer to numbers"}};
  for (const auto& [arguments, cause] : causes) {
    const auto run = node.json(poke + arguments);
    CHECK(run.exit_code == 2);
    CHECK_THAT(unwrapped(run.err), has(cause));
  }
  CHECK(Simulated{"driver-535"}.json(saxpy_arguments).status("kernel.signature") == "skip");
}

TEST_CASE("compiling needs no GPU, takes files as editors save them, and shows the log", "[kernel]") {
  const Simulated node{"no-gpu"};
  const Folder folder;
  const auto compile = [&](const std::string& source) {
    return node.table("kernel --compile-only --arch sm_90 " + folder.write("k.cu", source));
  };
  CHECK(compile("\xef\xbb\xbf#include <cstdint>\r\n#include <cuda_fp16.h>\r\n#define TWO \\\r\n 2\r\n__global__ void "
                "k(__half* h, std::uint8_t n) { h[n] = TWO; }\r\n")
            .exit_code == 0);
  const auto wrong = compile("__global__ void k() { missing = 1; }");
  CHECK(wrong.exit_code == 2);
  CHECK_THAT(wrong.out, has("k.cu(1): error: identifier \"missing\" is undefined"));
  CHECK_THAT(compile(std::string{"\xff\xfe_\0_\0", 6}).err, has("UTF-16"));

  for (const auto* soname : {"libnvrtc.so.12", "libnvrtc.so.13"}) std::ofstream{node.folder() / "lib" / soname}.flush();
  const auto without = compile(poke_source);
  CHECK(without.exit_code == 3);
  CHECK_THAT(without.err, has("NVRTC"));
}

TEST_CASE("a wrong name or a missing signature is not blamed on the file", "[kernel]") {
  const Simulated node{"healthy"};
  CHECK_THAT(node.table("kernel examples/saxpy.cu --name sapxy").err, has("has no kernel sapxy"));
  CHECK_THAT(node.table("kernel examples/saxpy.cu --name saxpy").err, has("no signature was given"));
}

TEST_CASE("a source whose lines end in a bare CR is compiled", "[kernel]") {
  auto source = read_file("examples/saxpy.cu");
  std::ranges::replace(source, '\n', '\r');
  const Folder folder;
  std::string arguments = saxpy_arguments;
  arguments.replace(arguments.find("examples/"), std::string_view{"examples/saxpy.cu"}.size(),
                    folder.write("a.cu", source));
  CHECK(Simulated{"healthy"}.json(arguments).exit_code == 0);
}

}  // namespace testing
