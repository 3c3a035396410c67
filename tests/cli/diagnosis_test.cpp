// snapshot's diagnoses, on jobs that benchmarks/out_of_memory recorded.

#include <fmt/format.h>

#include "cli/simulated.hpp"

namespace testing {
namespace {

std::string job_file(const std::string& name) {
  return "tests/data/jobs/" + name + ".pickle.gz";
}

Outcome diagnose_job(const std::string& name, const std::string& options = "") {
  return run_gpuinfo("--json snapshot " + job_file(name) + ' ' + options, {});
}

Json last_failure(const Outcome& run) {
  return run.device().at("out_of_memory").back();
}

}  // namespace

TEST_CASE("each job gets its diagnosis, and roles within 5% of PyTorch's own tensors", "[jobs]") {
  const std::map<std::string, std::string> diagnoses{{"bare_later_pass", "activations"},
                                                     {"mlp_first_pass", "activations"},
                                                     {"mlp_recorded_late", "activations"},
                                                     {"gru_unrolled", "activations"},
                                                     {"checkpointed_recomputation", "activations"},
                                                     {"mlp_gradients", "model_state"},
                                                     {"mlp_adam_temporaries", "model_state"},
                                                     {"bare_decoder", "growing_cache"},
                                                     {"own_decoder", "growing_cache"},
                                                     {"mlp_evaluation_keeps_graphs", "leak"},
                                                     {"gathered_predictions", "leak"},
                                                     {"pairwise_distances", "one_request"},
                                                     {"pinned_by_small_survivors", "fragmentation"},
                                                     {"idle_graph", "private_pool"},
                                                     {"crowded_card", "other_processes"}};
  for (const auto& [name, diagnosis] : diagnoses) {
    INFO(name);
    const auto run = diagnose_job(name);
    const auto failure = last_failure(run);
    CHECK(failure.at("diagnosis") == diagnosis);
    CHECK((failure.at("cause") == "fragmentation") == (diagnosis == "fragmentation" || diagnosis == "private_pool"));
    CHECK(run.device().at("growing_site").is_null() == (diagnosis != "leak"));
    const auto truth = Json::parse(read_file("tests/data/jobs/" + name + ".json"));
    for (const auto* role : {"parameters_bytes", "gradients_bytes", "optimizer_bytes"}) {
      const auto expected = truth.at(role).get<double>();
      CHECK(std::abs(failure.at("roles").at(role).get<double>() - expected) <= 0.05 * expected);
    }
    std::uint64_t sum = 0;
    for (const auto& bytes : failure.at("roles")) sum += bytes.is_number() ? bytes.get<std::uint64_t>() : 0;
    CHECK(sum == failure.at("live_bytes"));
  }
  CHECK(last_failure(diagnose_job("bare_first_pass")).at("diagnosis") == "activations");
}

TEST_CASE("growing batches, bounded buffers and gathered results are no leak, but kept samples are", "[jobs]") {
  for (const auto* name : {"bare_healthy", "mlp_bounded_buffers", "healthy_epochs_with_evaluation"})
    CHECK(diagnose_job(name).json().at("status") == "pass");
  const auto leak = diagnose_job("vit_keeps_samples", "--device-memory 24GiB");
  CHECK(leak.device().at("growth_per_step_bytes") == 2 * 3 * 224 * 224 * 4);
  CHECK_THAT(leak.message("snapshot.leak"), has("(vit_keeps_samples)") && has("24.0 GiB would be full after about"));
  const auto roles = diagnose_job("bare_healthy").device().at("peak_roles");
  CHECK(roles.at("parameters_bytes") == 32 * MiB);
  CHECK(roles.at("optimizer_bytes") == 64 * MiB);
}

TEST_CASE("the advice has its number, and the card's size settles who took the memory", "[jobs]") {
  CHECK_THAT(diagnose_job("mlp_gradients").message("snapshot.out_of_memory"),
             has("Weights and gradients need 6.00 GiB") && has("a smaller batch will not help"));
  CHECK(last_failure(diagnose_job("mlp_recorded_late")).at("batch_ratio") <= 0.5);
  CHECK(diagnose_job("crowded_card", "--device-memory 1GiB").status("snapshot.fit") == "fail");
  CHECK(last_failure(diagnose_job("crowded_card", "--device-memory 80GiB")).at("diagnosis") == "other_processes");
  CHECK(last_failure(diagnose_job("crowded_card", "--device-memory 3GiB")).at("diagnosis") == "activations");
}

TEST_CASE("the tables and the packing wait for -v", "[jobs]") {
  const auto page = [](const std::string& arguments) { return run_gpuinfo("snapshot " + arguments, {}).out; };
  const auto usual = page(job_file("gathered_predictions"));
  CHECK(usual.starts_with("Out of memory on GPU 0"));
  CHECK_THAT(usual, !has("Memory over") && !has("gpuinfo's pool") && !has("Segments"));
  CHECK_THAT(page(job_file("gathered_predictions") + " -v"), has("of that, in transformers/models/bert/") &&
                                                                 has("Memory over") && has("gpuinfo's pool") &&
                                                                 has("Segments"));
  CHECK_THAT(page(job_file("pinned_by_small_survivors") + " --top 3"), !has("gpuinfo's pool") && has("Segments"));
}

TEST_CASE("several files are ranks, and a baseline shows what grew", "[jobs]") {
  const auto of_ranks = [](const char* third) {
    return run_gpuinfo(fmt::format("--json snapshot {0} {1} {0}", job_file("bare_healthy"), job_file(third)), {});
  };
  CHECK(of_ranks("bare_healthy").status("snapshot.ranks") == "pass");
  CHECK(of_ranks("vit_keeps_samples").json().at("odd_rank") == job_file("vit_keeps_samples"));
  CHECK_THAT(of_ranks("bare_later_pass").message("snapshot.ranks"), has("1 of 3 ranks ran out") && has("(bare_loss)"));
  CHECK(of_ranks("bare_later_pass").device(1).at("file") == job_file("bare_later_pass"));

  const auto grown = diagnose_job("bare_later_pass", "--baseline " + job_file("bare_healthy")).device().at("baseline");
  CHECK(grown.at("roles").at(0).at("role") == "activations");
  CHECK_THAT(grown.at("sites").at(0).at("site"), has("(bare_loss)"));
  CHECK(diagnose_job("bare_healthy", "--baseline " + job_file("bare_healthy"))
            .device()
            .at("baseline")
            .at("sites")
            .empty());
}

TEST_CASE("a JAX profile adds up to JAX's live arrays", "[jobs]") {
  const auto run = run_gpuinfo("--json snapshot tests/data/jobs/jax.prof", {});
  CHECK(run.json().at("source") == "jax");
  CHECK(run.device().at("requested_bytes") == 75497472);
  CHECK(run.device().at("sites").at(0).at("site") == "model.py:5 (predict)");
  CHECK(run.device().at("sites").at(1).at("end_blocks") == 6);
  CHECK(run.device().at("peak_requested_bytes").is_null());
}

TEST_CASE("gzip data is read in several members, and refused when damaged", "[jobs]") {
  const Simulated shell{"healthy"};
  const auto* file = "tests/data/snapshots/leak.pickle";
  const auto piped = shell.shell(
      fmt::format("(head -c 9999 {0} | gzip; tail -c +10000 {0} | gzip) | $GPUINFO --json snapshot -", file));
  CHECK(last_failure(piped).at("diagnosis") == "leak");
  const Folder folder;
  auto bytes = read_file(job_file("bare_healthy"));
  CHECK_THAT(run_gpuinfo("snapshot " + folder.write("short", bytes.substr(0, bytes.size() - 4)), {}).err,
             has("cut short"));
  bytes[bytes.size() - 6] ^= 1;  // in its checksum
  CHECK_THAT(run_gpuinfo("snapshot " + folder.write("damaged", bytes), {}).err, has("damaged"));
}

}  // namespace testing
