// DeepSpeed's options, under the names of its JSON configuration. Its sizes count elements.
#include "sim/frameworks/deepspeed/spec.hpp"

namespace shardsim::frameworks {
namespace {

void declare_general_keys(Strategy& s, bool chosen, KeyVisitor& key) {
  Options& o = s.options;
  key.only(chosen, "under deepspeed");
  key(keys::reduce_bucket_size, o.reduce_bucket_size, form::AutoSize{some_elements},
      "Elements reduced at a time; `auto` is the hidden size squared.");
  key(keys::allgather_bucket_size, o.allgather_bucket_size, some_elements,
      "Has no effect, as in DeepSpeed: updated weights are gathered in place, all at once.");
  key(keys::overlap_comm, o.overlap_comm, form::Flag{}, "Communicates on a stream of its own.",
      "true in stage 3");
  key(keys::contiguous_gradients, o.contiguous_gradients, form::Flag{},
      "Copies gradients into a bucket as they appear.");
  key(keys::use_multi_rank_bucket_allreduce, o.use_multi_rank_bucket_allreduce, form::Flag{},
      "All-reduces a bucket instead of reducing each slice to its owner.");
  key(keys::round_robin_gradients, o.round_robin_gradients, form::Flag{},
      "Deals the parameters out to the ranks in turn, so that all offload a part of each bucket.");
  key(keys::grad_accum_dtype, o.grad_accum_dtype, form::Choice<Dtype>{3},
      "The dtype in which gradients accumulate.", "the model's");
  key(keys::bf16_master_weights_and_grads, o.bf16_master_weights_and_grads, form::Flag{},
      "Keeps master weights and gradients in bf16.");
  key(keys::bf16_optimizer_states, o.bf16_optimizer_states, form::Flag{},
      "Keeps the optimizer's moments in bf16.");
  key(keys::gradient_clipping, o.gradient_clipping, form::Real{0, 1e12},
      "The largest gradient norm; 0 is off.");
}

void declare_stage3_keys(Strategy& s, bool chosen, KeyVisitor& key) {
  Options& o = s.options;
  key.only(chosen && s.zero_stage == 3, "under deepspeed in stage 3");
  key(keys::sub_group_size, o.sub_group_size, any_elements,
      "Local elements updated at a time; 0 updates each parameter alone.");
  key(keys::stage3_prefetch_bucket_size, o.stage3_prefetch_bucket_size,
      form::AutoSize{any_elements},
      "Elements requested ahead; `auto` is 0.9 x the hidden size squared.");
  key(keys::stage3_param_persistence_threshold, o.stage3_param_persistence_threshold,
      form::AutoSize{any_elements},
      "Parameters up to this size stay gathered; `auto` is 10 x the hidden size.");
  key(keys::stage3_model_persistence_threshold, o.stage3_model_persistence_threshold, any_elements,
      "The most elements that may stay gathered so.", "unlimited");
  key(keys::stage3_max_live_parameters, o.stage3_max_live_parameters, any_elements,
      "Gathered elements at which prefetching stops.");
  key(keys::stage3_max_reuse_distance, o.stage3_max_reuse_distance, any_elements,
      "A parameter that is needed again within this many elements is kept.");
  key(keys::stage3_gather_16bit_weights_on_model_save, o.stage3_gather_16bit_weights_on_model_save,
      form::Flag{}, "Saving gathers the model on rank 0.");
  key(keys::memory_efficient_linear, o.memory_efficient_linear, form::Flag{},
      "Replaces `F.linear`, which would keep each gathered weight until backward.");
  key(keys::zero_hpz_partition_size, o.zero_hpz_partition_size, form::Whole{1, limits::ranks},
      "Ranks that share a secondary copy of the weights (ZeRO++).");
  key(keys::zero_quantized_weights, o.zero_quantized_weights, form::Flag{},
      "Gathers weights as int8.");
  key(keys::zero_quantized_gradients, o.zero_quantized_gradients, form::Flag{},
      "Quantises gradients that cross nodes.");
  key(keys::offload_ratio, o.ratio, form::Real{0, 1},
      "The share of the optimizer that is offloaded.");

  key.only(chosen && s.offload.optimizer == Tier::nvme,
           "under deepspeed with the optimizer on NVMe");
  key(keys::buffer_count, o.buffer_count, form::Whole{1, 4096},
      "Pinned swap buffers of `offload_optimizer`.");
  key(keys::pipeline_read, o.pipeline_read, form::Flag{},
      "Reads the next sub-group during this one's update.");
  key(keys::pipeline_write, o.pipeline_write, form::Flag{},
      "Writes the last sub-group during this one's update.");

  key.only(chosen && s.offload.params == Tier::nvme, "under deepspeed with parameters on NVMe");
  key(keys::param_buffer_count, o.param_buffer_count, form::Whole{1, 4096},
      "`buffer_count` of `offload_param`.");
  key(keys::buffer_size, o.buffer_size, some_elements, "Elements in each such buffer.");
  key(keys::max_in_cpu, o.max_in_cpu, any_elements, "Local elements that stay in RAM.");
}

}  // namespace

void declare_deepspeed_keys(Strategy& s, bool chosen, KeyVisitor& key) {
  declare_general_keys(s, chosen, key);
  declare_stage3_keys(s, chosen, key);
}

}  // namespace shardsim::frameworks
