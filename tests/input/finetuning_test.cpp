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
  expect(launch("torchrun t.py --finetuning_type freeze"), "lora: null, trainable.last_layers: 2");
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
  expect(launch("torchrun scripts/run_dpo.py"), "objective: dpo");
  CHECK_THAT(warnings(launch("torchrun t.py --stage kto")), mentions("DPO stands in"));
  CHECK(launch("torchrun dpo/support.py --stage sft").warnings.empty());
  const Value glue = Value::text("torchrun run_glue.py --task_name mrpc");
  CHECK_THAT(warnings(load({.launch = glue})), mentions("set workload.head to classification"));
  CHECK(load({.launch = glue}, {"workload.head=classification"}).warnings.empty());
}

TEST_CASE("ms-swift has its own defaults and names for DeepSpeed's stages") {
  expect(launch("NPROC_PER_NODE=4 swift sft --model m"),
         "world_size: 4, micro_batch: 1, global_batch: 16, checkpointing: full, lora.rank: 8, "
         "precision: bf16");
  // ceil(16 / 2 / 3) = 3 micro-batches of 2 on each of 3 ranks.
  expect(launch("NPROC_PER_NODE=3 swift sft --per_device_train_batch_size 2"), "global_batch: 18");
  expect(launch("swift sft --gradient_accumulation_steps 2 --gradient_checkpointing false"),
         "world_size: 1, micro_batch: 1, grad_accum: 2, checkpointing: none");
  expect(launch("NPROC_PER_NODE=8 swift sft --tuner_type full --deepspeed zero3_offload"),
         "lora: null, zero_stage: 3, offload.params: cpu, overlap_comm: false, "
         "reduce_bucket_size: 16777216, precision: bf16-mixed");
  expect(launch("NPROC_PER_NODE=8 swift sft --fsdp fsdp2 --attn_impl flash_attn --quant_bits 4"),
         "framework: fsdp2, init: rank0, attention: flash, quantize: nf4");
  expect(launch("NPROC_PER_NODE=8 swift sft --deepspeed zero2"),
         "zero_stage: 2, offload.optimizer: none, reduce_bucket_size: 200000000");
}

TEST_CASE("an axolotl recipe is read with axolotl's defaults") {
  expect(with_recipe("axolotl train", "{base_model: m, tf32: auto, optimizer: adamw_bnb_8bit}"),
         "micro_batch: 1, seq_len: 512, precision: bf16, optimizer: adamw-8bit");
  expect(with_recipe("axolotl train", "{fsdp_version: 1, fsdp_config: {offload_params: true}}"),
         "framework: fsdp1, offload.params: cpu, precision: bf16-mixed, load_dtype: bf16");
  expect(with_recipe("axolotl train",
                     "{torch_compile: auto, fsdp_config: {fsdp_sharding_strategy: SHARD_GRAD_OP}}"),
         "framework: fsdp1, sharding: grad_op, kernels: compiled");
  expect(with_recipe("axolotl train", "{gradient_checkpointing: offload, bf16: false}"),
         "checkpointing: full, offload.activations: cpu, precision: fp32");
  expect(load({.launch = Value::text("axolotl train")}, {"cluster=dgx-1"}),
         "precision: fp16, load_dtype: fp16");
}

TEST_CASE("LLaMA-Factory keeps only frozen weights in 16 bits, and takes overrides") {
  const ScratchFolder folder;
  const std::string command =
      "llamafactory-cli train '" +
      folder.write("recipe.yaml", "{finetuning_type: lora, bf16: true, cutoff_len: 1024}") + "'";
  expect(launch(command), "precision: bf16, load_dtype: bf16, seq_len: 1024");
  const Scenario full = launch(command + " finetuning_type=full cutoff_len=4096");
  expect(full, "precision: bf16-mixed, lora: null, seq_len: 4096");
  CHECK(full.warnings.empty());
  expect(launch(command + " finetuning_type=full pure_bf16=true"), "precision: bf16");
}

TEST_CASE("a script that only looks like another tool's keeps Trainer's spellings") {
  const std::string sign = GENERATE("--train_type lora", "--adapter lora");
  const input::StandardLibrary library;
  const Value loaded = importers::load_scenario(
      {.launch = Value::text("python t.py --model_name_or_path llama-2-7b --optim sgd " + sign),
       .cluster = Value::text("dgx-a100")},
      library);
  CHECK(loaded.at("model").as_text() == "llama-2-7b");
  expect(importers::read_scenario(loaded, library), "optimizer: sgd");
}

}  // namespace shardsim::test
