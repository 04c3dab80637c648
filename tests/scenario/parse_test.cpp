#include "sim/input/scenario/parse.hpp"

#include "sim/input/library.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/yaml.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

using namespace shardsim;
using input::parse_yaml;

namespace {

Value document(const std::string& yaml) {
  return parse_yaml("model: llama-2-7b\n" + yaml, "job.yaml");
}
Scenario parse(const Value& given) { return parse_scenario(given, input::standard_library()); }
Scenario parse(const std::string& yaml) { return parse(document(yaml)); }
Value set(const Value& given, const char* key, const char* yaml) {
  return with_setting(given, key, parse_yaml(yaml));
}

}  // namespace

TEST_CASE("keys reach their variables") {
  const Scenario s = parse(R"(
cluster: {gpu: l4-24gb, nodes: "4", host_memory: 512 GiB, network: {kind: RoCE, gbps_per_node: 1e2},
          nvme: {read: 25.6 GB/s}, stragglers: [{rank: 3, slowdown: 1.2}]}
Workload:
  seq_len: {min: 128, max: 512, seed: 7}
  checkpointing: {fraction: 0.5}
  precision: FP16_mixed
  lora: {targets: "c_attn, lm_head"}
  save: {state_dict: sharded}
strategy: {framework: fsdp2, wrap: {min_params: 1e6}, options: {reshard_after_forward: 4}}
strategy.offload.params: cpu
allocator: "expandable_segments:True, max_split_size_mb:128"
)");
  CHECK(preset_name(s.cluster.gpu) == "L4-24GB");
  CHECK(s.cluster.nodes == 4);
  CHECK(s.cluster.host_memory == 512 * GiB);
  CHECK(s.cluster.network_kind == NetworkKind::roce);
  CHECK(s.cluster.nvme_read == 25'600'000'000);
  CHECK(s.cluster.stragglers.at(0).slowdown == 1.2);
  CHECK(s.workload.seq_len.min == 128);
  CHECK(s.workload.seq_len.seed == 7);
  CHECK(s.workload.checkpointing.kind == Checkpointing::Kind::fraction);
  CHECK(s.workload.precision == Precision::fp16_mixed);
  CHECK(s.workload.lora->targets == std::vector<std::string>{"c_attn", "lm_head"});
  CHECK(s.workload.save->sharded);
  CHECK_FALSE(s.workload.eval);
  CHECK(s.strategy.wrap.min_params == 1'000'000);
  CHECK(s.strategy.options.reshard_to == 4);
  CHECK(s.strategy.offload.params == Tier::cpu);
  CHECK(s.allocator.expandable_segments);
  CHECK(s.allocator.max_split_size_mb == 128);
  CHECK(s.where("workload.precision").line == 8);
  CHECK(s.warnings.empty());

  const Value shown = scenario_document(s);
  CHECK(shown.at("model").as_text() == "llama-2-7b");
  CHECK(shown.at("cluster").at("host_memory").as_text() == "512 GiB");
  CHECK(scenario_document(parse(shown)) == shown);
  CHECK(parse(shown).warnings.empty());
}

TEST_CASE("every key's default is a value that the key accepts") {
  for (const KeyDescription& key : key_descriptions()) {
    INFO(key.name);
    CHECK_NOTHROW(parse(with_setting(document(""), key.name, key.default_value)
                            .with("model", Value::text("gpt2"))));
  }
}

TEST_CASE("bad settings are refused with their place and a remedy") {
  const auto [yaml, message] = GENERATE(table<std::string, std::string>({
      {"workload: {seqlen: 8}",
       "job.yaml:2: workload.seqlen: unknown key 'workload.seqlen'; did you mean 'seq_len'?"},
      {"seq_len: 8", "did you mean 'workload.seq_len'?"},
      {"strategy: {pin_memory: true}", "did you mean 'strategy.options.pin_memory'?"},
      {"workload: {micro_batch: 0}",
       "workload.micro_batch: found 0; expected a whole number from 1"},
      {"workload: [1]", "expected a mapping"},
      {"workload: {seq_len: {min: 9, max: 8}}", "workload.seq_len.max: found 8"},
      {"workload: {checkpointing: {every: 2, fraction: 1}}", "one of 'every' and 'fraction'"},
      {"workload: {mode: generate}", "add workload.new_tokens"},
      {"workload: {micro_batch: 1e6, seq_len: 1e6}", "over the limit"},
      {"workload: {mode: eval}\nworkload.mode: train", "duplicate key 'workload.mode'"},
      {"cluster: {host_memory: 512}", "found 512 bytes"},
      {"strategy: {offload: {activations: nvme}}", "one of: none, cpu"},
      {"strategy: {load_dtype: int8}", "one of: fp32, bf16, fp16"},
      {"strategy: {options: {overlap_comm: maybe}}", "true or false"},
      {"strategy: deepspeed_stage_4", "did you mean 'deepspeed_stage_"},
      {"allocator: {roundup_power2_divisions: 3}", "power of two"},
      {"version: 2", "job.yaml:2: version: found 2"},
  }));
  CHECK_THROWS_WITH(parse(yaml), mentions(message));
}

TEST_CASE("a key that cannot apply is named in a warning and has no effect") {
  const Scenario s =
      parse("strategy: {framework: ddp, zero_stage: 3, options: {forward_prefetch: true}}");
  CHECK(s.strategy.zero_stage == 0);
  CHECK_FALSE(s.strategy.options.forward_prefetch);
  CHECK(s.warnings == std::vector<std::string>{
                          "strategy.zero_stage applies only under deepspeed and megatron; ignored",
                          "strategy.options.forward_prefetch applies only under fsdp1; ignored"});
  CHECK(parse(scenario_document(s)).warnings.empty());
}

TEST_CASE("an option without a model is quiet only where it is harmless") {
  const std::string stage2 = "strategy: {framework: deepspeed, zero_stage: 2, options: ";
  CHECK(parse(stage2 + "{nvme_path: /x, reduce_scatter: true}}").warnings.empty());
  CHECK_THAT(parse(stage2 + "{reduce_scatter: false}}").warnings.at(0), mentions("reduce_scatter"));
}

TEST_CASE("DeepSpeed's defaults follow the stage, and auto follows the model") {
  CHECK_FALSE(
      parse("strategy: {framework: deepspeed, zero_stage: 2}").strategy.options.overlap_comm);
  const Value given = document(
      "strategy: {framework: deepspeed, zero_stage: 3, options: {reduce_bucket_size: auto,\n"
      "  stage3_prefetch_bucket_size: auto, stage3_param_persistence_threshold: auto}}");
  const Options options = parse(given).strategy.options;
  CHECK(options.overlap_comm);
  CHECK(options.reduce_bucket_size == 4096 * 4096);
  CHECK(options.stage3_prefetch_bucket_size == 15'099'494);
  CHECK(options.stage3_param_persistence_threshold == 40'960);
  const Scenario no_hidden_size = parse(set(given, "model", "{layers: []}"));
  CHECK(no_hidden_size.strategy.options.reduce_bucket_size == 500'000'000);
  CHECK(no_hidden_size.warnings.size() == 3);
}

TEST_CASE("Lightning's names bring Lightning's defaults") {
  const Scenario offload = parse("strategy: deepspeed_stage_3_offload");
  CHECK(offload.strategy.zero_stage == 3);
  CHECK(offload.strategy.offload.params == Tier::cpu);
  CHECK(offload.strategy.options.reduce_bucket_size == 200'000'000);
  CHECK(offload.strategy.options.sub_group_size == 1'000'000'000'000);
  CHECK_FALSE(offload.strategy.options.pin_memory);
  const Scenario plain = parse("strategy: deepspeed");
  CHECK(plain.strategy.zero_stage == 2);
  CHECK(plain.warnings.empty());
  CHECK(parse("strategy: fsdp").strategy.wrap.kind == Wrap::Kind::none);
  CHECK(parse("strategy: ddp_spawn_find_unused_parameters_true")
            .strategy.options.find_unused_parameters);
}

TEST_CASE("a setting drops its rival and keeps what a shorthand said") {
  const Value base = document(
      "cluster: dgx-a100\nstrategy: fsdp_cpu_offload\nworkload: {grad_accum: 4, lora: true}");
  const Scenario sized = parse(set(set(base, "cluster.nodes", "2"), "cluster.world_size", "4"));
  CHECK(preset_name(sized.cluster.machine) == "dgx-a100");
  CHECK_FALSE(sized.cluster.nodes);
  CHECK(sized.cluster.world_size == 4);
  CHECK_FALSE(set(base, "workload.global_batch", "64").find_path("workload.grad_accum"));
  CHECK(parse(set(base, "strategy.wrap", "layer")).strategy.offload.params == Tier::cpu);
  CHECK(parse(set(base, "strategy.offload", "{}")).strategy.offload.params == Tier::none);
  CHECK_FALSE(parse(set(base, "workload.lora", "null")).workload.lora);
  CHECK_THROWS_WITH(set(base, "workload.mirco_batch", "2"), mentions("'micro_batch'"));

  const ModelSettings shorter = parse(set(base, "model.num_hidden_layers", "2")).model;
  CHECK(shorter.document.at("num_hidden_layers") == Value::integer(2));
  CHECK(shorter.document.at("hidden_size") == Value::integer(4096));
  CHECK(preset_name(shorter.document).empty());
}

TEST_CASE("a shown scenario needs none of the files that it came from") {
  Value shown;
  {
    const test::ScratchFolder folder;
    folder.write("tiny/config.json", R"({"model_type": "gpt2", "n_layer": 1})");
    shown = scenario_document(parse(input::read_yaml(folder.write("job.yaml", "model: tiny"))));
  }
  const Scenario again = parse_scenario(shown, input::StandardLibrary());
  CHECK(again.model.name == "tiny");
  CHECK(again.model.document.at("n_layer") == Value::integer(1));
}

TEST_CASE("models that build on each other in a cycle are refused") {
  const test::ScratchFolder folder;
  folder.write("a.yaml", "base: b.yaml");
  folder.write("b.yaml", "base: a.yaml");
  CHECK_THROWS_WITH(parse(input::read_yaml(folder.write("job.yaml", "model: a.yaml"))),
                    mentions("cycle"));
}
