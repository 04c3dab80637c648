// The rows for `strategy.options`: each framework's own names, with its own defaults.
#include "sim/scenario/limits.hpp"
#include "sim/scenario/table.hpp"

namespace shardsim {
namespace {

using namespace form;
using enum Framework;

constexpr Whole elements{0, limits::elements}, some_elements{1, limits::elements};

void visit_ddp(Strategy& s, KeyVisitor& key) {
  Options& o = s.options;
  key.only(s.framework.value_or(ddp) == ddp, "under ddp");
  key("strategy.options.gradient_as_bucket_view", o.gradient_as_bucket_view, Flag{},
      "Keeps gradients in the buckets instead of beside them.");
  key("strategy.options.bucket_cap_mb", o.bucket_cap_mb, Real{0.001, 1e7}, "A bucket's cap in MiB.",
      "1 for the first, then 25");
  key("strategy.options.find_unused_parameters", o.find_unused_parameters, Flag{},
      "Builds capped buckets at once and never rebuilds them.");
  key("strategy.options.broadcast_buffers", o.broadcast_buffers, Flag{},
      "Broadcasts module buffers before each forward.");
}

void visit_fsdp(Strategy& s, KeyVisitor& key) {
  Options& o = s.options;
  key.only(s.framework == fsdp1, "under fsdp1");
  key("strategy.options.limit_all_gathers", o.limit_all_gathers, Flag{},
      "The rate limiter, which holds the host back to bound gathered weights.");
  key("strategy.options.backward_prefetch", o.backward_prefetch, Choice<BackwardPrefetch>{},
      "When backward gathers the next unit.");
  key("strategy.options.forward_prefetch", o.forward_prefetch, Flag{},
      "Gathers the next unit before this one's forward.");
  key("strategy.options.use_orig_params", o.use_orig_params, Flag{},
      "Exposes the original parameters, so that a unit may mix frozen and trainable ones.");
  key("strategy.options.sync_module_states", o.sync_module_states, Flag{},
      "Broadcasts rank 0's weights while wrapping.");
  key.only(s.framework == fsdp2, "under fsdp2");
  key("strategy.options.reshard_after_forward", o, Resharding{},
      "Frees gathered weights after forward, or reshards them among this many ranks.",
      "as `sharding` says, except for the root");
  key.only(s.framework == fsdp2 || s.framework == deepspeed, "under fsdp2 and deepspeed");
  key("strategy.options.pin_memory", o.pin_memory, Flag{}, "Offloads to page-locked memory.");
}

void visit_zero(Strategy& s, KeyVisitor& key) {
  Options& o = s.options;
  key.only(s.framework == deepspeed, "under deepspeed");
  key("strategy.options.reduce_bucket_size", o.reduce_bucket_size, AutoSize{some_elements},
      "Elements reduced at a time; `auto` is the hidden size squared.");
  key("strategy.options.allgather_bucket_size", o.allgather_bucket_size, some_elements,
      "Has no effect, as in DeepSpeed: updated weights are gathered in place, all at once.");
  key("strategy.options.overlap_comm", o.overlap_comm, Flag{},
      "Communicates on a stream of its own.", "true in stage 3");
  key("strategy.options.contiguous_gradients", o.contiguous_gradients, Flag{},
      "Copies gradients into a bucket as they appear.");
  key("strategy.options.use_multi_rank_bucket_allreduce", o.use_multi_rank_bucket_allreduce, Flag{},
      "All-reduces a bucket instead of reducing each slice to its owner.");
  key("strategy.options.grad_accum_dtype", o.grad_accum_dtype, Choice<Dtype>{3},
      "The dtype in which gradients accumulate.", "the model's");
  key("strategy.options.bf16_master_weights_and_grads", o.bf16_master_weights_and_grads, Flag{},
      "Keeps master weights and gradients in bf16.");
  key("strategy.options.bf16_optimizer_states", o.bf16_optimizer_states, Flag{},
      "Keeps the optimizer's moments in bf16.");
  key("strategy.options.gradient_clipping", o.gradient_clipping, Real{0, 1e12},
      "The largest gradient norm; 0 is off.");
}

void visit_stage3(Strategy& s, KeyVisitor& key) {
  Options& o = s.options;
  key.only(s.framework == deepspeed && s.zero_stage == 3, "under deepspeed in stage 3");
  key("strategy.options.sub_group_size", o.sub_group_size, elements,
      "Local elements updated at a time; 0 updates each parameter alone.");
  key("strategy.options.stage3_prefetch_bucket_size", o.stage3_prefetch_bucket_size,
      AutoSize{elements}, "Elements requested ahead; `auto` is 0.9 x the hidden size squared.");
  key("strategy.options.stage3_param_persistence_threshold", o.stage3_param_persistence_threshold,
      AutoSize{elements},
      "Parameters up to this size stay gathered; `auto` is 10 x the hidden size.");
  key("strategy.options.stage3_model_persistence_threshold", o.stage3_model_persistence_threshold,
      elements, "The most elements that may stay gathered so.", "unlimited");
  key("strategy.options.stage3_max_live_parameters", o.stage3_max_live_parameters, elements,
      "Gathered elements at which prefetching stops.");
  key("strategy.options.stage3_max_reuse_distance", o.stage3_max_reuse_distance, elements,
      "A parameter that is needed again within this many elements is kept.");
  key("strategy.options.stage3_gather_16bit_weights_on_model_save",
      o.stage3_gather_16bit_weights_on_model_save, Flag{}, "Saving gathers the model on rank 0.");
  key("strategy.options.zero_hpz_partition_size", o.zero_hpz_partition_size,
      Whole{1, limits::ranks}, "Ranks that share a secondary copy of the weights (ZeRO++).");
  key("strategy.options.zero_quantized_weights", o.zero_quantized_weights, Flag{},
      "Gathers weights as int8.");
  key("strategy.options.zero_quantized_gradients", o.zero_quantized_gradients, Flag{},
      "Quantises gradients that cross nodes.");
  key("strategy.options.ratio", o.ratio, Real{0, 1},
      "The share of the optimizer that is offloaded.");

  key.only(s.framework == deepspeed && s.offload.optimizer == Tier::nvme,
           "under deepspeed with the optimizer on NVMe");
  key("strategy.options.buffer_count", o.buffer_count, Whole{1, 4096},
      "Pinned swap buffers of `offload_optimizer`.");
  key("strategy.options.pipeline_read", o.pipeline_read, Flag{},
      "Reads the next sub-group during this one's update.");
  key("strategy.options.pipeline_write", o.pipeline_write, Flag{},
      "Writes the last sub-group during this one's update.");

  key.only(s.framework == deepspeed && s.offload.params == Tier::nvme,
           "under deepspeed with parameters on NVMe");
  key("strategy.options.param_buffer_count", o.param_buffer_count, Whole{1, 4096},
      "`buffer_count` of `offload_param`.");
  key("strategy.options.buffer_size", o.buffer_size, some_elements,
      "Elements in each such buffer.");
  key("strategy.options.max_in_cpu", o.max_in_cpu, elements, "Local elements that stay in RAM.");
}

void visit_megatron(Strategy& s, KeyVisitor& key) {
  Options& o = s.options;
  key.only(s.framework == megatron, "under megatron");
  key("strategy.options.overlap_grad_reduce", o.overlap_grad_reduce, Flag{},
      "Reduces buckets during backward.");
  key("strategy.options.overlap_param_gather", o.overlap_param_gather, Flag{},
      "Gathers updated weights during the next forward.");
  key("strategy.options.bucket_size", o.bucket_size, some_elements, "Elements in such a bucket.",
      "4e7, or 1e6 a replica if that is more");
  key.only(s.framework == megatron || s.framework == fsdp2 || s.framework == deepspeed,
           "under megatron, fsdp2 and deepspeed");
  key("strategy.options.tp_comm_overlap", o.tp_comm_overlap, Flag{},
      "Overlaps tensor-parallel collectives with their matmuls.");
  key("strategy.options.cp_comm_type", o.cp_comm_type, Choice<ContextExchange>{},
      "Context parallelism as a ring, by gathering keys and values, or by trading sequence for "
      "heads.");
  key("strategy.options.moe_token_dispatcher_type", o.moe_token_dispatcher_type,
      Choice<TokenDispatcher>{}, "How tokens reach their experts.");
}

}  // namespace

void visit_option_keys(Strategy& strategy, KeyVisitor& key) {
  visit_ddp(strategy, key);
  visit_fsdp(strategy, key);
  visit_zero(strategy, key);
  visit_stage3(strategy, key);
  visit_megatron(strategy, key);
}

const std::vector<UnmodelledKey>& unmodelled_keys() {
  static const std::vector<UnmodelledKey> keys{
      // DDP and FSDP
      {"strategy.options.static_graph", "false"},
      {"strategy.options.device_id", "any"},
      {"strategy.options.transformer_layer_cls_to_wrap", "any"},
      {"strategy.options.sharding_strategy", "", "strategy.sharding"},
      {"strategy.options.auto_wrap_policy", "", "strategy.wrap"},
      {"strategy.options.min_num_params", "", "strategy.wrap"},
      {"strategy.options.offload_params", "", "strategy.offload"},
      {"strategy.options.cpu_offload", "", "strategy.offload"},
      {"strategy.options.cpu_ram_efficient_loading", "", "strategy.init"},
      {"strategy.options.activation_checkpointing", "", "workload.checkpointing"},
      {"strategy.options.state_dict_type", "", "workload.save.state_dict"},
      {"strategy.options.sync_each_batch", "", "strategy.no_sync"},
      // DeepSpeed
      {"strategy.options.reduce_scatter", "true"},
      {"strategy.options.allgather_partitions", "true"},
      {"strategy.options.round_robin_gradients", "false"},
      {"strategy.options.zero_force_ds_cpu_optimizer", "true"},
      {"strategy.options.zero_quantized_nontrainable_weights", "false"},
      {"strategy.options.stage3_use_all_reduce_for_fetch_params", "false"},
      {"strategy.options.stage3_module_granularity_threshold", "0"},
      {"strategy.options.memory_efficient_linear", "true"},
      {"strategy.options.mics_shard_size", "-1"},
      {"strategy.options.mics_hierarchical_params_gather", "false"},
      {"strategy.options.legacy_stage1", "false"},
      {"strategy.options.fast_init", "false"},
      {"strategy.options.aio", ""},
      {"strategy.options.nvme_path", "any"},
      {"strategy.options.ignore_unused_parameters", "any"},
      {"strategy.options.elastic_checkpoint", "any"},
      {"strategy.options.load_from_fp32_weights", "any"},
      {"strategy.options.log_trace_cache_warnings", "any"},
      {"strategy.options.communication_data_type", "", "strategy.reduce_dtype"},
      {"strategy.options.zero3_init_flag", "", "strategy.init"},
      // Megatron
      {"strategy.options.use_distributed_optimizer", "", "strategy.zero_stage"},
      {"strategy.options.grad_reduce_in_fp32", "", "strategy.reduce_dtype"},
      {"strategy.options.recompute_granularity", "", "workload.checkpointing"},
      {"strategy.options.microbatch_group_size_per_vp_stage", ""},
      {"strategy.options.expert_tensor_parallel_size", "1"},
      // The allocator
      {"allocator.backend", "native"},
      {"allocator.roundup_power2_divisions_by_size", "", "allocator.roundup_power2_divisions"},
      {"allocator.pinned_use_cuda_host_register", "false"},
      {"allocator.pinned_num_register_threads", "1"},
      {"allocator.pinned_use_background_threads", "false"},
      {"allocator.pinned_reserve_segment_size_mb", "0"},
      {"allocator.release_lock_on_cudamalloc", "any"},
      {"allocator.graph_capture_record_stream_reuse", "any"},
  };
  return keys;
}

}  // namespace shardsim
