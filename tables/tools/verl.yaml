# verl 0.4.1 and 0.9.1, trainer/config/ppo_trainer.yaml.
name: verl
trainer: verl
extends: common
nested: true
prefix: actor_rollout_ref.
prefixed: actor.* ref.* rollout.* model.*
signs: actor_rollout_ref algorithm.adv_estimator actor_rollout_ref.model.path data.max_response_length
aliases:
  actor.fsdp_config.ulysses_sequence_parallel_size: actor.ulysses_sequence_parallel_size
  actor.use_fused_kernels: model.use_fused_kernels
defaults:
  {data.max_prompt_length: 512, data.max_response_length: 512, actor.ppo_mini_batch_size: 256, rollout.n: 1,
   actor.ppo_max_token_len_per_gpu: 16384, model.enable_gradient_checkpointing: true, actor.strategy: fsdp,
   rollout.name: vllm, rollout.gpu_memory_utilization: 0.5, rollout.tensor_model_parallel_size: 2,
   rollout.free_cache_engine: true, algorithm.adv_estimator: gae, trainer.nnodes: 1, trainer.n_gpus_per_node: 8}
assumes:
  {workload.objective: grpo, workload.precision: bf16-mixed, workload.attention: flash, strategy.init: rank0,
   strategy.reduce_dtype: fp32, workload.optimizer_impl: foreach, strategy.options.cp_comm_type: a2a}
reads:
  model.path: model
  actor.ppo_micro_batch_size_per_gpu: workload.micro_batch
  data.max_prompt_length: workload.rollout.prompt_len
  rollout.gpu_memory_utilization: workload.rollout.gpu_memory_utilization
  rollout.tensor_model_parallel_size: workload.rollout.tensor_parallel
  rollout.free_cache_engine: workload.rollout.sleep
  model.lora_rank: workload.lora.rank
  actor.ulysses_sequence_parallel_size: strategy.cp
  actor.fsdp_config.model_dtype: strategy.load_dtype
  actor.fsdp_config.forward_prefetch: strategy.options.forward_prefetch
  actor.fsdp_config.use_orig_params: strategy.options.use_orig_params
  actor.megatron.tensor_model_parallel_size: strategy.tp
  actor.megatron.pipeline_model_parallel_size: strategy.pp
  actor.megatron.context_parallel_size: strategy.cp
  actor.megatron.expert_model_parallel_size: strategy.ep
switches:
  model.enable_gradient_checkpointing: {workload.checkpointing: full}
  model.enable_activation_offload: {strategy.offload.activations: cpu}
  model.use_liger: {workload.kernels: fused}
  model.use_fused_kernels: {workload.loss: fused_linear}
  actor.strategy=fsdp: {strategy.framework: fsdp1}
  actor.strategy=fsdp2: {strategy.framework: fsdp2}
  actor.strategy=megatron: &megatron {strategy.framework: megatron, strategy.zero_stage: 1, workload.kernels: fused}
  config_name=*megatron*: *megatron
  actor.fsdp_config.offload_policy: {strategy.offload.params: cpu, strategy.offload.optimizer: cpu}
  actor.fsdp_config.reshard_after_forward=false: {strategy.sharding: grad_op}
  rollout.name=hf: {workload.rollout.engine: transformers}
  rollout.name=*: {workload.rollout.engine: vllm}
minor: >
  ref.* *log_prob_* actor.ppo_epochs actor.entropy_* actor.use_torch_compile rollout.max_* rollout.enable_*
  rollout.enforce_eager rollout.engine_kwargs.* rollout.multi_turn.* algorithm.filter_groups.* rollout.layered_summon
unmodelled: reward_model.enable reward.reward_model.enable
harmless: >
  data.* trainer.* algorithm.* critic.* reward* custom_reward_function.* sandbox_fusion.* ray_* *profiler* hydra.*
  config_name actor.optim.* actor.clip_* actor.kl_* actor.loss_* actor.policy_loss.* actor.grad_clip actor.checkpoint.*
  actor.tau_* actor.fsdp_config.fsdp_size=-1 actor.fsdp_config.reshard_after_forward model.use_remove_padding
  model.use_shm model.trust_remote_code model.lora_alpha model.exclude_modules rollout.temperature rollout.top_*
  rollout.do_sample rollout.val_kwargs.* rollout.load_format rollout.mode rollout.dtype rollout.ignore_eos
  rollout.disable_log_stats rollout.calculate_log_probs hybrid_engine *_target_ rollout.trace.* rollout.agent.*
  rollout.prometheus.* model.external_lib model.fused_kernel_options.* actor.use_remove_padding
writes:
  workload.grad_accum: {}
  workload.micro_batch: {actor.ppo_micro_batch_size_per_gpu: "{}", actor.ppo_micro_batch_size: null}
  workload.checkpointing=full: {model.enable_gradient_checkpointing: true}
  workload.checkpointing=none: {model.enable_gradient_checkpointing: false}
  workload.kernels=fused: {model.use_liger: true}
  workload.loss=fused_linear: {model.use_fused_kernels: true}
  strategy.offload.activations=cpu: {model.enable_activation_offload: true}
  strategy.offload.activations=none: {model.enable_activation_offload: false}
  fsdp2 strategy.framework: {actor.strategy: fsdp2, ref.strategy: fsdp2}
  fsdp2 strategy.offload.params=cpu: {actor.fsdp_config.offload_policy: true}
