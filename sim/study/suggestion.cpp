// The names are those of transformers' TrainingArguments and of accelerate's configuration, of
// DeepSpeed's JSON file, and of Megatron-LM's command line.
#include "sim/study/suggestion.hpp"

#include <algorithm>
#include <array>

#include "sim/base/text.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::study {
namespace {

using enum Framework;

/// How a setting is written outside the simulator. `{}` stands for its value.
struct Spelling {
  std::string_view key;
  std::string_view value;                         ///< Empty for any.
  std::string_view trainer, deepspeed, megatron;  ///< Where the last two are empty, as the first.
};

// The first row that matches is taken.
constexpr auto native_spellings = std::to_array<Spelling>({
    {"workload.micro_batch", "", "per_device_train_batch_size={}",
     "train_micro_batch_size_per_gpu: {}", "--micro-batch-size {}"},
    {"workload.grad_accum", "", "gradient_accumulation_steps={}",
     "gradient_accumulation_steps: {}"},
    {"workload.checkpointing", "none", "gradient_checkpointing=False", "",
     "no --recompute-granularity"},
    {"workload.checkpointing", "full", "gradient_checkpointing=True", "",
     "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1"},
    {"workload.checkpointing", "selective",
     "checkpoint(..., context_fn=create_selective_checkpoint_contexts)", "",
     "--recompute-granularity selective"},
    {"workload.checkpointing", "", "checkpoint_wrapper on every second layer", "",
     "--recompute-granularity full --recompute-method block, for half a stage's layers"},
    {"workload.attention", "", "attn_implementation=\"{}\"", "", "--use-flash-attn"},
    {"workload.kernels", "compiled", "torch_compile=True"},
    {"workload.kernels", "", "use_liger_kernel=True", "", "--transformer-impl transformer_engine"},
    {"workload.loss", "", "LigerFusedLinearCrossEntropyLoss"},
    {"workload.optimizer_impl", "fused",
     "fused=True in the optimizer (optim=\"adamw_torch_fused\")",
     "DeepSpeed's own optimizer in the JSON file (optimizer.type), without torch_adam",
     "--optimizer adam"},
    {"workload.optimizer_impl", "", "foreach=False in the optimizer"},
    {"workload.optimizer", "", "optim=\"adamw_bnb_8bit\""},
    {"workload.precision", "bf16-mixed", "bf16=True", "bf16.enabled: true", "--bf16"},
    {"workload.precision", "fp16-mixed", "fp16=True", "fp16.enabled: true", "--fp16"},
    {"workload.precision", "fp8-mixed", "mixed_precision: fp8", "", "--fp8-format hybrid"},
    {"workload.precision", "bf16", "from_pretrained(dtype=torch.bfloat16)", "bf16.enabled: true",
     "--bf16"},
    {"workload.precision", "fp16", "from_pretrained(dtype=torch.float16)", "fp16.enabled: true",
     "--fp16"},
    {"workload.quantize", "", "BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type=\"nf4\")"},
    {"workload.lora.rank", "", "LoraConfig(r={})"},
    {"workload.eval.micro_batch", "", "per_device_eval_batch_size={}"},
    {"workload.eval.accumulation_steps", "", "eval_accumulation_steps={}"},
    {"workload.eval.keep_logits", "", "Trainer(preprocess_logits_for_metrics=...)"},
    {"workload.save.to_cpu", "", "FullStateDictConfig(offload_to_cpu=True)",
     "stage3_gather_16bit_weights_on_model_save: true"},
    {"workload.save.rank0_only", "", "rank0_only=True", "save on rank 0 only"},
    {"workload.save.state_dict", "", "fsdp_state_dict_type: SHARDED_STATE_DICT",
     "stage3_gather_16bit_weights_on_model_save: false", "--ckpt-format torch_dist"},
    {"allocator.expandable_segments", "", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"},
    {"allocator.pinned_max_round_threshold_mb", "",
     "PYTORCH_CUDA_ALLOC_CONF=pinned_max_round_threshold_mb:{}"},
    {"strategy.framework", "single", "one process"},
    {"strategy.framework", "ddp", "distributed_type: MULTI_GPU"},
    {"strategy.framework", "fsdp1", "distributed_type: FSDP, fsdp_version: 1"},
    {"strategy.framework", "fsdp2", "distributed_type: FSDP, fsdp_version: 2"},
    {"strategy.framework", "deepspeed", "deepspeed=\"ds_config.json\""},
    {"strategy.framework", "megatron", "pretrain_gpt.py"},
    {"strategy.zero_stage", "0", "", "zero_optimization.stage: 0",
     "no --use-distributed-optimizer"},
    {"strategy.zero_stage", "", "", "zero_optimization.stage: {}", "--use-distributed-optimizer"},
    {"strategy.offload.optimizer", "", "", "offload_optimizer.device: {}"},
    {"strategy.offload.params", "cpu", "fsdp_offload_params: true", "offload_param.device: cpu"},
    {"strategy.offload.params", "", "fsdp_offload_params: false", "offload_param.device: {}"},
    {"strategy.offload.activations", "cpu", "torch.autograd.graph.save_on_cpu(pin_memory=True)"},
    {"strategy.offload.activations", "", "no torch.autograd.graph.save_on_cpu"},
    {"strategy.init", "", "build under torch.device(\"meta\"), with no model.to(device)",
     "zero3_init_flag: true (zero.Init), with no model.to(device)"},
    {"strategy.load_dtype", "bf16", "from_pretrained(dtype=torch.bfloat16)"},
    {"strategy.load_dtype", "", "from_pretrained(dtype=torch.float16)"},
    {"strategy.wrap", "", "fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP"},
    {"strategy.no_sync", "true",
     "no_sync() or set_requires_gradient_sync(False) while accumulating"},
    {"strategy.no_sync", "", "sync_each_batch=True", "no no_sync()"},
    {"strategy.tp", "", "parallelism_config_tp_size: {}", "tensor_parallel.autotp_size: {}",
     "--tensor-model-parallel-size {}"},
    {"strategy.pp", "", "{} stages of torch.distributed.pipelining",
     "PipelineModule(num_stages={})", "--pipeline-model-parallel-size {}"},
    {"strategy.cp", "", "parallelism_config_cp_size: {}", "sequence_parallel_size: {}",
     "--context-parallel-size {}"},
    {"strategy.ep", "", "expert_parallel_degree={} (torchtitan)", "MoE(ep_size={})",
     "--expert-model-parallel-size {}"},
    {"strategy.sequence_parallel", "", "SequenceParallel() on the norms", "",
     "--sequence-parallel"},
    {"strategy.pipeline_schedule", "", "the {} schedule"},
    {"strategy.virtual_stages", "1", ""},
    {"strategy.virtual_stages", "", "{} stages a rank", "",
     "--num-virtual-stages-per-pipeline-rank {}"},
    {"strategy.options.gradient_as_bucket_view", "",
     "DistributedDataParallel(gradient_as_bucket_view=True)"},
    {"strategy.options.backward_prefetch", "none", "fsdp_backward_prefetch: NO_PREFETCH"},
    {"strategy.options.backward_prefetch", "", "fsdp_backward_prefetch: BACKWARD_PRE"},
    {"strategy.options.pin_memory", "", "CPUOffloadPolicy's pin_memory: {}",
     "pin_memory: {} in offload_optimizer and offload_param"},
    {"strategy.options.tp_comm_overlap", "", "enable_async_tensor_parallel (torchtitan)", "",
     "--tp-comm-overlap"},
});

std::string native_sharding(const Strategy& strategy) {
  const bool reshards = strategy.sharding != Sharding::grad_op;
  const bool hybrid = strategy.sharding == Sharding::hybrid;
  if (strategy.framework == fsdp1) {
    return fmt::format("fsdp_sharding_strategy: {}", hybrid     ? "HYBRID_SHARD"
                                                     : reshards ? "FULL_SHARD"
                                                                : "SHARD_GRAD_OP");
  }
  return hybrid ? "parallelism_config_dp_replicate_size: the number of nodes"
                : fmt::format("fsdp_reshard_after_forward: {}", reshards);
}

/// The rest of `strategy.options` bear their frameworks' names already.
std::string native_option(std::string name, const std::string& value, Framework framework) {
  if (framework != megatron) return name + ": " + value;
  std::replace(name.begin(), name.end(), '_', '-');
  return "--" + name;
}

std::string native_of(const std::string& key, const Value& setting, const Scenario& scenario) {
  const Strategy& strategy = scenario.strategy;
  const std::string value =
      setting.kind() == Value::Kind::text ? setting.as_text() : setting.to_string();
  if (key == "strategy.sharding") return native_sharding(strategy);
  if (scenario.workload.mode != Mode::train) {
    if (key == "workload.micro_batch") return "per_device_eval_batch_size=" + value;
    if (key == "workload.grad_accum") return value + " such batches in turn";
  }
  // Megatron works it out from the global batch.
  if (strategy.framework == megatron && key == "workload.grad_accum") return {};
  const bool in_zero3 = strategy.framework == deepspeed && strategy.zero_stage == 3;
  if (key == "strategy.init" && !in_zero3 && strategy.framework != fsdp1 &&
      strategy.framework != fsdp2) {
    return "from_pretrained(device_map={\"\": local_rank})";
  }
  for (const Spelling& row : native_spellings) {
    if (row.key != key || (!row.value.empty() && row.value != value)) continue;
    const std::string_view own = strategy.framework == deepspeed  ? row.deepspeed
                                 : strategy.framework == megatron ? row.megatron
                                                                  : "";
    return fmt::format(fmt::runtime(own.empty() ? row.trainer : own), value);
  }
  return native_option(key.substr(key.rfind('.') + 1), value, *strategy.framework);
}

/// What to write for a change: what differs from the job, but in a new framework's configuration,
/// what differs from that framework's defaults.
Value::Map settings_to_write(const Change& change, const Scenario& job) {
  if (!change.distribution) return change.set;
  Value::Map settings = change.set;
  if (change.distribution->framework != job.strategy.framework) {
    const Value usual = Value::map(Distribution().settings());
    std::erase_if(settings, [](const auto& s) { return s.first.starts_with("strategy."); });
    Value::Map own = change.distribution->settings();
    std::erase_if(own, [&](const auto& s) {
      const Value* fallback = usual.find(s.first);
      const bool is_dropped =
          s.first == "strategy.sequence_parallel" && job.workload.mode != Mode::train;
      return is_dropped || (fallback && *fallback == s.second && s.first != "strategy.framework");
    });
    settings.insert(settings.begin(), own.begin(), own.end());
  }
  // It follows from the virtual stages.
  std::erase_if(settings, [](const auto& s) { return s.first == "strategy.pipeline_schedule"; });
  return settings;
}

}  // namespace

Suggestion suggestion_of(const Subject& subject, const Trial& trial) {
  const Workload &before = subject.setup.scenario.workload, &after = trial.scenario.workload;
  Suggestion suggestion{.set = settings_of(trial.changes), .summary = trial.summary};
  for (const Change& change : trial.changes) {
    Value::Map settings = settings_to_write(change, subject.setup.scenario);
    const bool rebatches = change.knob == "workload.micro_batch" ||
                           (change.distribution && !trial.find("workload.micro_batch"));
    if (rebatches && before.global_batch && before.grad_accum != after.grad_accum) {
      settings.emplace_back("workload.grad_accum", Value::integer(after.grad_accum));
    }
    std::vector<std::string> names;
    for (const auto& [key, value] : settings) {
      std::string name = native_of(key, value, trial.scenario);
      if (!name.empty()) names.push_back(std::move(name));
    }
    suggestion.remedies.push_back(
        {change.words, joined({names.begin(), names.end()}), change.numerics, change.rewrites});
  }
  return suggestion;
}

}  // namespace shardsim::study
