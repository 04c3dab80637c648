# How advice is written in accelerate's file. sim/import/launchers/accelerate.cpp reads that file.
name: accelerate
writes:
  deepspeed workload.grad_accum: {deepspeed_config.gradient_accumulation_steps: "{}"}
  deepspeed strategy.zero_stage: {deepspeed_config.zero_stage: "{}"}
  deepspeed strategy.offload.optimizer: {deepspeed_config.offload_optimizer_device: "{}"}
  deepspeed strategy.offload.params: {deepspeed_config.offload_param_device: "{}"}
  deepspeed strategy.init=sharded: {deepspeed_config.zero3_init_flag: true}
  fsdp1 strategy.sharding=full: {fsdp_config.fsdp_sharding_strategy: FULL_SHARD}
  fsdp1 strategy.sharding=grad_op: {fsdp_config.fsdp_sharding_strategy: SHARD_GRAD_OP}
  fsdp1 strategy.sharding=hybrid: {fsdp_config.fsdp_sharding_strategy: HYBRID_SHARD}
  fsdp2 strategy.sharding=full: {fsdp_config.fsdp_reshard_after_forward: true}
  fsdp2 strategy.sharding=grad_op: {fsdp_config.fsdp_reshard_after_forward: false}
  fsdp? strategy.offload.params=cpu: {fsdp_config.fsdp_offload_params: true}
  fsdp? strategy.offload.params=none: {fsdp_config.fsdp_offload_params: false}
  fsdp? strategy.offload.optimizer: {}
  fsdp? strategy.wrap=layer: {fsdp_config.fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP}
  fsdp? workload.save.state_dict=sharded: {fsdp_config.fsdp_state_dict_type: SHARDED_STATE_DICT}
  fsdp1 strategy.options.backward_prefetch=none: {fsdp_config.fsdp_backward_prefetch: NO_PREFETCH}
  fsdp1 strategy.options.backward_prefetch=pre: {fsdp_config.fsdp_backward_prefetch: BACKWARD_PRE}
  fsdp1 strategy.options.forward_prefetch: {fsdp_config.fsdp_forward_prefetch: "{}"}
