// What model parallelism changes outside the step, and what it refuses or warns about.
#include <algorithm>

#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {
namespace {

Value small_mixtral(int ranks, const std::string& strategy) {
  return input::parse_yaml(fmt::format(
      "{{model: {{model_type: mixtral, hidden_size: 512, intermediate_size: 2048, vocab_size: "
      "4096, num_hidden_layers: 4, num_attention_heads: 8, num_local_experts: 8}}, workload: "
      "{{seq_len: 16}}, cluster: {{machine: dgx-a100, world_size: {}}}, strategy: {{{}}}}}",
      ranks, strategy));
}

bool warns_of(const Value& document, std::string_view text) {
  const std::vector<std::string> warnings = summary(document).warnings;
  return std::any_of(warnings.begin(), warnings.end(), [&](const std::string& warning) {
    return warning.find(text) != std::string::npos;
  });
}

TEST_CASE("a full state dict holds the whole model, however its layers are split") {
  const char* axis = GENERATE("tp: 1", "tp: 4", "ep: 4");
  CAPTURE(axis);
  const analysis::Summary found = summary(
      small_mixtral(8, fmt::format("framework: fsdp2, {}", axis)), {{"workload.save", "true"}});
  CHECK(ratio(found.host_tensor_bytes, 4 * found.parameters) == Approx(1).epsilon(0.001));
}

TEST_CASE("a script that loads the model loads all of it before splitting it") {
  const char* axis = GENERATE("tp: 4", "pp: 4", "ep: 4");
  CAPTURE(axis);
  const Value job = small_mixtral(8, fmt::format("framework: fsdp2, {}", axis));
  const analysis::Summary on_hosts = summary(job, {{"strategy.init", "full"}});
  const Bytes model = 4 * on_hosts.parameters;
  // Stages load side by side, and the smallest may start to let go first.
  CHECK(ratio(on_hosts.host_tensor_bytes, 8 * model) == Approx(1).epsilon(0.01));
  const analysis::Summary on_gpus = summary(job, {{"strategy.init", "device"}});
  CHECK(ratio(on_gpus.phases[index(Phase::init)].value_or(analysis::Peaks{}).allocated, model) ==
        Approx(1).epsilon(0.05));
}

TEST_CASE("FSDP2 shards a rank's only expert among the ranks that hold it") {
  const auto state = [](int ranks) {
    const analysis::Run job = run(small_mixtral(ranks, "framework: fsdp2, ep: 8"));
    return job.result.classes[0]
        .phases[index(Phase::optimizer)]
        .at_peak.by_category[index(Category::optimizer)];
  };
  CHECK(ratio(state(8), state(32)) == Approx(4).epsilon(0.1));
  CHECK(!warns_of(small_mixtral(32, "framework: fsdp2, ep: 8"), "pads"));
  CHECK(warns_of(small_mixtral(32, "framework: fsdp2"), "pads"));
}

TEST_CASE("a refused size comes with sizes that both the cluster and the model allow") {
  // Six ranks allow 1, 2, 3 and 6; eight experts 1, 2, 4 and 8.
  const int refused = GENERATE(3, 4, 6);
  CHECK_THROWS_WITH(run(small_mixtral(6, fmt::format("framework: megatron, ep: {}", refused))),
                    mentions("try ep=2") && !mentions("try ep=2 or"));
  CHECK_NOTHROW(run(small_mixtral(6, "framework: megatron, ep: 2")));
}

TEST_CASE("an option that other settings leave idle is named") {
  const auto [strategy, key] = GENERATE(table<const char*, const char*>({
      {"framework: megatron, options: {overlap_param_gather: true}", "overlap_param_gather"},
      {"framework: megatron, options: {bucket_size: 1e6}", "bucket_size"},
      {"framework: megatron, tp: 2, options: {tp_comm_overlap: true}", "tp_comm_overlap"},
      {"framework: megatron, pp: 2, pipeline_schedule: interleaved", "pipeline_schedule"},
      {"framework: deepspeed, zero_stage: 0, options: {overlap_comm: true}", "overlap_comm"},
      {"framework: deepspeed, zero_stage: 3, options: {ratio: 0.5}", "ratio"},
  }));
  CHECK(warns_of(small_mixtral(8, strategy), fmt::format("{} has no effect", key)));
  CHECK(!warns_of(small_mixtral(8, "framework: deepspeed, zero_stage: 3"), "no effect"));
}

TEST_CASE("under no_sync an FSDP2 pipeline gathers and reduces once a step") {
  const Value job = small_mixtral(8, "framework: fsdp2, pp: 2");
  const auto bytes = [&](const char* micro_batches, TransferKind kind) {
    return moved(run(job, {{"strategy.no_sync", "true"}, {"workload.grad_accum", micro_batches}}),
                 kind);
  };
  for (const TransferKind kind : {TransferKind::all_gather, TransferKind::reduce_scatter}) {
    CHECK(bytes("6", kind) == bytes("1", kind));
  }
  CHECK(warns_of(with(job, {{"workload.grad_accum", "6"}}), "no_sync"));
}

TEST_CASE("a rank loads the model once for all its virtual stages") {
  const analysis::Summary found =
      summary(small_mixtral(8, "framework: fsdp2, pp: 2, virtual_stages: 2, init: device"),
              {{"workload.grad_accum", "2"}});
  CHECK(ratio(found.phases[index(Phase::init)].value_or(analysis::Peaks{}).allocated,
              4 * found.parameters) == Approx(1).epsilon(0.03));
}

}  // namespace
}  // namespace shardsim::test
