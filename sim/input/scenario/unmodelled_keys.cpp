#include "sim/input/scenario/key_table.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim {

const std::vector<UnmodelledKey>& unmodelled_keys() {
  static const std::vector<UnmodelledKey> keys{
      // DDP and FSDP
      {"strategy.options.static_graph", "false"},
      {"strategy.options.device_id", "any"},
      {"strategy.options.transformer_layer_cls_to_wrap", "any"},
      {"strategy.options.sharding_strategy", "", keys::sharding},
      {"strategy.options.auto_wrap_policy", "", keys::wrap},
      {"strategy.options.min_num_params", "", keys::wrap},
      {"strategy.options.offload_params", "", "strategy.offload"},
      {"strategy.options.cpu_offload", "", "strategy.offload"},
      {"strategy.options.cpu_ram_efficient_loading", "", keys::init},
      {"strategy.options.activation_checkpointing", "", keys::checkpointing},
      {"strategy.options.state_dict_type", "", keys::save_state_dict},
      {"strategy.options.sync_each_batch", "", keys::no_sync},
      // DeepSpeed
      {"strategy.options.reduce_scatter", "true"},
      {"strategy.options.allgather_partitions", "true"},
      {"strategy.options.zero_force_ds_cpu_optimizer", "true"},
      {"strategy.options.zero_quantized_nontrainable_weights", "false"},
      {"strategy.options.stage3_use_all_reduce_for_fetch_params", "false"},
      {"strategy.options.stage3_module_granularity_threshold", "0"},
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
      {"strategy.options.communication_data_type", "", keys::reduce_dtype},
      {"strategy.options.zero3_init_flag", "", keys::init},
      // Megatron
      {"strategy.options.use_distributed_optimizer", "", keys::zero_stage},
      {"strategy.options.grad_reduce_in_fp32", "", keys::reduce_dtype},
      {"strategy.options.recompute_granularity", "", keys::checkpointing},
      {"strategy.options.microbatch_group_size_per_vp_stage", ""},
      {"strategy.options.expert_tensor_parallel_size", "1"},
      // The allocator
      {"allocator.backend", "native"},
      {"allocator.roundup_power2_divisions_by_size", "", keys::roundup_power2_divisions},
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
