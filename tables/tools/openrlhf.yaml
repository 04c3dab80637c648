# OpenRLHF 0.8.5 and 0.11.2, cli/train_*.py and utils/deepspeed/. The dotted names are the newer ones.
name: OpenRLHF
trainer: openrlhf
extends: common
bare_switches: true
signs: micro_train_batch_size pretrain+max_len pretrain+zero_stage ds.zero_stage model.model_name_or_path
aliases:
  model.model_name_or_path: pretrain
  actor.model_name_or_path: pretrain
  train.micro_batch_size: micro_train_batch_size
  train.batch_size: train_batch_size
  data.max_len: max_len
  model.gradient_checkpointing_enable: gradient_checkpointing
  actor.gradient_checkpointing_enable: gradient_checkpointing
  model.gradient_checkpointing_reentrant: gradient_checkpointing_use_reentrant
  actor.gradient_checkpointing_reentrant: gradient_checkpointing_use_reentrant
  ds.zero_stage: zero_stage
  ds.param_dtype: param_dtype
  ds.zpg: zpg
  ds.adam_offload: adam_offload
  ds.attn_implementation: attn_implementation
  ds.use_liger_kernel: use_liger_kernel
  ds.grad_accum_dtype: grad_accum_dtype
  ds.overlap_comm: overlap_comm
  ds.tensor_parallel_size: ds_tensor_parallel_size
  ds.ring_attn_size: ring_attn_size
  ds.load_in_4bit: load_in_4bit
  ds.lora.rank: lora_rank
  ds.lora.dropout: lora_dropout
  ds.lora.target_modules: target_modules
  train.colocate_all: colocate_all_models
  vllm.enable_sleep: vllm_enable_sleep
  rollout.max_new_tokens: generate_max_len
  algo.advantage.estimator: advantage_estimator
  algo.kl.init_coef: init_kl_coef
# Advice adds an option under its newer name to a command that has one of these.
newer_names: ds.zero_stage model.model_name_or_path actor.model_name_or_path train.batch_size
defaults:
  {micro_train_batch_size: 8, train_batch_size: 128, zero_stage: 2, param_dtype: bf16, actor_num_nodes: 1,
   actor_num_gpus_per_node: 8, generate_max_len: 1024, advantage_estimator: gae, init_kl_coef: 0.01,
   vllm_gpu_memory_utilization: 0.95, vllm_tensor_parallel_size: 1}
assumes:
  {strategy.framework: deepspeed, strategy.init: sharded, workload.seq_len: 2048, workload.attention: flash,
   strategy.load_dtype: bf16}
reads:
  pretrain: model
  micro_train_batch_size: workload.micro_batch
  train_batch_size: global_batch
  max_len: workload.seq_len
  zero_stage: strategy.zero_stage
  zpg: strategy.options.zero_hpz_partition_size
  grad_accum_dtype: strategy.options.grad_accum_dtype
  overlap_comm: strategy.options.overlap_comm
  gradient_checkpointing_use_reentrant: workload.reentrant
  ds_tensor_parallel_size: strategy.tp
  ring_attn_size: strategy.cp
  lora_rank: workload.lora.rank
switches:
  param_dtype=bf16: {workload.precision: bf16-mixed}
  param_dtype=fp16: {workload.precision: fp16-mixed, strategy.load_dtype: fp16}
  bf16: {workload.precision: bf16-mixed}
  gradient_checkpointing: {workload.checkpointing: full}
  adam_offload: {strategy.offload.optimizer: cpu}
  flash_attn: {workload.attention: flash}
  attn_implementation=eager: {workload.attention: eager}
  attn_implementation=sdpa: {workload.attention: sdpa}
  attn_implementation=*flash*: {workload.attention: flash}
  use_liger_kernel: {workload.kernels: fused}
  load_in_4bit: {workload.quantize: nf4}
  optim=muon: {workload.optimizer: muon}
  optim=adam: {}
unmodelled: reward.model_name_or_path critic.model_name_or_path
minor: '*deepcompile *full_determinism* *rollout_batch_size rollout.*batch_size *enforce_eager *head_stride *dynamic_filtering*'
harmless: >
  ckpt* *_ckpt *_ckpt_* load_checkpoint eval_* max_norm min_lr_ratio l2 adam.* muon.* *packing_samples *lora_alpha data.*
  *pretrain_mode* *_split multiturn *disable_fast_tokenizer use_ms *beta *ipo* *label_smoothing *value_head_prefix *loss
  *loss_enable *loss_type ref_pretrain ref.model_name_or_path *num_nodes *num_gpus_per_node *colocate_* vllm_num_engines
  vllm_sync_* *enable_prefix_caching *num_episodes *_clip* *lambd *gamma *normalize* *n_samples_per_prompt *kl_* algo.*
  *remote_url prompt_* no_advantage_std_norm reward.overlong_* rollout.top_p rollout.temperature actor.loss_agg_mode perf
writes:
  workload.grad_accum: {}
  workload.checkpointing=full: {gradient_checkpointing: true}
  workload.checkpointing=none: {gradient_checkpointing: false}
  workload.kernels=fused: {use_liger_kernel: true}
  workload.quantize=nf4: {load_in_4bit: true}
  workload.rollout.sleep=true: {vllm_enable_sleep: true}
  workload.rollout.gpu_memory_utilization: {vllm_gpu_memory_utilization: "{}"}
  deepspeed strategy.offload.optimizer=cpu: {adam_offload: true}
  deepspeed strategy.offload.optimizer=none: {adam_offload: false}
