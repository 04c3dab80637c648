#include "tests/input/imports.hpp"

namespace shardsim::test {
namespace {

Scenario with_recipe(const std::string& command, const std::string& recipe) {
  const ScratchFolder folder;
  return launch(command + " '" + folder.write("recipe.yaml", recipe) + "'");
}

}  // namespace

TEST_CASE("each tool has its own switch for LoRA") {
  const Scenario inferred = launch("torchrun t.py --lora_r 4");
  expect(inferred, "lora.rank: 4");
  CHECK_THAT(warnings(inferred), mentions("--lora_r is taken to switch LoRA on"));
  expect(launch("torchrun t.py --lora_r 4 --finetuning_type full"), "lora: null");
  expect(launch("torchrun t.py --lora_rank 4 --train_type full"), "lora: null");
  expect(launch("torchrun t.py --train_type lora"), "lora.rank: 8");
  expect(with_recipe("python t.py", "{adapter: null, lora_r: 4}"), "lora: null");
  const std::string all =
      "lora.targets: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]";
  expect(with_recipe("python t.py", "{adapter: qlora, lora_r: 4, lora_target_linear: true}"),
         "lora.rank: 4, " + all);
  expect(with_recipe("NPROC_PER_NODE=2 llamafactory-cli train",
                     "{finetuning_type: lora, lora_target: all}"),
         "world_size: 2, checkpointing: full, lora.rank: 8, " + all);
  CHECK_THAT(warnings(launch("torchrun t.py --finetuning_type freeze")),
             mentions("'freeze' is not modelled"));
}

TEST_CASE("LoRA's targets may be written as a list") {
  for (const std::string list : {R"( '["q_proj","k_proj"]')", "='[q_proj, k_proj]'"})
    expect(launch("torchrun t.py --use_peft --lora_target_modules" + list),
           "lora.targets: [q_proj, k_proj]");
}

TEST_CASE("axolotl's auto is bf16 where the GPU has it") {
  const Value command = Value::text("torchrun t.py --bf16 auto");
  expect(load({.launch = command}), "precision: bf16-mixed");
  expect(load({.launch = command}, {"cluster=dgx-1"}), "precision: fp16-mixed");
}

TEST_CASE("DeepSpeed-Chat builds its configuration from arguments") {
  const std::string command = "deepspeed main.py --zero_stage 3 --deepspeed";
  expect(launch(command),
         "zero_stage: 3, precision: fp16-mixed, stage3_max_live_parameters: 30000000");
  expect(launch(command + " --offload --dtype bf16"),
         "offload.optimizer: cpu, offload.params: cpu, precision: bf16-mixed");
}

TEST_CASE("an objective that is not the model's usual one is named") {
  CHECK_THAT(warnings(launch("torchrun scripts/run_dpo.py")), mentions("run_dpo.py suggests dpo"));
  CHECK_THAT(warnings(launch("torchrun t.py --stage kto")), mentions("--stage suggests kto"));
  CHECK(launch("torchrun dpo/support.py --stage sft").warnings.empty());
  const Value glue = Value::text("torchrun run_glue.py --task_name mrpc");
  CHECK_THAT(warnings(load({.launch = glue})), mentions("set workload.head to classification"));
  CHECK(load({.launch = glue}, {"workload.head=classification"}).warnings.empty());
}

}  // namespace shardsim::test
