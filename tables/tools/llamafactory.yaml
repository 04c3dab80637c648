# LLaMA-Factory 0.8.3 and 0.9.5, hparams/ and launcher.py.
name: LLaMA-Factory
trainer: llamafactory
extends: trainer
has_own_options: false
signs: finetuning_type cutoff_len lora_target pref_loss enable_liger_kernel quantization_bit+template pure_bf16
defaults: {finetuning_type: lora, cutoff_len: 2048, lora_r: 8, lora_dropout: 0, lora_target: all}
assumes_distributed: {allocator.expandable_segments: true}
reads: {freeze_vision_tower: workload.freeze_vision}
switches:
  enable_liger_kernel: {workload.kernels: fused, workload.loss: fused_linear}
  flash_attn=fa*: {workload.attention: flash}
  flash_attn=true: {workload.attention: flash}
  flash_attn=sdpa: {workload.attention: sdpa}
  flash_attn=disabled: {workload.attention: eager}
  flash_attn=off: {workload.attention: eager}
  flash_attn=auto: {}
  use_unsloth_gc: {strategy.offload.activations: cpu}
  use_muon: {workload.optimizer: muon}
  fp8: {workload.precision: fp8-mixed}
hides: max_length max_new_tokens
unmodelled: ref_model_quantization_bit
minor: >
  upcast_* double_quantization=false quantization_method shift_attn compute_accuracy use_v1_kernels fp8_* resize_vocab
  use_*_loss train_from_scratch freeze_multi_modal_projector=false train_mm_proj_only use_llama_pro
harmless: >
  stage=sft data_shared_file_system eval_dataset train_on_prompt mask_history buffer_size mix_strategy interleave_probs preprocessing_*
  eval_num_beams ignore_pad_token_for_loss val_size eval_on_each_dataset tool_format default_system *_thinking task
  lang n_shot download_mode loraplus_* pissa_* create_new_adapter module_dropout oft_* pref_* dpo_* kto_* simpo_*
  ppo_* ld_alpha galore_* apollo_* badam_* *_alpha disable_shuffling early_stopping_steps do_sample num_beams
  length_penalty adapter_* add_tokens new_special_tokens_config rope_scaling infer_* use_kv_cache print_param_status
  quantization_type double_quantization quantization_method=b* image_* video_* audio_* crop_to_patches
  use_audio_in_video export_* vllm_* sglang_* kt_* ray_* master_* *profiler* profile_modules visual_inputs
  reward_model_type freeze_multi_modal_projector freeze_trainable_* freeze_extra_modules ref_model_adapters
writes:
  workload.checkpointing=full: {disable_gradient_checkpointing: false}
  workload.checkpointing=none: {disable_gradient_checkpointing: true, gradient_checkpointing: null}
  workload.kernels=fused: {enable_liger_kernel: true}
  workload.loss=fused_linear: {enable_liger_kernel: true}
  workload.attention: {flash_attn: sdpa}
  workload.precision=bf16: {pure_bf16: true}
  workload.quantize=nf4: {quantization_bit: 4}
  workload.lora.rank: {finetuning_type: lora, lora_rank: "{}"}
  workload.packing=true: {packing: true}
  strategy.offload.activations=cpu: {use_unsloth_gc: true}
  strategy.offload.activations=none: {use_unsloth_gc: false}
