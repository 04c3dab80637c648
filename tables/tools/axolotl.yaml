# axolotl 0.9 and 0.21, utils/schemas/ and integrations/*/args.py.
name: axolotl
trainer: axolotl
extends: trainer
has_own_options: false
signs: adapter base_model+sequence_len base_model+datasets base_model+micro_batch_size sample_packing
aliases:
  {base_model: model_name_or_path, optimizer: optim, sequence_parallel_degree: context_parallel_size,
   eval_batch_size: per_device_eval_batch_size, bfloat16: bf16, float16: fp16}
defaults:
  {per_device_train_batch_size: 1, per_device_eval_batch_size: 1, sequence_len: 512, bf16: auto, lora_r: 8,
   lora_dropout: 0, vllm_mode: server, max_completion_length: 256, vllm_gpu_memory_utilization: 0.9}
assumes: {allocator.expandable_segments: true}
reads:
  tensor_parallel_size: strategy.tp
  context_parallel_size: strategy.cp
  expert_parallel_size: strategy.ep
switches:
  liger_rms_norm: {workload.kernels: fused}
  liger_glu_activation: {workload.kernels: fused}
  liger_swiglu: {workload.kernels: fused}
  liger_cross_entropy: {workload.loss: fused}
  flash_attn_cross_entropy: {workload.loss: fused}
  chunked_cross_entropy: {workload.loss: chunked}
  liger_fused_linear_cross_entropy: {workload.loss: fused_linear}
  cut_cross_entropy: {workload.loss: fused_linear}
  dpo_use_liger_kernel: {workload.loss: fused_linear}
  eager_attention: {workload.attention: eager}
  sdp_attention: {workload.attention: sdpa}
  xformers_attention: {workload.attention: flash}
  flex_attention: {workload.attention: flash}
  fp8: {workload.precision: fp8-mixed}
  selective_checkpointing: {workload.checkpointing: selective}
  reward_model: {workload.objective: pairwise, workload.head: classification}
  gptq: {workload.quantize: int4}
  qlora_sharded_model_loading: {strategy.init: rank0}
hides: model_type max_prompt_len
unmodelled: eval_sequence_len
minor: >
  lora_*_kernel unsloth_* flash_attn_* sage_attention s2_attention ring_attn_func heads_k_stride torch_compile_*
  use_kernels use_scattermoe use_sonicmoe experts_implementation fp8_* fp32_norm* embeddings_skip_upcast
  lora_fp32_gradients resize_token_embeddings_to_32x gc_*steps bnb_config_kwargs expert_parallel_* deepcompile relora*
  peft_autocast_adapter_dtype cut_cross_entropy_* chunked_cross_entropy_num_chunks generate_samples do_*_eval
  lora_on_cpu fsdp_final_state_dict_type sync_ref_model
harmless: >
  strict *_derived_model *_resume_from_checkpoints mean_resizing_embeddings shrink_embeddings num_labels dpo_* kto_*
  orpo_alpha simpo_gamma cpo_alpha rpo_alpha rl_beta beta *datasets *_dataset skip_prepare_dataset hf_* ddp device
  loss_watchdog_* excess_length_strategy min_sample_len sample_packing_* eval_sample_packing pad_to_* val_set_size
  curriculum_sampling multipack_* batch_flattening pretrain* streaming_* flex_attn_compile_kwargs tokens eot_tokens
  added_tokens_overrides evals_per_epoch early_stopping_patience *profiler* default_system_message
  fix_untrained_tokens base_model_config processor_* experimental_skip_move_to_device lora_fan_in_fan_out loraplus_*
  peft_use_rslora peft_init_lora_weights peft_ensure_weight_tying merge_* train_on_inputs cosine_* eval_table_*
  eval_max_new_tokens eval_causal_lm_metrics *_coefficient jagged_* gradio_* use_ray ray_* resources_per_worker *otel_* image_* noisy_embedding_alpha
  type_of_model revision_of_model liger_* lm_eval_* vllm reward_* rope_scaling model_quantization_config
  grokfast_* gpu_memory_limit max_memory cut_cross_entropy scale_rewards loss_type epsilon* num_completions_to_print
  mask_truncated_completions ref_model_*
writes:
  workload.micro_batch: {micro_batch_size: "{}"}
  workload.attention: {sdp_attention: true, eager_attention: null}
  workload.kernels=fused:
    {+plugins: axolotl.integrations.liger.LigerPlugin, liger_rope: true, liger_rms_norm: true, liger_glu_activation: true}
  workload.loss=fused_linear: {+plugins: axolotl.integrations.liger.LigerPlugin, liger_fused_linear_cross_entropy: true}
  workload.optimizer_impl=fused: {optimizer: adamw_torch_fused}
  workload.optimizer=adamw-8bit: {optimizer: adamw_bnb_8bit}
  workload.quantize=nf4: {adapter: qlora, load_in_4bit: true, load_in_8bit: null}
  workload.lora.rank: {adapter: lora, lora_r: "{}", lora_alpha: "{}", lora_target_linear: true}
  workload.packing=true: {sample_packing: true}
  workload.reference=none: {precompute_ref_log_probs: true}
  workload.eval.micro_batch: {eval_batch_size: "{}"}
  strategy.offload.activations=cpu: {activation_offloading: true}
  strategy.offload.activations=none: {activation_offloading: false}
  fsdp2 strategy.framework:
    {deepspeed: null, fsdp: null, fsdp_version: 2, fsdp_config.auto_wrap_policy: TRANSFORMER_BASED_WRAP}
  fsdp2 strategy.sharding=full: {fsdp_config.reshard_after_forward: true}
  fsdp2 strategy.sharding=grad_op: {fsdp_config.reshard_after_forward: false}
  fsdp1 strategy.sharding=*: {}
  fsdp? strategy.offload.params=cpu: {fsdp_config.offload_params: true}
  fsdp? strategy.offload.params=none: {fsdp_config.offload_params: false}
  fsdp? strategy.offload.optimizer: {}
