// The dotted name of every scenario key, as a constant, so that the compiler finds each use of a
// key that is renamed or removed. `keys::lora_rank` is "workload.lora.rank".
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace shardsim {

/// A key's dotted name. It converts to a string so that it can label an entry of a `Value::Map`.
struct Key : std::string_view {
  constexpr explicit Key(const char* dotted) : std::string_view(dotted) {}
  operator std::string() const { return {data(), size()}; }  // NOLINT(*-explicit-*)
};

namespace keys {

// imports
inline constexpr Key accelerate{"accelerate"};
inline constexpr Key deepspeed{"deepspeed"};
inline constexpr Key launch{"launch"};
inline constexpr Key recipe{"recipe"};
inline constexpr Key unmodelled{"unmodelled"};

// software
inline constexpr Key trainer{"software.trainer"};
inline constexpr Key date{"software.date"};
/// In the order of `library_names`.
inline constexpr std::array versions{Key("software.torch"),     Key("software.transformers"),
                                     Key("software.deepspeed"), Key("software.accelerate"),
                                     Key("software.peft"),      Key("software.trl")};

// cluster
inline constexpr Key machine{"cluster.machine"};
inline constexpr Key gpu{"cluster.gpu"};
inline constexpr Key nodes{"cluster.nodes"};
inline constexpr Key gpus_per_node{"cluster.gpus_per_node"};
inline constexpr Key world_size{"cluster.world_size"};
inline constexpr Key intra_node{"cluster.intra_node"};
inline constexpr Key p2p{"cluster.p2p"};
inline constexpr Key network_kind{"cluster.network.kind"};
inline constexpr Key network_gbps_per_node{"cluster.network.gbps_per_node"};
inline constexpr Key host_memory{"cluster.host_memory"};
inline constexpr Key cpu_cores{"cluster.cpu_cores"};
inline constexpr Key cpu{"cluster.cpu"};
inline constexpr Key threads_per_rank{"cluster.threads_per_rank"};
inline constexpr Key nvme_read{"cluster.nvme.read"};
inline constexpr Key nvme_write{"cluster.nvme.write"};
inline constexpr Key nvme_capacity{"cluster.nvme.capacity"};
inline constexpr Key stragglers{"cluster.stragglers"};
inline constexpr Key failures{"cluster.failures"};
inline constexpr Key gpu_mtbf{"cluster.failures.gpu_mtbf"};
inline constexpr Key restart{"cluster.failures.restart"};
inline constexpr Key storage_rate{"cluster.failures.storage_rate"};

// workload
inline constexpr Key mode{"workload.mode"};
inline constexpr Key objective{"workload.objective"};
inline constexpr Key reference{"workload.reference"};
inline constexpr Key teacher{"workload.teacher"};
inline constexpr Key rollout{"workload.rollout"};
inline constexpr Key rollout_prompt_len{"workload.rollout.prompt_len"};
inline constexpr Key rollout_engine{"workload.rollout.engine"};
inline constexpr Key rollout_gpu_memory_utilization{"workload.rollout.gpu_memory_utilization"};
inline constexpr Key rollout_sleep{"workload.rollout.sleep"};
inline constexpr Key rollout_tensor_parallel{"workload.rollout.tensor_parallel"};
inline constexpr Key packing{"workload.packing"};
inline constexpr Key dataset_samples{"workload.dataset_samples"};
inline constexpr Key epochs{"workload.epochs"};
inline constexpr Key trainable{"workload.trainable"};
inline constexpr Key trainable_modules{"workload.trainable.modules"};
inline constexpr Key trainable_last_layers{"workload.trainable.last_layers"};
inline constexpr Key lora_modules_to_save{"workload.lora.modules_to_save"};
inline constexpr Key micro_batch{"workload.micro_batch"};
inline constexpr Key grad_accum{"workload.grad_accum"};
inline constexpr Key global_batch{"workload.global_batch"};
inline constexpr Key seq_len{"workload.seq_len"};
inline constexpr Key seq_len_max{"workload.seq_len.max"};
inline constexpr Key steps{"workload.steps"};
inline constexpr Key target_len{"workload.target_len"};
inline constexpr Key input_shape{"workload.input_shape"};
inline constexpr Key images{"workload.images"};
inline constexpr Key images_per_sample{"workload.images.per_sample"};
inline constexpr Key images_height{"workload.images.height"};
inline constexpr Key images_width{"workload.images.width"};
inline constexpr Key freeze_vision{"workload.freeze_vision"};
inline constexpr Key head{"workload.head"};
inline constexpr Key precision{"workload.precision"};
inline constexpr Key autocast{"workload.autocast"};
inline constexpr Key reentrant{"workload.reentrant"};
inline constexpr Key use_cache{"workload.use_cache"};
inline constexpr Key keep_outputs{"workload.keep_outputs"};
inline constexpr Key padding{"workload.padding"};
inline constexpr Key attention{"workload.attention"};
inline constexpr Key kernels{"workload.kernels"};
inline constexpr Key loss{"workload.loss"};
inline constexpr Key quantize{"workload.quantize"};
inline constexpr Key routing_imbalance{"workload.routing_imbalance"};
inline constexpr Key new_tokens{"workload.new_tokens"};
inline constexpr Key optimizer{"workload.optimizer"};
inline constexpr Key optimizer_impl{"workload.optimizer_impl"};
inline constexpr Key checkpointing{"workload.checkpointing"};
inline constexpr Key lora{"workload.lora"};
inline constexpr Key lora_rank{"workload.lora.rank"};
inline constexpr Key lora_targets{"workload.lora.targets"};
inline constexpr Key lora_dropout{"workload.lora.dropout"};
inline constexpr Key lora_dtype{"workload.lora.dtype"};
inline constexpr Key eval{"workload.eval"};
inline constexpr Key eval_micro_batch{"workload.eval.micro_batch"};
inline constexpr Key eval_samples{"workload.eval.samples"};
inline constexpr Key eval_keep_logits{"workload.eval.keep_logits"};
inline constexpr Key eval_accumulation_steps{"workload.eval.accumulation_steps"};
inline constexpr Key save{"workload.save"};
inline constexpr Key save_state_dict{"workload.save.state_dict"};
inline constexpr Key save_to_cpu{"workload.save.to_cpu"};
inline constexpr Key save_rank0_only{"workload.save.rank0_only"};
inline constexpr Key save_optimizer{"workload.save.optimizer"};

// strategy
inline constexpr Key framework{"strategy.framework"};
inline constexpr Key sharding{"strategy.sharding"};
inline constexpr Key wrap{"strategy.wrap"};
inline constexpr Key shard_size{"strategy.shard_size"};
inline constexpr Key zero_stage{"strategy.zero_stage"};
inline constexpr Key offload_params{"strategy.offload.params"};
inline constexpr Key offload_optimizer{"strategy.offload.optimizer"};
inline constexpr Key offload_activations{"strategy.offload.activations"};
inline constexpr Key init{"strategy.init"};
inline constexpr Key load_dtype{"strategy.load_dtype"};
inline constexpr Key checkpoint_dtype{"strategy.checkpoint_dtype"};
inline constexpr Key no_sync{"strategy.no_sync"};
inline constexpr Key reduce_dtype{"strategy.reduce_dtype"};
inline constexpr Key tp{"strategy.tp"};
inline constexpr Key pp{"strategy.pp"};
inline constexpr Key cp{"strategy.cp"};
inline constexpr Key ep{"strategy.ep"};
inline constexpr Key sequence_parallel{"strategy.sequence_parallel"};
inline constexpr Key pipeline_schedule{"strategy.pipeline_schedule"};
inline constexpr Key virtual_stages{"strategy.virtual_stages"};
inline constexpr Key stage_layers{"strategy.stage_layers"};

// strategy.options
inline constexpr Key gradient_as_bucket_view{"strategy.options.gradient_as_bucket_view"};
inline constexpr Key bucket_cap_mb{"strategy.options.bucket_cap_mb"};
inline constexpr Key find_unused_parameters{"strategy.options.find_unused_parameters"};
inline constexpr Key broadcast_buffers{"strategy.options.broadcast_buffers"};
inline constexpr Key limit_all_gathers{"strategy.options.limit_all_gathers"};
inline constexpr Key backward_prefetch{"strategy.options.backward_prefetch"};
inline constexpr Key forward_prefetch{"strategy.options.forward_prefetch"};
inline constexpr Key use_orig_params{"strategy.options.use_orig_params"};
inline constexpr Key sync_module_states{"strategy.options.sync_module_states"};
inline constexpr Key reshard_after_forward{"strategy.options.reshard_after_forward"};
inline constexpr Key pin_memory{"strategy.options.pin_memory"};
inline constexpr Key reduce_bucket_size{"strategy.options.reduce_bucket_size"};
inline constexpr Key allgather_bucket_size{"strategy.options.allgather_bucket_size"};
inline constexpr Key overlap_comm{"strategy.options.overlap_comm"};
inline constexpr Key contiguous_gradients{"strategy.options.contiguous_gradients"};
inline constexpr Key memory_efficient_linear{"strategy.options.memory_efficient_linear"};
inline constexpr Key round_robin_gradients{"strategy.options.round_robin_gradients"};
inline constexpr Key use_multi_rank_bucket_allreduce{
    "strategy.options.use_multi_rank_bucket_allreduce"};
inline constexpr Key grad_accum_dtype{"strategy.options.grad_accum_dtype"};
inline constexpr Key bf16_master_weights_and_grads{
    "strategy.options.bf16_master_weights_and_grads"};
inline constexpr Key bf16_optimizer_states{"strategy.options.bf16_optimizer_states"};
inline constexpr Key gradient_clipping{"strategy.options.gradient_clipping"};
inline constexpr Key sub_group_size{"strategy.options.sub_group_size"};
inline constexpr Key stage3_prefetch_bucket_size{"strategy.options.stage3_prefetch_bucket_size"};
inline constexpr Key stage3_param_persistence_threshold{
    "strategy.options.stage3_param_persistence_threshold"};
inline constexpr Key stage3_model_persistence_threshold{
    "strategy.options.stage3_model_persistence_threshold"};
inline constexpr Key stage3_max_live_parameters{"strategy.options.stage3_max_live_parameters"};
inline constexpr Key stage3_max_reuse_distance{"strategy.options.stage3_max_reuse_distance"};
inline constexpr Key stage3_gather_16bit_weights_on_model_save{
    "strategy.options.stage3_gather_16bit_weights_on_model_save"};
inline constexpr Key zero_hpz_partition_size{"strategy.options.zero_hpz_partition_size"};
inline constexpr Key zero_quantized_weights{"strategy.options.zero_quantized_weights"};
inline constexpr Key zero_quantized_gradients{"strategy.options.zero_quantized_gradients"};
inline constexpr Key offload_ratio{"strategy.options.ratio"};
inline constexpr Key buffer_count{"strategy.options.buffer_count"};
inline constexpr Key pipeline_read{"strategy.options.pipeline_read"};
inline constexpr Key pipeline_write{"strategy.options.pipeline_write"};
inline constexpr Key param_buffer_count{"strategy.options.param_buffer_count"};
inline constexpr Key buffer_size{"strategy.options.buffer_size"};
inline constexpr Key max_in_cpu{"strategy.options.max_in_cpu"};
inline constexpr Key overlap_grad_reduce{"strategy.options.overlap_grad_reduce"};
inline constexpr Key overlap_param_gather{"strategy.options.overlap_param_gather"};
inline constexpr Key bucket_size{"strategy.options.bucket_size"};
inline constexpr Key tp_comm_overlap{"strategy.options.tp_comm_overlap"};
inline constexpr Key cp_comm_type{"strategy.options.cp_comm_type"};
inline constexpr Key moe_token_dispatcher_type{"strategy.options.moe_token_dispatcher_type"};

// allocator
inline constexpr Key expandable_segments{"allocator.expandable_segments"};
inline constexpr Key max_split_size_mb{"allocator.max_split_size_mb"};
inline constexpr Key max_non_split_rounding_mb{"allocator.max_non_split_rounding_mb"};
inline constexpr Key large_segment_size_mb{"allocator.large_segment_size_mb"};
inline constexpr Key garbage_collection_threshold{"allocator.garbage_collection_threshold"};
inline constexpr Key roundup_power2_divisions{"allocator.roundup_power2_divisions"};
inline constexpr Key per_process_memory_fraction{"allocator.per_process_memory_fraction"};
inline constexpr Key pinned_max_round_threshold_mb{"allocator.pinned_max_round_threshold_mb"};
inline constexpr Key pinned_max_cached_size_mb{"allocator.pinned_max_cached_size_mb"};

}  // namespace keys
}  // namespace shardsim
