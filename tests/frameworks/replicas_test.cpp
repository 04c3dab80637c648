#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {
namespace {

Value replicas_job() {
  return input::parse_yaml_at(R"({model: gpt2, cluster: {machine: dgx-a100},
                                  workload: {micro_batch: 2, seq_len: 64, precision: bf16},
                                  strategy: {framework: replicas}})",
                              Where{});
}

}  // namespace

TEST_CASE("each replica does what one GPU alone does, and none communicates") {
  const std::string mode = GENERATE("train", "eval", "generate");
  Value job = with(replicas_job(), {{"workload.mode", mode}});
  if (mode == "generate") job = with(job, {{"workload.new_tokens", "4"}});
  const analysis::Run replicas = run(job);
  const analysis::Summary eight = analysis::summarize(replicas);
  const analysis::Summary one =
      summary(job, {{"strategy.framework", "single"}, {"cluster.world_size", "1"}});

  CHECK(eight.world_size == 8);
  CHECK(eight.peaks.allocated == one.peaks.allocated);
  CHECK(eight.peaks.reserved == one.peaks.reserved);
  for (const TransferKind kind :
       {TransferKind::all_reduce, TransferKind::all_gather, TransferKind::broadcast}) {
    CHECK(moved(replicas, kind) == 0);
  }
  // Only training is warned about: its replicas would drift apart.
  CHECK(replicas.setup.scenario.warnings.size() == (mode == "train" ? 1 : 0));
}

TEST_CASE("replicas cannot load on rank 0 alone") {
  const Value job = with(replicas_job(), {{"workload.mode", "eval"}, {"strategy.init", "rank0"}});
  const Scenario scenario = run(job).setup.scenario;
  CHECK(scenario.strategy.init == Init::full);
  REQUIRE(scenario.warnings.size() == 1);
  CHECK(scenario.warnings[0].starts_with("strategy.init"));
}

}  // namespace shardsim::test
