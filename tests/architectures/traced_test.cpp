// A committed graph of a small Llama, against the native model. tests/torch traces the others.
#include "tests/architectures/runs.hpp"

namespace shardsim::test {
namespace {

Value graph_fixture(const std::string& name) {
  return input::read_yaml(source_path("tests/fixtures/graphs/" + name), {});
}

analysis::Summary on_four_gpus(const Value& model, const std::string& settings) {
  Value scenario = job(model, "{micro_batch: 7, seq_len: 600, precision: bf16}")
                       .with("cluster.gpus_per_node", Value::integer(4));
  const Value changes = input::parse_yaml("{" + settings + "}");
  for (const auto& [key, value] : changes.entries()) scenario = scenario.with(key, value);
  return summary_of(scenario);
}

}  // namespace

TEST_CASE("a traced Llama is the native one, in every kind of job") {
  const std::string strategy =
      GENERATE("ddp", "fsdp1", "fsdp2", "{framework: fsdp2, offload: {params: cpu}}",
               "{framework: deepspeed, zero_stage: 2}",
               "{framework: deepspeed, zero_stage: 3, offload: {optimizer: cpu, params: cpu}}");
  const std::string workload = GENERATE(
      "micro_batch: 1", "seq_len: 3000", "checkpointing: full", "mode: eval", "loss: fused_linear",
      "lora: {rank: 8}", "lora: {rank: 8, targets: [all-linear]}, workload.quantize: nf4");
  const std::string settings = fmt::format("strategy: {}, workload.{}", strategy, workload);
  INFO(settings);
  const analysis::Summary native = on_four_gpus(graph_fixture("llama-config.json"), settings),
                          traced = on_four_gpus(graph_fixture("llama.json"), settings);
  CHECK(traced.parameters == native.parameters);
  CHECK(traced.trainable_parameters == native.trainable_parameters);
  CHECK(traced.flops_per_step == Approx(native.flops_per_step).epsilon(0.001));
  CHECK(traced.activation_bytes == Approx(native.activation_bytes).epsilon(0.01));
  CHECK(traced.peak_tensor_bytes == Approx(native.peak_tensor_bytes).epsilon(0.01));
}

TEST_CASE("what cannot apply to a traced graph is refused by name") {
  const Value graph = graph_fixture("llama.json");
  for (const auto& [settings, named] :
       {std::pair{"strategy: {framework: fsdp2, tp: 2}", "strategy.tp"},
        {"strategy: megatron", "a framework with model code of its own"},
        {"workload.mode: generate", "workload.mode"},
        {"workload.kernels: fused", "workload.kernels"},
        {"workload.attention: eager", "--attention eager"},
        {"workload.precision: fp32", "--precision fp32"}})
    CHECK_THROWS_WITH(on_four_gpus(graph, settings), mentions(named));
}

TEST_CASE("a damaged or newer graph is refused") {
  const Value graph = graph_fixture("llama.json");
  CHECK_THROWS_WITH(on_four_gpus(graph.with("version", Value::integer(2)), ""),
                    mentions("upgrade shardsim"));
  for (const char* table : {"sizes", "kernels", "backwards", "programs", "modules", "parameters"}) {
    INFO(table);
    Value::List rows = graph.at(table).items();
    rows.resize(1);
    CHECK_THROWS_AS(on_four_gpus(graph.with(table, Value::list(std::move(rows))), ""), InputError);
  }
}

}  // namespace shardsim::test
