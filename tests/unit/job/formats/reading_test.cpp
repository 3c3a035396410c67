#include <random>

#include "job/diagnose/analysis.hpp"
#include "job/formats/readers.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

namespace gpuinfo::job::formats {
namespace {

using namespace std::string_literals;

model::Recording read_bytes(const std::string& bytes) {
  const testing::Folder folder;
  return read_recording(folder.write("file", bytes));
}

diagnose::Analysis analyze_first(const model::Recording& recording) {
  return diagnose::analyze(diagnose::Profile{recording}, recording.devices.begin()->first);
}

std::string repeated(const std::string& piece, int times) {
  std::string text;
  while (times-- > 0) text += piece;
  return text;
}

// Of 1,500 copies with a few bytes changed.
int refusals_of_damaged(const std::string& original) {
  std::mt19937_64 random{7};  // NOLINT(*-random-generator-seed, cert-msc*)
  int refused = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    auto bytes = original;
    for (auto changes = 1 + (random() % 3); changes > 0; --changes)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    if (trial % 10 == 0) bytes.resize(random() % bytes.size());
    try {
      const auto recording = read_bytes(bytes);
      if (!recording.devices.empty()) analyze_first(recording);
    } catch (const UsageError&) {
      ++refused;
    }
  }
  return refused;
}

}  // namespace

TEST_CASE("every opcode that imports or calls is refused by name", "[pickle]") {
  const std::map<std::string, std::string> opcodes{
      {"c", "GLOBAL"},  {"\x93", "STACK_GLOBAL"}, {"R", "REDUCE"},       {"b", "BUILD"},   {"i", "INST"},
      {"o", "OBJ"},     {"\x81", "NEWOBJ"},       {"\x92", "NEWOBJ_EX"}, {"\x82", "EXT1"}, {"\x83", "EXT2"},
      {"\x84", "EXT4"}, {"P", "PERSID"},          {"Q", "BINPERSID"}};
  for (const auto& [opcode, name] : opcodes)
    CHECK_THROWS_WITH(read_bytes("\x80\x04NN" + opcode + "."), has("opcode " + name + ","));
}

TEST_CASE("false lengths, cycles, deep nesting and shared references are safe", "[pickle]") {
  CHECK_THROWS_WITH(read_bytes("\x80\x04\x8d\xff\xff\xff\xff\xff\xff\xff\x7fx"), has("cut short"));
  CHECK_THROWS_WITH(read_bytes("\x80\x04Nr\xff\xff\xff\x7f."), has("memo index"));
  CHECK_THROWS_WITH(read_bytes("\x80\x04]\x94h\0a."s), has("not a valid"));
  CHECK_THROWS_WITH(read_bytes("\x80\x04N" + repeated("\x85", 300) + "."), has("nested too deeply"));
  CHECK_THROWS_WITH(read_bytes("\x80\x04" + repeated("(", 300)), has("nested too deeply"));

  // 4,000 devices that share one list of 4,000 events.
  const auto events = "]\x94(" + repeated("N", 4000) + "e";
  CHECK_THROWS_WITH(read_bytes("\x80\x04}(\x8c\x08segments]\x8c\x0d"
                               "device_traces](" +
                               events + repeated("h\0"s, 4000) + "eu."),
                    has("over and over"));
}

TEST_CASE("a damaged snapshot is read or refused, and nothing else", "[pickle]") {
  const auto original = testing::read_file("tests/data/snapshots/too-large.pickle");
  const int refused = refusals_of_damaged(original);
  CHECK(refused > 150);
  CHECK(refused < 1500);
}

TEST_CASE("a history that starts anywhere gives the same state at its end", "[history]") {
  for (const auto* name : {"leak", "fragmented", "expandable"}) {
    const auto whole = read_recording("tests/data/snapshots/"s + name + ".pickle");
    const auto truth = analyze_first(whole);
    for (const std::ptrdiff_t lost : {1, 50, 140}) {
      auto wrapped = whole;
      auto& events = wrapped.devices.at(0).events;
      events.erase(events.begin(), events.begin() + lost);
      const auto derived = analyze_first(wrapped);
      CHECK(derived.coverage == diagnose::Coverage::partial);
      CHECK(derived.timeline.reserved_bytes.back() == *truth.at_end.reserved_bytes);
      CHECK(*derived.peak_requested_bytes <= *truth.peak_requested_bytes);
      if (truth.out_of_memory.empty()) continue;
      CHECK(derived.out_of_memory.at(0).live_bytes == truth.out_of_memory.at(0).live_bytes);
      CHECK(derived.out_of_memory.at(0).idle->largest_block_bytes ==
            truth.out_of_memory.at(0).idle->largest_block_bytes);
    }
  }
}

TEST_CASE("the site is the innermost frame of the user's own code", "[history]") {
  model::Recording recording;
  recording.frames = {{"??", 0, "torch::unwind::unwind()"},
                      {"Linear.cpp", 0, "at::native::linear()"},
                      {"/env/site-packages/torch/nn/linear.py", 1, "forward"},
                      {"/env/site-packages/transformers/bert.py", 2, "attend"},
                      {"/home/me/torch/model.py", 3, "step"},
                      {"train.py", 4, "<module>"}};
  recording.stacks = {{}, {0, 1, 2, 3, 4, 5}, {0, 1, 2, 3}, {0, 1}};
  const model::Sites sites{recording};
  CHECK(sites.name(sites.of(0)) == "(no stack)");
  CHECK(sites.name(sites.of(1)) == "/home/me/torch/model.py:3 (step)");
  CHECK(sites.brief_name(sites.of(2)) == "transformers/bert.py:2 (attend)");
  CHECK(sites.library_line_of(1) == sites.of(2));
  CHECK(sites.name(sites.of(3)) == "at::native::linear()");
}

TEST_CASE("the code that torch.compile generates is no site, wherever its cache is", "[history]") {
  model::Recording recording;
  recording.frames = {{"/scratch/cache/eu/ceu6ckefwzqhru2sza7zzimwe4ufvpntojsmviok33yvmk6c5dn2.py", 1475, "call"},
                      {"/scratch/on/config.py", 25, "step"}};
  recording.stacks = {{}, {0, 1}};
  const model::Sites sites{recording};
  CHECK(sites.name(sites.of(1)) == "/scratch/on/config.py:25 (step)");
}

TEST_CASE("the segments at a failure hold the blocks that were live then", "[history]") {
  using enum model::Action;
  model::Recording recording;
  recording.devices[0].segments = {{.address = GiB, .bytes = 20 * MiB}};
  recording.devices[0].events = {
      {GiB, 20 * MiB, 0, model::no_stack, add_segment},         {GiB, 4 * MiB, 0, model::no_stack, allocate},
      {GiB + (4 * MiB), 6 * MiB, 0, model::no_stack, allocate}, {GiB, 4 * MiB, 0, model::no_stack, free},
      {0, 12 * MiB, 0, model::no_stack, out_of_memory},         {GiB + (4 * MiB), 6 * MiB, 0, model::no_stack, free}};
  const auto segments = analyze_first(recording).segments_at_failure;
  REQUIRE(segments.size() == 1);
  REQUIRE(segments[0].blocks.size() == 1);
  CHECK(segments[0].blocks[0].address == GiB + (4 * MiB));
  CHECK(segments[0].blocks[0].bytes == 6 * MiB);
}

TEST_CASE("an inline wrapper from the CUDA Toolkit's headers is no site", "[history]") {
  model::Recording recording;
  recording.frames = {{"/opt/cuda/include/cuda_device_runtime_api.h", 297, "cudaGraphLaunch_ptsz", "job"},
                      {"/opt/cuda/include/cuda_runtime.h", 648, "cudaMalloc<float>", "job"},
                      {"job.cu", 63, "cudaMallocChecked", "job"}};
  recording.stacks = {{}, {0, 2}, {1, 2}};
  const model::Sites sites{recording};
  CHECK(sites.name(sites.of(1)) == "job.cu:63 (cudaMallocChecked)");
  CHECK(sites.of(2) == sites.of(1));
}

TEST_CASE("Windows paths are read, and a backward site is its autograd node", "[history]") {
  model::Recording recording;
  recording.frames = {{R"(C:\work\.venv\Lib\site-packages\torch\nn\linear.py)", 125, "forward"},
                      {R"(C:\work\train.py)", 12, "step"},
                      {"??", 0, "at::native::mul(at::Tensor const&, at::Tensor const&)"},
                      {"??", 0, "torch::autograd::generated::MulBackward0::apply(std::vector<at::Tensor>&&)"},
                      {"??", 0, "torch::autograd::CppNode<vision::ops::RoiAlign>::apply(std::vector<at::Tensor>&&)"}};
  recording.stacks = {{}, {0, 1}, {2, 3}, {2, 4}};
  const model::Sites sites{recording};
  CHECK(sites.name(sites.of(1)) == R"(C:\work\train.py:12 (step))");
  CHECK(sites.name(sites.of(2)) == "MulBackward0");
  CHECK(sites.name(sites.of(3)) == "RoiAlign");
}

TEST_CASE("a history of one event gives no peak", "[history]") {
  auto recording = read_recording("tests/data/snapshots/resnet.pickle");
  auto& events = recording.devices.at(0).events;
  events.erase(events.begin(), events.end() - 1);
  const auto analysis = analyze_first(recording);
  CHECK(analysis.coverage == diagnose::Coverage::none);
  CHECK_FALSE(analysis.peak_requested_bytes);
}

TEST_CASE("a damaged JAX profile is read or refused, and nothing else", "[pickle]") {
  InputFile file{"tests/data/jobs/jax.prof", MiB};
  file.decompress_if_gzip();
  CHECK(refusals_of_damaged(file.read_rest()) > 150);
}

TEST_CASE("a poorer recording gives the same answer or none", "[history]") {
  const auto read_job = [](const char* name) { return read_recording("tests/data/jobs/"s + name + ".pickle.gz"); };
  auto stackless = read_job("gathered_predictions");
  for (auto& event : stackless.devices.at(0).events) event.stack = model::no_stack;
  CHECK(analyze_first(stackless).out_of_memory.back().diagnosis == diagnose::Diagnosis::unknown);

  auto renamed = read_job("mlp_evaluation_keeps_graphs");
  for (auto& frame : renamed.frames) frame.file = frame.file == "development_jobs.py" ? "cache_latents.py" : frame.file;
  CHECK(analyze_first(renamed).out_of_memory.back().diagnosis == diagnose::Diagnosis::leak);

  auto wrapped = read_job("mlp_adam_temporaries");
  const auto truth = analyze_first(wrapped).out_of_memory.back().roles;
  auto& events = wrapped.devices.at(0).events;
  events.erase(events.begin(), events.begin() + (std::ssize(events) / 2));
  CHECK(analyze_first(wrapped).out_of_memory.back().roles[infer::Role::gradients] == truth[infer::Role::gradients]);
}

}  // namespace gpuinfo::job::formats
