// Prefetching and overlap hide the transfers that they are meant to hide.
#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {
namespace {

/// The share of a step for which compute waits for weights, on a network that has time to spare.
double exposed_gathers(const char* checkpointing, const std::string& strategy) {
  const analysis::Run job = run(
      input::parse_yaml("{model: llama-2-7b, workload: {seq_len: 2048, micro_batch: 2}, cluster: "
                        "{machine: dgx-a100, nodes: 2, network: {gbps_per_node: 800}}}"),
      {{"workload.checkpointing", checkpointing}, {"strategy", strategy}});
  const engine::SectionRecord& step = job.result.classes[0].sections[2];
  return ratio(step.split.exposed[index(TransferKind::all_gather)].count(),
               (step.end - step.start).count());
}

TEST_CASE("FSDP1 prefetches through backward, with or without recomputation") {
  const char* checkpointing = GENERATE("none", "full");
  CAPTURE(checkpointing);
  const auto with_prefetch = [&](const char* kind) {
    return exposed_gathers(
        checkpointing,
        fmt::format("{{framework: fsdp1, options: {{backward_prefetch: {}}}}}", kind));
  };
  CHECK(with_prefetch("BACKWARD_PRE") < with_prefetch("none") / 4);
}

TEST_CASE("Megatron's overlap_param_gather hides most of the gather") {
  const auto with_overlap = [](bool overlap) {
    return exposed_gathers("none", fmt::format("{{framework: megatron, zero_stage: 1, options: "
                                               "{{overlap_grad_reduce: true, "
                                               "overlap_param_gather: {}}}}}",
                                               overlap));
  };
  CHECK(with_overlap(true) < with_overlap(false) / 3);
}

TEST_CASE("overlap_param_gather shortens an interleaved pipeline's step") {
  const Value job = input::parse_yaml(
      "{model: llama-2-7b, workload: {seq_len: 4096, grad_accum: 4}, cluster: {machine: dgx-a100, "
      "nodes: 8, network: {gbps_per_node: 200}}, strategy: {framework: megatron, zero_stage: 1, "
      "pp: 4, virtual_stages: 4, options: {overlap_grad_reduce: true}}}");
  CHECK(summary(job, {{"strategy.options.overlap_param_gather", "true"}}).step_time_s <
        summary(job).step_time_s);
}

TEST_CASE("ZeRO-2's ranks offload gradients in turn, unless they own the parameters in turn") {
  const Value job = input::parse_yaml(
      "{model: llama-2-7b, workload: {seq_len: 512}, cluster: {machine: dgx-h100, world_size: 8}, "
      "strategy: {framework: deepspeed, zero_stage: 2, offload: {optimizer: cpu}, options: "
      "{reduce_bucket_size: 50000000}}}");
  const auto download_time = [](const analysis::Run& one) {
    return one.result.classes[0].sections[2].split.exposed[index(TransferKind::download)].count();
  };
  // A small bucket has one owner, so eight ranks take as long as one rank takes for all gradients.
  const analysis::Run eight = run(job), one = run(job, {{"cluster.world_size", "1"}});
  CHECK(ratio(moved(one, TransferKind::download), moved(eight, TransferKind::download)) ==
        Approx(8).epsilon(0.001));
  CHECK(ratio(download_time(eight), download_time(one)) == Approx(1).epsilon(0.05));

  // A large bucket of dealt-out parameters has a part for every rank.
  const analysis::Run dealt = run(job, {{"strategy.options.reduce_bucket_size", "500000000"},
                                        {"strategy.options.round_robin_gradients", "true"}});
  CHECK(download_time(dealt) < download_time(one) / 3);
}

TEST_CASE("FSDP2 gathers a layer's experts while the layer before it runs") {
  const analysis::Run job = run(input::parse_yaml(
      "{model: mixtral-8x7b, workload: {seq_len: 4096}, cluster: {machine: dgx-h200, nodes: 4}, "
      "strategy: {framework: fsdp2, ep: 8}}"));
  const engine::SectionRecord& step = job.result.classes[0].sections[2];
  CHECK(ratio(step.split.exposed[index(TransferKind::all_gather)].count(),
              (step.end - step.start).count()) < 0.05);
}

}  // namespace
}  // namespace shardsim::test
