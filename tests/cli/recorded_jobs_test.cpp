// Recordings of format 2, of real jobs on an H200. Each job's true cause is model-labelled.

#include <filesystem>

#include "cli/simulated.hpp"

namespace testing {
namespace {

Outcome report_on(const std::string& name, const std::string& options = "--json") {
  return run_gpuinfo("snapshot tests/data/recordings/2/" + name + ".gpuinfo " + options, {});
}

struct Truth {
  std::string job;
  std::string diagnosis;
  std::string place;
  std::string remedy;
};

const std::vector<Truth> truths{
    {"compile_graphs", "activations", "compile_graphs.py:15", "of the batch"},
    {"cupy_oom", "one_request", "cupy_oom.py:7", "in chunks of 80%"},
    {"ddp", "outlier_step", "ddp.py:11", "Truncate"},
    {"eval_logits", "leak", "eval_logits.py:13", "eval_accumulation_steps=9,"},
    {"frag", "fragmentation", "frag.py:10", "expandable_segments:True"},
    {"grad_ckpt", "activations", "grad_ckpt.py:12", "in place of 16"},
    {"jax_leak", "leak", "jax_leak.py:9", "`kept`"},
    {"lightning_leak", "leak", "lightning_leak.py:12", "`trainer.callbacks[0].seen`"},
    {"no_nograd", "activations", "no_nograd.py:8", "torch.no_grad()"},
    {"resume", "idle_tensors", "resume.py:11", "map_location=\"cpu\""},
};

}  // namespace

TEST_CASE("a job that ran out gets its cause, its line and its remedy, in at most 20 lines", "[recorded_jobs]") {
  for (const auto& [job, diagnosis, place, remedy] : truths) {
    INFO(job);
    const auto run = report_on(job);
    const auto failures = run.device().at("pools").at(0).at("out_of_memory");
    REQUIRE_FALSE(failures.empty());
    const auto& failure = failures.back();
    CHECK(failure.at("diagnosis") == diagnosis);
    const auto first = failure.at("remedies").at(0).at("text").get<std::string>();
    CHECK_THAT(first, has(remedy));
    CHECK(run.check("snapshot.out_of_memory").at("remedy").get<std::string>().starts_with(first));

    const auto lines = lines_of(report_on(job, "").out);
    REQUIRE(lines.size() <= 20);
    CHECK(lines.front().starts_with("Out of memory on GPU 0"));
    CHECK(lines.at(2).starts_with("  " + place + "   "));
    CHECK_THAT(lines.back(), has("ran out of memory: ") && has(place));
  }
}

TEST_CASE("a healthy job takes a few lines, and its peak names its test", "[recorded_jobs]") {
  for (const auto* job : {"full_ft", "test_budget", "two_ranks"}) {
    INFO(job);
    CHECK(lines_of(report_on(job, "").out).size() <= 7);
    CHECK(report_on(job).device().at("leak").is_null());
  }
  CHECK_THAT(report_on("test_budget", "").out, has("in test_long_context: test_budget.py:"));
  CHECK(lines_of(report_on("test_budget", "-v").out).size() > 30);
}

TEST_CASE("a server that was ended by a signal has its leak and its holder", "[recorded_jobs]") {
  const auto leak = report_on("server").device().at("leak");
  CHECK(leak.at("line") == 11);
  CHECK(leak.at("held_by") == "sessions");
}

TEST_CASE("the short report answers --device-memory beside a warning", "[recorded_jobs]") {
  CHECK_THAT(report_on("server", "--device-memory 24GiB").out, has("The job fits in 24.0 GiB") && has("has a leak"));
}

TEST_CASE("--max-peak says when the peak is a refused request", "[recorded_jobs]") {
  CHECK_THAT(report_on("test_budget", "-q --max-peak 20GiB").out, has("with a request that was refused"));
  CHECK_THAT(report_on("server", "-q --max-peak 1MiB").out, has("too much") && !has("refused"));
}

TEST_CASE("the page has the cause, the source line and the timeline before the tables", "[recorded_jobs]") {
  const auto page = report_on("resume", "--format html").out;
  const auto source = page.find("<pre>resume.py:11   ckpt = torch.load(");
  CHECK(page.find("lies idle") < source);
  CHECK(source < page.find("<figure"));
  CHECK(page.find("<figure") < page.find("<table"));
}

TEST_CASE("the model follows an expandable segment that has used up its addresses", "[recorded_jobs]") {
  CHECK(report_on("spilled_expandable").device().at("needed_basis") == "replayed");
}

TEST_CASE("processes that run at once need all that their caches hold", "[recorded_jobs]") {
  const auto gpu = report_on("two_ranks").device();
  CHECK(gpu.at("needed_bytes") > gpu.at("ledger").at("total_bytes"));
}

}  // namespace testing
