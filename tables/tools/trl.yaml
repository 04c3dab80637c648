# TRL 0.9 to 1.21, trainer/*_config.py and scripts/; alignment-handbook 0.3, configs.py.
name: TRL
trainer: trl
extends: trainer
library: trl
signs: >
  use_peft dataset_mixture dataset_mixer dataset_text_field dataset_train_split dataset_test_split dataset_num_proc
  num_generations max_completion_length max_prompt_length reward_funcs use_vllm precompute_ref_log_probs
  lora_task_type completion_only_loss assistant_only_loss teacher_model_name_or_path accelerate_config
aliases: {use_liger_loss: use_liger_kernel}
defaults:
  {bf16: true, gradient_checkpointing: true, max_length: 1024, max_completion_length: 512, vllm_mode: colocate,
   vllm_gpu_memory_utilization: 0.3, loss_type: chunked_nll}
older_defaults:
  - {before: "1.15", options: {loss_type: null, max_completion_length: 256}}
  - {before: "1.0", options: {vllm_mode: server}}
  - {before: "0.26", options: {max_prompt_length: 512}}
  - {before: "0.22", options: {gradient_checkpointing: false}}
  - {before: "0.19", options: {bf16: false}}
switches:
  loss_type=chunked_nll: {workload.loss: chunked}
  loss_type=*: {}
  force_use_ref_model: {workload.reference: copy}
# trl/accelerate_configs
accelerate_configs:
  single_gpu: {distributed_type: "NO"}
  multi_gpu: {distributed_type: MULTI_GPU}
  zero1: {distributed_type: DEEPSPEED, deepspeed_config: {zero_stage: 1}}
  zero2: {distributed_type: DEEPSPEED, deepspeed_config: {zero_stage: 2}}
  zero3: {distributed_type: DEEPSPEED, deepspeed_config: {zero_stage: 3, zero3_save_16bit_model: true}}
  fsdp1:
    distributed_type: FSDP
    fsdp_config: {version: 1, auto_wrap_policy: TRANSFORMER_BASED_WRAP, backward_prefetch: BACKWARD_PRE}
  fsdp2: {distributed_type: FSDP, fsdp_config: {version: 2, auto_wrap_policy: TRANSFORMER_BASED_WRAP}}
unmodelled: >
  reward_model_name_or_path reward_model_path cast_lm_head_to_fp32 generation_batch_size steps_per_generation
  ds3_gather_for_generation=false teacher_model_init_kwargs ref_model_init_kwargs generate_during_eval seq_kd
minor: >
  num_iterations sync_ref_model use_bnb_nested_quant bnb_4bit_quant_storage vllm_max_model_len* vllm_model_impl
  use_transformers_* cache_implementation precompute_ref_batch_size max_tool_calling_iterations use_logits_to_keep
harmless: >
  lora_task_type bnb_4bit_quant_type truncation_* packing_strategy padding_* pad_to_multiple_of eval_packing
  *_only_loss disable_dropout *alpha f_* label_smoothing beta use_weighting discopop_tau ref_model_mixup_alpha
  ref_model_sync_steps num_generations* epsilon* delta sapo_* vespo_* importance_sampling_level reward_funcs
  multi_objective_aggregation scale_rewards mask_truncated_completions top_entropy_quantile *entropy* vllm_*_regex
  vllm_importance_* off_policy_mask_threshold use_bias_correction_kl num_completions_to_print *_coefficient *gamma
  normalize_* reward_clip_range *adapter_name tools ignore_bias_buffers test_split_size text_column
  auto_insert_empty_system_msg num_of_sequences chars_per_token sanity_check ds3_gather_for_generation
  system_prompt benchmarks callbacks cosine_* repetition_* reference_free is_encoder_decoder
writes:
  workload.attention: {attn_implementation: sdpa}
  workload.precision=bf16: {dtype: bfloat16}
  strategy.load_dtype=bf16: {dtype: bfloat16}
  strategy.load_dtype=fp16: {dtype: float16}
  workload.quantize=nf4: {load_in_4bit: true}
  workload.lora.rank: {use_peft: true, lora_r: "{}"}
  strategy.offload.activations=cpu: {activation_offloading: true}
  strategy.offload.activations=none: {activation_offloading: false}
  workload.reference=none: {precompute_ref_log_probs: true}
  workload.packing=true: {packing: true}
  workload.rollout.sleep=true: {vllm_enable_sleep_mode: true}
  workload.rollout.gpu_memory_utilization: {vllm_gpu_memory_utilization: "{}"}
  workload.rollout.engine=server: {use_vllm: true, vllm_mode: server}
