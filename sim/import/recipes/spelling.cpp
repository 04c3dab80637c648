// The names are those of transformers' TrainingArguments and of accelerate's configuration, of
// DeepSpeed's JSON file, and of Megatron-LM's command line.
#include "sim/import/recipes/spelling.hpp"

#include <algorithm>
#include <array>

#include "sim/job/framework_spec.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

/// How a setting is written outside the simulator. `{}` stands for its value.
struct NativeSpelling {
  std::string_view key;
  std::string_view value;                         ///< Empty for any.
  std::string_view trainer, deepspeed, megatron;  ///< Where the last two are empty, as the first.
};

// The first row that matches is taken.
constexpr auto native_spellings = std::to_array<NativeSpelling>({
    {keys::micro_batch, "", "per_device_train_batch_size={}", "train_micro_batch_size_per_gpu: {}",
     "--micro-batch-size {}"},
    {keys::grad_accum, "", "gradient_accumulation_steps={}", "gradient_accumulation_steps: {}"},
    {keys::checkpointing, "none", "gradient_checkpointing=False", "", "no --recompute-granularity"},
    {keys::checkpointing, "full", "gradient_checkpointing=True", "",
     "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1"},
    {keys::checkpointing, "selective",
     "checkpoint(..., context_fn=create_selective_checkpoint_contexts)", "",
     "--recompute-granularity selective"},
    {keys::checkpointing, "", "checkpoint_wrapper on every second layer", "",
     "--recompute-granularity full --recompute-method block, for half a stage's layers"},
    {keys::attention, "", "attn_implementation=\"{}\"", "", "--use-flash-attn"},
    {keys::kernels, "compiled", "torch_compile=True"},
    {keys::kernels, "", "use_liger_kernel=True", "", "--transformer-impl transformer_engine"},
    {keys::loss, "", "LigerFusedLinearCrossEntropyLoss"},
    {keys::optimizer_impl, "fused", "fused=True in the optimizer (optim=\"adamw_torch_fused\")",
     "DeepSpeed's own optimizer in the JSON file (optimizer.type), without torch_adam",
     "--optimizer adam"},
    {keys::optimizer_impl, "", "foreach=False in the optimizer"},
    {keys::optimizer, "", "optim=\"adamw_bnb_8bit\""},
    {keys::precision, "bf16-mixed", "bf16=True", "bf16.enabled: true", "--bf16"},
    {keys::precision, "fp16-mixed", "fp16=True", "fp16.enabled: true", "--fp16"},
    {keys::precision, "fp8-mixed", "mixed_precision: fp8", "", "--fp8-format hybrid"},
    {keys::precision, "bf16", "from_pretrained(dtype=torch.bfloat16)", "bf16.enabled: true",
     "--bf16"},
    {keys::precision, "fp16", "from_pretrained(dtype=torch.float16)", "fp16.enabled: true",
     "--fp16"},
    {keys::quantize, "", "BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type=\"nf4\")"},
    {keys::reference, "none", "precompute_ref_log_probs=True"},
    {keys::reference, "", "ref_model=None"},
    {keys::rollout_sleep, "", "vllm_enable_sleep_mode=True"},
    {keys::rollout_gpu_memory_utilization, "", "vllm_gpu_memory_utilization={}"},
    {keys::rollout_engine, "", "use_vllm=True, vllm_mode=\"server\""},
    {keys::packing, "", "packing=True"},
    {keys::seq_len_max, "", "max_length={}"},
    {keys::lora_rank, "", "LoraConfig(r={})"},
    {keys::eval_micro_batch, "", "per_device_eval_batch_size={}"},
    {keys::eval_accumulation_steps, "", "eval_accumulation_steps={}"},
    {keys::eval_keep_logits, "", "Trainer(preprocess_logits_for_metrics=...)"},
    {keys::save_to_cpu, "", "FullStateDictConfig(offload_to_cpu=True)",
     "stage3_gather_16bit_weights_on_model_save: true"},
    {keys::save_rank0_only, "", "rank0_only=True", "save on rank 0 only"},
    {keys::save_state_dict, "", "fsdp_state_dict_type: SHARDED_STATE_DICT",
     "stage3_gather_16bit_weights_on_model_save: false", "--ckpt-format torch_dist"},
    {keys::expandable_segments, "", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"},
    {keys::pinned_max_round_threshold_mb, "",
     "PYTORCH_CUDA_ALLOC_CONF=pinned_max_round_threshold_mb:{}"},
    {keys::zero_stage, "0", "", "zero_optimization.stage: 0", "no --use-distributed-optimizer"},
    {keys::zero_stage, "", "", "zero_optimization.stage: {}", "--use-distributed-optimizer"},
    {keys::offload_optimizer, "", "", "offload_optimizer.device: {}"},
    {keys::offload_params, "cpu", "fsdp_offload_params: true", "offload_param.device: cpu"},
    {keys::offload_params, "", "fsdp_offload_params: false", "offload_param.device: {}"},
    {keys::offload_activations, "cpu", "torch.autograd.graph.save_on_cpu(pin_memory=True)"},
    {keys::offload_activations, "", "no torch.autograd.graph.save_on_cpu"},
    {keys::init, "", "build under torch.device(\"meta\"), with no model.to(device)",
     "zero3_init_flag: true (zero.Init), with no model.to(device)"},
    {keys::load_dtype, "bf16", "from_pretrained(dtype=torch.bfloat16)"},
    {keys::load_dtype, "", "from_pretrained(dtype=torch.float16)"},
    {keys::threads_per_rank, "", "OMP_NUM_THREADS={}"},
    {keys::wrap, "", "fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP"},
    {keys::no_sync, "true", "no_sync() or set_requires_gradient_sync(False) while accumulating"},
    {keys::no_sync, "", "sync_each_batch=True", "no no_sync()"},
    {keys::tp, "", "parallelism_config_tp_size: {}", "tensor_parallel.autotp_size: {}",
     "--tensor-model-parallel-size {}"},
    {keys::pp, "", "{} stages of torch.distributed.pipelining", "PipelineModule(num_stages={})",
     "--pipeline-model-parallel-size {}"},
    {keys::cp, "", "parallelism_config_cp_size: {}", "sequence_parallel_size: {}",
     "--context-parallel-size {}"},
    {keys::ep, "", "expert_parallel_degree={} (torchtitan)", "MoE(ep_size={})",
     "--expert-model-parallel-size {}"},
    {keys::sequence_parallel, "", "SequenceParallel() on the norms", "", "--sequence-parallel"},
    {keys::pipeline_schedule, "", "the {} schedule"},
    {keys::virtual_stages, "1", ""},
    {keys::virtual_stages, "", "{} stages a rank", "", "--num-virtual-stages-per-pipeline-rank {}"},
    {keys::gradient_as_bucket_view, "", "DistributedDataParallel(gradient_as_bucket_view=True)"},
    {keys::backward_prefetch, "none", "fsdp_backward_prefetch: NO_PREFETCH"},
    {keys::backward_prefetch, "", "fsdp_backward_prefetch: BACKWARD_PRE"},
    {keys::pin_memory, "", "CPUOffloadPolicy's pin_memory: {}",
     "pin_memory: {} in offload_optimizer and offload_param"},
    {keys::tp_comm_overlap, "", "enable_async_tensor_parallel (torchtitan)", "",
     "--tp-comm-overlap"},
});

std::string native_sharding(const Strategy& strategy) {
  const bool reshards = strategy.sharding != Sharding::grad_op;
  const bool hybrid = strategy.sharding == Sharding::hybrid;
  if (strategy.framework->name == "fsdp1") {
    return fmt::format("fsdp_sharding_strategy: {}", hybrid     ? "HYBRID_SHARD"
                                                     : reshards ? "FULL_SHARD"
                                                                : "SHARD_GRAD_OP");
  }
  return hybrid ? "parallelism_config_dp_replicate_size: the number of nodes"
                : fmt::format("fsdp_reshard_after_forward: {}", reshards);
}

/// Takes the spelling from `column`, or from Trainer's where that is empty. Nothing for a key that
/// has no row: the rest of `strategy.options` bear their frameworks' names already.
std::optional<std::string> look_up(std::string_view NativeSpelling::* column, std::string_view key,
                                   const std::string& value, const Scenario& job) {
  const Strategy& strategy = job.strategy;
  if (key == keys::framework) return std::string(strategy.framework->wording.how_to_choose);
  if (key == keys::sharding) return native_sharding(strategy);
  if (job.workload.mode != Mode::train) {
    if (key == keys::micro_batch) return "per_device_eval_batch_size=" + value;
    if (key == keys::grad_accum) return value + " such batches in turn";
  }
  if (key == keys::init && !traits_of(strategy).shards_units && strategy.zero_stage != 3) {
    return "from_pretrained(device_map={\"\": local_rank})";
  }
  for (const NativeSpelling& row : native_spellings) {
    if (row.key != key || (!row.value.empty() && row.value != value)) continue;
    return fmt::format(fmt::runtime((row.*column).empty() ? row.trainer : row.*column), value);
  }
  return std::nullopt;
}

std::string last_part(std::string_view key) { return std::string(key.substr(key.rfind('.') + 1)); }

}  // namespace

std::string spell(const std::string& key, const Value& setting, const Scenario& job) {
  const std::string value =
      setting.kind() == Value::Kind::text ? setting.as_text() : setting.to_string();
  const std::string_view framework = job.strategy.framework->name;
  if (framework != "megatron") {
    const auto column =
        framework == "deepspeed" ? &NativeSpelling::deepspeed : &NativeSpelling::trainer;
    return look_up(column, key, value, job).value_or(last_part(key) + ": " + value);
  }
  // Megatron works the accumulation out from the global batch.
  if (key == keys::grad_accum && job.workload.mode == Mode::train) return "";
  std::string flag = "--" + last_part(key);
  std::ranges::replace(flag, '_', '-');
  return look_up(&NativeSpelling::megatron, key, value, job).value_or(flag);
}

}  // namespace shardsim::importers
