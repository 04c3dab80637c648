#include "tests/input/imports.hpp"

namespace shardsim::test {

TEST_CASE("an omitted DeepSpeed key is not auto") {
  expect(deepspeed("{}"), "framework: deepspeed, zero_stage: 0, precision: fp32, init: full");
  expect(deepspeed("zero_optimization: {stage: 3}"),
         "reduce_bucket_size: 500000000, overlap_comm: true, init: sharded,"
         "stage3_gather_16bit_weights_on_model_save: false");
  const Scenario automatic = deepspeed(R"({"bf16": {"enabled": "auto"}, "fp16": {"enabled": "auto"},
    "train_batch_size": "auto", "gradient_clipping": "auto", "scheduler": {"type": "WarmupLR"},
    "zero_optimization": {"stage": 3, "reduce_bucket_size": "auto", "stage3_prefetch_bucket_size": "auto"}})");
  expect(
      automatic,
      "precision: bf16-mixed, reduce_bucket_size: 16777216, stage3_prefetch_bucket_size: 15099494");
  CHECK(warnings(automatic).empty());
  CHECK(automatic.where("strategy.zero_stage").describe() == "ds.json:3: zero_optimization.stage");
  expect(deepspeed("fp16: {enabled: auto}"), "precision: fp16-mixed");
  expect(deepspeed("{fp16: {enabled: auto}, bf16: {enabled: auto}}", {"cluster=dgx-1"}),
         "precision: fp16-mixed");
  expect(deepspeed("zero_optimization: {stage: 3, zero_hpz_partition_size: 8, offload_param: none}",
                   {"cluster.world_size=2"}),
         "zero_hpz_partition_size: 2, offload.params: none");
}

TEST_CASE("DeepSpeed's old spellings and offloads") {
  expect(deepspeed("zero_optimization: {stage: 2, cpu_offload: true}"), "offload.optimizer: cpu");
  expect(deepspeed("{zero_optimization: true, bfloat16: {enabled: true}}"),
         "zero_stage: 1, precision: bf16-mixed");
  expect(deepspeed(R"(zero_optimization: {stage: 3, max_live_parameters: 0,
           stage3_gather_fp16_weights_on_model_save: true,
           offload_optimizer: {device: NVMe, buffer_count: 6, pin_memory: false},
           offload_param: {device: nvme, buffer_count: 7, pin_memory: false}})"),
         "stage3_max_live_parameters: 0, stage3_gather_16bit_weights_on_model_save: true, "
         "buffer_count: 6,"
         "param_buffer_count: 7, pin_memory: false, offload.params: nvme");
  const Scenario early = deepspeed(
      "zero_optimization: {stage: 2, offload_param: {device: cpu}, offload_optimizer: {device: "
      "nvme}}");
  expect(early, "offload.params: none, offload.optimizer: cpu");
  CHECK_THAT(warnings(early),
             mentions("offload_param.device has no effect") && mentions("stage 3 for NVMe"));
  expect(
      deepspeed(
          "{zero_force_ds_cpu_optimizer: false, zero_optimization: {stage: 2, cpu_offload: true}}"),
      "optimizer_impl: loop");
  expect(deepspeed("optimizer: {type: SGD, params: {momentum: 0.9}}"), "optimizer: sgd-momentum");
  expect(deepspeed("{tensor_parallel: {autotp_size: 2}, sequence_parallel_size: 4}"),
         "tp: 2, cp: 4, cp_comm_type: a2a");
}

TEST_CASE("what DeepSpeed can do and we cannot is named") {
  const Scenario s =
      deepspeed(R"({"optimizer": {"type": "Lamb"}, "hybrid_engine": {"enabled": true},
    "amp": {"enabled": false}, "zero_optimization": {"stage": 3, "stage3_max_live_parameters": "auto"}})");
  expect(s, "stage3_max_live_parameters: 1000000000");
  CHECK(s.warnings.size() == 3);
  CHECK_THAT(warnings(s),
             mentions("'Lamb'") && mentions("ds.json:1: hybrid_engine") && mentions("has no rule"));
  CHECK(deepspeed("{amp: {enabled: auto, opt_level: auto}}").warnings.empty());
  CHECK_THAT(warnings(deepspeed("steps_per_prints: 10")), mentions("steps_per_prints"));
  CHECK_THROWS_WITH(deepspeed("zero_optimisation: {stage: 3}"),
                    mentions("did you mean 'zero_optimization'"));
  CHECK_THROWS_WITH(deepspeed("zero_optimization: {stage: 4}"),
                    mentions("ds.json:1: zero_optimization.stage: found 4"));
  CHECK_THROWS_WITH(deepspeed("{fp16: {enabled: true}, bf16: {enabled: true}}"),
                    mentions("make them agree"));
}

TEST_CASE("train_batch_size is divided among the data-parallel ranks") {
  expect(deepspeed("train_batch_size: 64"), "micro_batch: 8, grad_accum: 1");
  expect(deepspeed("{train_batch_size: 64, gradient_accumulation_steps: 2}"),
         "micro_batch: 4, grad_accum: 2");
  expect(deepspeed("train_batch_size: 64", {"strategy.tp=2"}), "micro_batch: 16");
  expect(deepspeed("train_batch_size: 64", {"workload.micro_batch=2"}),
         "micro_batch: 2, global_batch: 64");
  const Scenario uneven = deepspeed("{train_batch_size: 30, train_micro_batch_size_per_gpu: 3}");
  expect(uneven, "micro_batch: 3, global_batch: 48");
  CHECK_THAT(warnings(uneven), mentions("rounded up to 48"));
  expect(deepspeed("train_batch_size: 1"), "micro_batch: 1");
}

TEST_CASE("accelerate's FSDP defaults are not PyTorch's") {
  expect(
      fsdp(""),
      "framework: fsdp1, sharding: full, wrap: none, backward_prefetch: none,"
      "use_orig_params: true, sync_module_states: true, init: rank0, precision: fp32, save: null");
  expect(fsdp("sharding_strategy: 3, offload_params: true"),
         "sharding: none, offload.optimizer: cpu, offload.params: cpu");
  expect(fsdp("fsdp_sharding_strategy: '4', fsdp_backward_prefetch_policy: BACKWARD_POST"),
         "sharding: hybrid, backward_prefetch: BACKWARD_POST");
  expect(fsdp("fsdp_auto_wrap_policy: SIZE_BASED_WRAP"), "wrap.min_params: 100000000");
  expect(
      fsdp(
          "fsdp_version: 2, fsdp_reshard_after_forward: false, fsdp_activation_checkpointing: true,"
          "fsdp_cpu_ram_efficient_loading: false, fsdp_auto_wrap_policy: transformer_based_wrap"),
      "framework: fsdp2, sharding: grad_op, checkpointing: full, init: full, wrap: layer");
  expect(fsdp("backward_prefetch_policy: 2, auto_wrap_policy: no"),
         "backward_prefetch: BACKWARD_POST, wrap: none");
  const Scenario converted = fsdp("fsdp_version: 2, fsdp_reshard_after_forward: SHARD_GRAD_OP");
  expect(converted, "sharding: grad_op");
  CHECK_THAT(warnings(converted), mentions("taken as false"));
  const Scenario overridden = fsdp("fsdp_reshard_after_forward: SHARD_GRAD_OP");
  expect(overridden, "sharding: full");
  CHECK_THAT(warnings(overridden), mentions("runs as FULL_SHARD"));
  expect(accelerate("{distributed_type: FSDP, fsdp_config: {fsdp_version: 2}}",
                    {"workload.save=true"}),
         "save.state_dict: sharded");
}

TEST_CASE("accelerate gives the world size unless a setting does") {
  const std::string two =
      "{distributed_type: MULTI_GPU, num_machines: 2, num_processes: 8, fp16: true}";
  expect(accelerate(two), "framework: ddp, world_size: 8, gpus_per_node: 4, precision: fp16-mixed");
  expect(accelerate(two, {"cluster.nodes=3"}), "world_size: null, nodes: 3");
  expect(accelerate("{distributed_type: NO, mixed_precision: false}"),
         "framework: single, world_size: 1, precision: fp32");
  const Scenario grown = accelerate("distributed_type: NO", {"cluster.world_size=4"});
  expect(grown, "framework: null, world_size: 4");
  CHECK_THAT(warnings(grown), mentions("using DDP on 4"));
  expect(accelerate("{distributed_type: MULTI_GPU, num_processes: -1, gpu_ids: '0,3'}"),
         "world_size: 2");
  CHECK_THROWS_WITH(accelerate("distributed_type: XLA"), mentions("only GPUs"));
  CHECK_THAT(warnings(accelerate("{distributed_type: MULTI_GPU, num_processes: 16}")),
             mentions("using 2 nodes"));
  CHECK_THROWS_WITH(accelerate("{distributed_type: MULTI_GPU, num_machines: 2, num_processes: 3}"),
                    mentions("do not divide"));
  CHECK_THROWS_WITH(accelerate("{distributed_type: MULTI_GPU, num_proceses: 3}"),
                    mentions("'num_processes'"));
}

TEST_CASE("accelerate's parallel sizes become the layout") {
  expect(
      accelerate(R"({distributed_type: FSDP, fsdp_config: {fsdp_version: 2}, parallelism_config: {
           parallelism_config_dp_replicate_size: 2, parallelism_config_dp_shard_size: 2, parallelism_config_tp_size: 2}})"),
      "tp: 2, sharding: hybrid, shard_size: 2");
  expect(accelerate("{distributed_type: FSDP, fsdp_config: {fsdp_version: 2}, parallelism_config: "
                    "{cp_size: 2}}"),
         "cp: 2, cp_comm_type: all_gather");
  expect(accelerate("{distributed_type: TP, num_processes: 4, tp_config: {tp_size: 4}}"),
         "framework: fsdp2, sharding: none, tp: 4");
  CHECK_THAT(
      warnings(accelerate(
          "{distributed_type: MULTI_GPU, num_processes: 8, parallelism_config: {tp_size: 2}}")),
      mentions("makes 2 ranks"));
  expect(
      accelerate(R"({distributed_type: MEGATRON_LM, megatron_lm_config: {megatron_lm_tp_degree: 2,
           megatron_lm_pp_degree: 4, megatron_lm_use_distributed_optimizer: true, megatron_lm_recompute_activations: true}})"),
      "framework: megatron, tp: 2, pp: 4, zero_stage: 1, checkpointing: selective");
}

TEST_CASE("accelerate's DeepSpeed plugin, with and without a file") {
  expect(accelerate("distributed_type: DEEPSPEED"),
         "zero_stage: 2, reduce_bucket_size: 500000000, init: full");
  expect(
      accelerate(
          "{distributed_type: DEEPSPEED, deepspeed_config: {zero_stage: 3, zero3_init_flag: false,"
          "offload_param_device: cpu, gradient_accumulation_steps: 16}}"),
      "zero_stage: 3, init: full, offload.params: cpu, grad_accum: 16");
  const ScratchFolder folder;
  const Value file = Value::text(folder.write(
      "a/acc.yaml",
      "{distributed_type: DEEPSPEED, deepspeed_config: {deepspeed_config_file: ds.json}}"));
  CHECK_THROWS_WITH(load({.accelerate = file}), mentions("\"ds.json\" is missing"));
  expect(load({.accelerate = file, .deepspeed = parse_yaml("zero_optimization: {stage: 1}")}),
         "zero_stage: 1, init: full");
  folder.write("a/ds.json", R"({"zero_optimization": {"stage": 3}, "bf16": {"enabled": "auto"}})");
  expect(load({.accelerate = file}), "zero_stage: 3, init: sharded, precision: bf16-mixed");
  CHECK_THROWS_WITH(
      load({.accelerate = parse_yaml("distributed_type: FSDP"), .deepspeed = parse_yaml("{}")}),
      mentions("make them agree"));
}

TEST_CASE("a scenario refines its own imports and gives way to flags") {
  const Value job = parse_yaml("{strategy: {zero_stage: 1}, workload: {precision: fp16}}");
  const Value config = parse_yaml("zero_optimization: {stage: 2}");
  expect(load({.document = job.with("deepspeed", config)}), "zero_stage: 1, precision: fp16");
  expect(load({.document = job, .deepspeed = config}), "zero_stage: 2, precision: fp16");
  expect(load({.document = job, .deepspeed = config}, {"strategy.zero_stage=3"}), "zero_stage: 3");
}

TEST_CASE("a cluster may be a file of its keys, or a topology in place") {
  const ScratchFolder folder;
  const Value file =
      Value::text(folder.write("ours.yaml", "{machine: dgx-h100, nodes: 4, cpu_cores: 8}"));
  expect(load({.document = Value().with("cluster", file)}, {"cluster.world_size=2"}),
         "machine: dgx-h100, nodes: null, world_size: 2, cpu_cores: 8");
  const Value more = Value::text(folder.write("more.yaml", "{machine: ours.yaml, nodes: 8}"));
  expect(load({.document = Value().with("cluster", more)}),
         "machine: dgx-h100, nodes: 8, cpu_cores: 8");
  const Value circular = Value::text(folder.write("self.yaml", "machine: self.yaml"));
  CHECK_THROWS_WITH(load({.document = Value().with("cluster", circular)}), mentions("cycle"));
  expect(load({.document = parse_yaml("cluster: {node: {gpu: L4-24GB}}")}),
         "machine.node.gpu: L4-24GB");
  expect(accelerate("{distributed_type: MULTI_GPU, num_processes: 2}", {"cluster=dgx-h100"}),
         "machine: dgx-h100, world_size: 2");
}

TEST_CASE("a launch command takes Trainer's defaults") {
  const Scenario plain =
      launch("torchrun --nproc-per-node 4 train.py --output_dir out --learning_rate 1e-5");
  expect(plain,
         "world_size: 4, micro_batch: 8, precision: fp32, optimizer_impl: fused, no_sync: true,"
         "find_unused_parameters: true, save.optimizer: true, eval: null, init: full");
  CHECK(warnings(plain).empty());
  expect(launch("torchrun train.py"), "world_size: 1");
  expect(launch("deepspeed --include a:0,1@b:2,3 t.py"), "world_size: 4, gpus_per_node: 2");
  expect(launch("CUDA_VISIBLE_DEVICES=0,1,2 accelerate launch t.py"),
         "world_size: 3, framework: ddp");
}

TEST_CASE("a pasted script is read as a shell would") {
  const Scenario s = launch(R"sh(#!/bin/bash
GPUS=4  # on each
export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True
cd "my dir" && NCCL_P2P_DISABLE=1 nohup python3 -m torch.distributed.run --standalone \
  --nnodes=${NODES:-2} --nproc_per_node $GPUS train.py --bf16 --gradient_checkpointing True \
  --per_device_train_batch_size=2 --gradient-accumulation-steps 4 --max_length "2048" \
  --fsdp "full_shard auto_wrap offload" --optim paged_adamw_8bit --save_strategy no \
  --run_name "$(date; echo x)" --eval_strategy steps --eval_accumulation_steps 3 \
  --use_peft --lora_target_modules q_proj o_proj --mystery 1 > log 2>&1 | tee x)sh");
  expect(s,
         "world_size: 8, gpus_per_node: 4, p2p: false, expandable_segments: true, precision: "
         "bf16-mixed,"
         "checkpointing: full, micro_batch: 2, grad_accum: 4, seq_len: 2048, framework: fsdp2, "
         "wrap: layer,"
         "offload.params: cpu, optimizer: paged-adamw-8bit, save: null, eval.micro_batch: 8,"
         "eval.accumulation_steps: 3, lora.rank: 16, lora.targets: [q_proj, o_proj]");
  CHECK_THAT(warnings(s), mentions("arguments --mystery are not read"));
  CHECK_THROWS_WITH(launch("torchrun t.py --max_length $N"), mentions("found '$N'"));
  CHECK_THROWS_WITH(launch("torchrun t.py --a 'b"), mentions("never closed"));
  CHECK_THROWS_WITH(launch("ls -l"), mentions("expected a command"));
}

TEST_CASE("variables fall into words, with arrays and arithmetic") {
  const Scenario s = launch(R"sh(#SBATCH --nodes=2
GPUS=4
STAMP=$(date +%F -u)
ARGS="--bf16 --per_device_train_batch_size $((64 / ($GPUS * SLURM_NNODES) - 5))"
ARGS+=" --run_name $STAMP"
MORE=(
  --fsdp "shard_grad_op auto_wrap"  # a comment (with brackets)
  --max_length ${LENGTH:-$((GPUS * 32))}
)
python prepare.py --per_device_train_batch_size 1
torchrun --nnodes $SLURM_NNODES --nproc_per_node $GPUS t.py $ARGS "${MORE[@]}" "$@")sh");
  expect(s,
         "world_size: 8, gpus_per_node: 4, micro_batch: 3, precision: bf16-mixed, sharding: "
         "grad_op, seq_len: 128");
  CHECK(warnings(s).empty());
  expect(launch(R"sh(L="accelerate launch --num_processes 2 --machine_rank \$SLURM_PROCID"
srun --jobid $SLURM_JOB_ID bash -c "$L t.py --fsdp 'full_shard offload'")sh"),
         "world_size: 2, offload.params: cpu");
  expect(launch("torchrun t.py --fsdp \"\" --bf16 ^\n --max_length 8"),
         "framework: null, seq_len: 8");
  CHECK_THROWS_WITH(
      launch("A=0123456789; " + joined(std::vector<std::string_view>(40, "A=$A$A"), ";")),
      mentions("over the limit"));
}

TEST_CASE("what a command leaves open is left to the cluster, with a warning") {
  const Scenario each =
      launch("torchrun --nproc_per_node $(nvidia-smi -L | wc -l) --nnodes 2 t.py");
  expect(each, "nodes: 2, world_size: null");
  CHECK_THAT(warnings(each), mentions("--nproc_per_node is '$(...)'"));
  const Scenario nodes =
      launch("torchrun --nproc_per_node 4 --nnodes $N t.py --max_length 8 $EXTRA");
  expect(nodes, "gpus_per_node: 4, world_size: null, seq_len: 8");
  CHECK_THAT(warnings(nodes), mentions("--nnodes is '$N'") && mentions("$EXTRA is not assigned"));
  const Scenario scheduled = launch("srun python t.py");
  expect(scheduled, "world_size: null");
  CHECK_THAT(warnings(scheduled), mentions("srun is not read"));
  CHECK_THAT(warnings(launch("torchrun a.py; torchrun b.py")), mentions("only the first"));
  CHECK_THAT(warnings(launch("CUDA_VISIBLE_DEVICES=0,1 python -W ignore -m a.b")),
             mentions("DataParallel"));
}

TEST_CASE("options may be abbreviated, as argparse allows, but not misspelt") {
  expect(launch("torchrun --nnode 2 --nproc 2 t.py --gradient_accumulation 4"),
         "world_size: 4, grad_accum: 4");
  CHECK_THROWS_WITH(launch("torchrun t.py --per_device_train_batchsize 1"),
                    mentions("did you mean 'per_device_train_batch_size'"));
  CHECK_THROWS_WITH(launch("deepspeed t.py --deepspeed"), mentions("names no file"));
}

TEST_CASE("Trainer's defaults give way to settings that they do not suit") {
  expect(load({.launch = Value::text("torchrun t.py")},
              {"strategy.framework=deepspeed", "workload.optimizer=adafactor"}),
         "no_sync: null, optimizer_impl: null");
}

TEST_CASE("a script's ways of saying nothing, or one thing twice") {
  expect(
      launch(
          "torchrun t.py --max_length None --block_size -1 --attn_implementation org/flash-attn2"),
      "seq_len: null, attention: flash");
  const Scenario twice = launch("torchrun t.py --max_length 64 --max_seq_length 128");
  expect(twice, "seq_len: 128");
  CHECK_THAT(warnings(twice), mentions("--max_length differs from --max_seq_length"));
}

TEST_CASE("Trainer's FSDP keeps the settings that are not FSDP's") {
  expect(
      launch("torchrun t.py --activation_offloading --fsdp hybrid_shard --fsdp_min_num_params 1e6"),
      "framework: fsdp1, sharding: hybrid, wrap.min_params: 1000000, offload.activations: cpu");
  CHECK_THROWS_WITH(launch("accelerate launch --use_deepspeed t.py --fsdp full_shard"),
                    mentions("make them agree"));
}

TEST_CASE("launch options override the file, and auto follows Trainer") {
  const ScratchFolder folder;
  const std::string config = folder.write(
      "acc.yaml",
      "{distributed_type: FSDP, num_processes: 8, fsdp_config: {offload_params: true}}");
  expect(launch("accelerate launch --config_file '" + config +
                "' --num_processes 2 --mixed_precision=fp16 "
                "--fsdp_offload_params false t.py"),
         "framework: fsdp1, world_size: 2, precision: fp16-mixed, offload.params: none");
  const std::string json =
      folder.write("ds.json", R"({"bf16": {"enabled": "auto"}, "fp16": {"enabled": "auto"},
      "train_micro_batch_size_per_gpu": "auto", "gradient_accumulation_steps": 2, "zero_optimization": {"stage": 2}})");
  const std::string command = "deepspeed --num_gpus=2 t.py --deepspeed '" + json + "'";
  expect(launch(command), "framework: deepspeed, precision: fp32, micro_batch: 8, grad_accum: 2");
  expect(launch(command + " --fp16 --per_device_train_batch_size 3"),
         "precision: fp16-mixed, micro_batch: 3");
  CHECK_THROWS_WITH(launch(command + " --gradient_accumulation_steps 4"),
                    mentions("make them agree"));
  const std::string recipe =
      folder.write("sft.yaml", "{bf16: true, dtype: bfloat16, max_length: 512}");
  expect(launch("python sft.py --config '" + recipe + "' --max_length 64"),
         "precision: bf16, seq_len: 64");
}

TEST_CASE("Megatron-LM's arguments are not taken for Trainer's") {
  expect(launch("torchrun --nproc_per_node 8 pretrain_gpt.py --tensor-model-parallel-size 2 "
                "--sequence-parallel "
                "--micro-batch-size 1 --global-batch-size 64 --bf16 --use-distributed-optimizer"),
         "framework: megatron, tp: 2, sequence_parallel: true, micro_batch: 1, global_batch: 64, "
         "zero_stage: 1,"
         "precision: bf16-mixed, save: null");
  const Scenario staged = launch(
      "torchrun --nproc_per_node 8 t.py --pipeline-model-parallel-size 2 --num-layers 32 "
      "--num-layers-per-virtual-pipeline-stage 8 --micro-batch-size 1 --global-batch-size 30 "
      "--recompute-granularity full --recompute-method block --recompute-num-layers 2");
  expect(staged, "virtual_stages: 2, checkpointing.fraction: 0.25, global_batch: 32");
  CHECK_THAT(warnings(staged), mentions("rounded up to 32"));
}

TEST_CASE("init and offloads follow the stage that the job ends up in") {
  const std::string offload = ", offload_param: {device: cpu}}";
  expect(deepspeed("zero_optimization: {stage: 2" + offload, {"strategy.zero_stage=3"}),
         "init: sharded, offload.params: cpu");
  const Scenario lowered =
      deepspeed("zero_optimization: {stage: 3" + offload, {"strategy.zero_stage=2"});
  expect(lowered, "init: full, offload.params: none");
  CHECK_THAT(warnings(lowered), mentions("offload_param.device has no effect in ZeRO stage 2"));
  expect(deepspeed("{}", {"strategy.init=sharded"}), "init: sharded");
  expect(accelerate("distributed_type: DEEPSPEED", {"strategy.zero_stage=3"}), "init: sharded");
}

TEST_CASE("init and offloads follow a stage that is set after loading, as in a sweep") {
  const input::StandardLibrary library;
  const Value loaded = importers::load_scenario(
      {.deepspeed = parse_yaml("zero_optimization: {stage: 2, offload_param: {device: cpu}}"),
       .model = Value::text("gpt2"),
       .cluster = Value::text("dgx-a100")},
      library);
  expect(importers::read_scenario(loaded, library), "init: full, offload.params: none");
  expect(importers::read_scenario(loaded.with("strategy.zero_stage", Value::integer(3)), library),
         "init: sharded, offload.params: cpu");
  expect(importers::read_scenario(loaded.with("strategy.framework", Value::text("fsdp2")), library),
         "init: full, offload.params: none");
}

TEST_CASE("Megatron under DeepSpeed never builds the whole model") {
  expect(load({.deepspeed = parse_yaml("zero_optimization: {stage: 1}"),
               .launch = Value::text("deepspeed pretrain.py --tensor-model-parallel-size 2")}),
         "framework: deepspeed, tp: 2, init: sharded");
}

TEST_CASE("accelerate's list of GPUs may end in a comma") {
  expect(accelerate("{distributed_type: MULTI_GPU, gpu_ids: '0,1,'}"), "world_size: 2");
}

TEST_CASE("loading on one rank needs its weights broadcast") {
  const Scenario scenario =
      fsdp("fsdp_cpu_ram_efficient_loading: true, fsdp_sync_module_states: false");
  expect(scenario, "sync_module_states: true");
  CHECK_THAT(warnings(scenario), mentions("must be true with cpu_ram_efficient_loading"));
}

TEST_CASE("a flag does not promote the scenario's own imports") {
  const Value job =
      parse_yaml(R"({cluster: {machine: dgx-a100, nodes: 4}, workload: {precision: fp32},
    strategy: {zero_stage: 1}, accelerate: {distributed_type: MULTI_GPU, num_processes: 8, mixed_precision: bf16}})",
                 "job.yaml");
  expect(
      load({.document = job, .deepspeed = parse_yaml("zero_optimization: {stage: 2}", "ds.json")}),
      "nodes: 4, precision: fp32, framework: deepspeed, zero_stage: 2");
  const ScratchFolder folder;
  const std::string file = folder.write("ds.json", R"({"zero_optimization": {"stage": 3}})");
  expect(load({.document = job, .launch = Value::text("python t.py --deepspeed '" + file + "'")}),
         "nodes: 4, zero_stage: 3");
}

TEST_CASE("further nodes each run the launcher's count") {
  const Value command = Value::text("torchrun --nproc_per_node 4 t.py");
  expect(load({.launch = command}, {"cluster.nodes=2"}), "nodes: 2, gpus_per_node: 4");
  expect(load({.launch = command}, {"cluster.nodes=2", "cluster.gpus_per_node=8"}),
         "gpus_per_node: 8");
}

TEST_CASE("a launcher's GPUs, however they are given") {
  expect(launch("deepspeed --num_gpus=-1 --num_nodes -1 t.py"), "world_size: null");
  expect(launch("!accelerate launch --num_processes 2 t.py"), "world_size: 2");
  const Scenario uneven = launch("deepspeed --include a:0,1,2,3@b:0,1 t.py");
  expect(uneven, "world_size: 6, gpus_per_node: 3");
  CHECK_THAT(warnings(uneven), mentions("--include gives its hosts different numbers"));
}

TEST_CASE("keys that look harmless and are not") {
  CHECK_THAT(warnings(deepspeed("zero_optimization: {stage: 3, offload_param: {device: auto}}")),
             mentions("offload_param.device is \"auto\""));
  const std::string wrapped =
      "auto_wrap_policy: TRANSFORMER_BASED_WRAP, transformer_layer_cls_to_wrap: ";
  CHECK_THAT(warnings(fsdp(wrapped + "'LlamaAttention,LlamaMLP'")),
             mentions("names 'LlamaAttention, LlamaMLP'"));
  CHECK(fsdp(wrapped + "[LlamaDecoderLayer, T5Block]").warnings.empty());
  CHECK_THAT(warnings(launch("torchrun t.py --num-layers 2 --micro-batch-size 1 --data-path x "
                             "--data-parallel-sharding-strategy optim")),
             mentions("arguments --data-parallel-sharding-strategy are not read") &&
                 mentions("not from the script's --num-layers"));
}

}  // namespace shardsim::test
