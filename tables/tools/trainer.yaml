# transformers 4.46 and 5.27, training_args.py, and the arguments of its example scripts.
# sim/import/recipes/trainer.cpp reads the options that scripts spell in several ways.
name: Trainer
trainer: transformers
extends: common
has_own_options: true
takes_deepspeed_file: true
signs: >
  model_name_or_path output_dir per_device_train_batch_size per_gpu_train_batch_size num_train_epochs
  gradient_accumulation_steps gradient_checkpointing fsdp do_train
defaults: {per_device_train_batch_size: 8, per_device_eval_batch_size: 8, lora_r: 16, lora_dropout: 0.05}
switches:
  activation_checkpointing: {workload.checkpointing: full}
  adafactor: {workload.optimizer: adafactor}
  torchdynamo=inductor: {workload.kernels: compiled}
unmodelled: >
  auto_find_batch_size parallelism_config label_smoothing_factor predict_with_generate split_batches use_dora
  use_cpu no_cuda optim_target_modules activation_checkpointing_kwargs liger_kernel_config lora_target_parameters
suspect: >
  *batch* *bsz* *_bs bs *_len *_length *seqlen* *context* *offload* *shard* *zero* *fsdp* *deepspeed* *parallel*
  *checkpointing* *recompute* *precision* *dtype* *quant* *bit *bits *lora* *peft* *freeze* *frozen* *trainable*
  tune_* *layers* *hidden* *flash* *attn* *attention* *unsloth* *pixels *frames *resolution *image_size
  *teacher* *galore* *device_map *compile*
minor: >
  optim_args accelerator_config torch_compile_mode torch_empty_cache_steps ddp_static_graph full_determinism
  bf16_full_eval fp16_full_eval eval_do_concat_batches eval_use_gather_object jit_mode_eval past_index
harmless: >
  overwrite_* do_train eval_steps eval_delay eval_on_start disable_tqdm load_best_model_at_end metric_for_best_model
  greater_is_better dataloader_* validation_* max_train_samples max_predict_samples remove_unused_columns label_names
  token use_fast_tokenizer ddp_backend ignore_data_skip skip_memory_metrics include_* average_tokens_across_devices
  lora_alpha lora_bias group_by_length length_column_name train_sampling_strategy sortish_sampler plot_loss debug
  neftune_noise_alpha enable_jit_checkpoint restore_callback_states_from_checkpoint generation_* dispatch_batches
  fp16_opt_level fp16_backend half_precision_backend use_legacy_prediction_loop ray_scope poly_power config_name
  streaming keep_linebreaks low_cpu_mem_usage pad_to_max_length lazy_preprocess use_rslora
writes:
  workload.micro_batch: {per_device_train_batch_size: "{}"}
  workload.grad_accum: {gradient_accumulation_steps: "{}"}
  workload.checkpointing=full: {gradient_checkpointing: true}
  workload.checkpointing=none: {gradient_checkpointing: false}
  workload.kernels=fused: {use_liger_kernel: true}
  workload.kernels=compiled: {torch_compile: true}
  workload.loss=fused_linear: {use_liger_kernel: true}
  workload.optimizer_impl=fused: {optim: adamw_torch_fused}
  workload.optimizer=adamw-8bit: {optim: adamw_bnb_8bit}
  workload.precision=bf16-mixed: {bf16: true}
  workload.precision=fp16-mixed: {fp16: true}
  workload.eval.micro_batch: {per_device_eval_batch_size: "{}"}
  workload.eval.accumulation_steps: {eval_accumulation_steps: "{}"}
  ddp strategy.framework: {deepspeed: null, fsdp: null, fsdp_config: null}
  deepspeed strategy.framework: {fsdp: null, fsdp_config: null}
  fsdp2 strategy.framework: {deepspeed: null, fsdp: "{fsdp}"}
  fsdp? strategy.sharding: {fsdp: "{fsdp}"}
  fsdp? strategy.offload.params: {fsdp: "{fsdp}"}
  fsdp? strategy.offload.optimizer: {}
  ddp strategy.options.bucket_cap_mb: {ddp_bucket_cap_mb: "{}"}
