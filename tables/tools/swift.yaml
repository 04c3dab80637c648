# ms-swift 3.5 and 4.6, arguments/ and trainers/arguments.py, with the old names of 2.6.
name: ms-swift
trainer: swift
extends: trainer
has_own_options: false
signs: train_type tuner_type sft_type split_dataset_ratio model_author model+dataset
aliases:
  {model: model_name_or_path, model_id_or_path: model_name_or_path, batch_size: per_device_train_batch_size,
   eval_batch_size: per_device_eval_batch_size, tensor_parallel_size: vllm_tensor_parallel_size}
defaults:
  {per_device_train_batch_size: 1, per_device_eval_batch_size: 1, tuner_type: lora, lora_r: 8, target_modules: all,
   gradient_checkpointing: true, bf16: auto, max_completion_length: 512, vllm_gpu_memory_utilization: 0.9}
reads:
  freeze_vit: workload.freeze_vision
  lora_dtype: workload.lora.dtype
  sequence_parallel_size: strategy.cp
  deepspeed_autotp_size: strategy.tp
  zero_hpz_partition_size: strategy.options.zero_hpz_partition_size
switches:
  optimizer=muon*: {workload.optimizer: muon}
  task_type=seq_cls: {workload.head: classification}
  task_type=causal_lm: {}
  device_map=auto: {strategy.framework: device_map}
hides: model_name model_type max_new_tokens
unmodelled: packing_length generation_batch_size steps_per_generation ds3_gather_for_generation=false
minor: >
  bnb_4bit_use_double_quant=false bnb_4bit_quant_storage quant_method experts_impl vit_gradient_checkpointing
  freeze_aligner=false move_model_batches vllm_max_* vllm_enforce_eager vllm_enable_* vllm_limit_mm_per_prompt
  num_iterations async_generate dynamic_sample multi_turn_* max_turns sync_ref_model enable_*_loss eval_use_evalscope
  use_logits_to_keep=false tuner_backend
harmless: >
  adapters ref_adapters external_plugins load_* packing_* lazy_tokenize use_hf ignore_args_error *dataset
  split_dataset_ratio interleave_prob stopping_strategy download_mode columns strict model_author custom_* eval_dataset* channels stream
  num_beams stop_words *logprobs num_labels problem_type rope_scaling max_memory max_model_len init_* system
  truncation_strategy max_pixels norm_bbox padding_* *loss_scale response_prefix *_thinking* add_version
  create_checkpoint_symlink lorap_* lora_alpha lora_bias use_rslora bnb_4bit_* quant_method=bnb tuner_backend=peft
  freeze_aligner beta *alpha *gamma label_smoothing loss_type discopop_tau *_coefficient safe_serialization
  max_shard_size check_model acc_* *metric* callbacks eval_limit eval_generation_config galore_* lisa_step_interval
  epsilon* delta cosine_* repetition_* reward_funcs soft_* overlong_filter max_resample_times scale_rewards
  top_entropy_quantile importance_sampling_level tau_* advantage_* kl_in_reward ref_model_* teacher_model_type
  rollout_importance_* num_generations* completion_length_limit_scope gc_collect_after_offload use_logits_to_keep
  ds3_gather_for_generation vllm_server_* vllm_disable_* num_infer_workers vllm_device vllm_mm_processor_cache_gb
writes:
  workload.attention: {attn_impl: sdpa}
  workload.precision=bf16: {torch_dtype: bfloat16}
  strategy.load_dtype=bf16: {torch_dtype: bfloat16}
  workload.quantize=nf4: {quant_method: bnb, quant_bits: 4}
  workload.lora.rank: {tuner_type: lora, lora_rank: "{}"}
  workload.packing=true: {packing: true}
  workload.rollout.sleep=true: {sleep_level: 1}
  workload.rollout.gpu_memory_utilization: {vllm_gpu_memory_utilization: "{}"}
  workload.rollout.engine=server: {use_vllm: true, vllm_mode: server}
  deepspeed strategy.framework: {fsdp: null, deepspeed: "zero{stage}{offload}"}
  deepspeed strategy.zero_stage: {deepspeed: "zero{stage}{offload}"}
  deepspeed strategy.offload.optimizer: {deepspeed: "zero{stage}{offload}"}
  deepspeed strategy.offload.params: {deepspeed: "zero{stage}{offload}"}
  fsdp2 strategy.framework: {deepspeed: null, fsdp: fsdp2}
  fsdp? strategy.sharding: {}
  fsdp? strategy.offload.params: {}
  fsdp? strategy.offload.optimizer: {}
