# megatron-core 0.21, training/arguments.py and the config classes that it makes options of.
# sim/import/recipes/megatron_model.cpp reads the model's shape.
name: Megatron-LM
trainer: megatron
extends: common
bare_switches: true
signs: tensor_model_parallel_size pipeline_model_parallel_size micro_batch_size+num_layers
aliases:
  {model_parallel_size: tensor_model_parallel_size, encoder_num_layers: num_layers, encoder_seq_length: seq_length,
   virtual_pipeline_model_parallel_size: num_virtual_stages_per_pipeline_rank, padded_vocab_size: vocab_size}
assumes: {workload.kernels: fused, workload.precision: fp32, strategy.options.moe_token_dispatcher_type: allgather}
reads:
  tensor_model_parallel_size: strategy.tp
  pipeline_model_parallel_size: strategy.pp
  context_parallel_size: strategy.cp
  expert_model_parallel_size: strategy.ep
  sequence_parallel: strategy.sequence_parallel
  num_virtual_stages_per_pipeline_rank: strategy.virtual_stages
  micro_batch_size: workload.micro_batch
  global_batch_size: global_batch
  seq_length: workload.seq_len
  recompute_granularity: workload.checkpointing
  ddp_bucket_size: strategy.options.bucket_size
  overlap_grad_reduce: strategy.options.overlap_grad_reduce
  overlap_param_gather: strategy.options.overlap_param_gather
  tp_comm_overlap: strategy.options.tp_comm_overlap
  cp_comm_type: strategy.options.cp_comm_type
  deepspeed_config: deepspeed
switches:
  fp16: {workload.precision: fp16-mixed}
  bf16: {workload.precision: bf16-mixed}
  fp8_format=*: {workload.precision: fp8-mixed}
  transformer_impl=local: {workload.attention: eager}
  transformer_impl=transformer_engine: {}
  attention_backend=unfused: {workload.attention: eager}
  attention_backend=local: {workload.attention: eager}
  attention_backend=*: {workload.attention: flash}
  use_flash_attn: {workload.attention: flash}
  recompute_activations: {workload.checkpointing: selective}
  checkpoint_activations: {workload.checkpointing: full}
  cross_entropy_loss_fusion: {workload.loss: fused}
  use_distributed_optimizer: {strategy.zero_stage: 1}
  grad_reduce_in_bf16: {strategy.reduce_dtype: bf16}
  num_virtual_stages_per_pipeline_rank: {strategy.pipeline_schedule: interleaved}
  moe_token_dispatcher_type=allgather: {strategy.options.moe_token_dispatcher_type: allgather}
  moe_token_dispatcher_type=*: {strategy.options.moe_token_dispatcher_type: alltoall}
  optimizer=adam: {}
  optimizer=sgd: {workload.optimizer: sgd-momentum}
  optimizer=*muon: {workload.optimizer: muon}
unmodelled: yaml_cfg rampup_batch_size heterogeneous_layers_config_path hybrid_*_pattern mtp_num_layers
minor: >
  no_*_fusion no_persist_layer_norm *_p2p_comm* moe_grouped_gemm moe_permute_fusion moe_router_fusion moe_*deepep*
  moe_shared_expert_overlap moe_router_dtype moe_expert_capacity_factor moe_pad_* *cuda_graph* deterministic_mode
  tp_comm_* *align_* ddp_num_buckets use_nccl_ub use_sharp *wgrad* overlap_* empty_unused_memory_level window_*
  fp8_param_gather fp8_recipe account_for_* decoder_*_pipeline_num_layers pipeline_model_parallel_layout
  microbatch_group_size_per_vp_stage use_tp_pp_dp_mapping fp32_residual_connection fp16_lm_cross_entropy
  use_cpu_initialization use_legacy_models hidden_dropout cross_entropy_fusion_impl reset_attention_mask
harmless: >
  deepspeed zero_stage load* no_load_* no_save_* ckpt_* dist_ckpt* use_dist_ckpt* auto_detect_ckpt_format async_save
  use_checkpoint_* pretrained_checkpoint finetune override_opt_param_scheduler clip_grad sgd_momentum muon_*
  *init_method* no_initialization train_* split mock_data no_mmap_bin_files num_dataset_builder_threads dataloader_*
  eval_* exit_* distributed_* use_mcore_models *loss_scale* hysteresis timing_log_* no_log_* one_logger* profil*
  no_one_logger use_pytorch_profiler record_memory_history straggler_* rerun_* *check_for_* manual_gc* *_epsilon
  rotary_* rope_* use_rope_scaling yarn_* mscale* eod_mask_loss reset_position_ids calculate_per_token_loss
  no_create_attention_mask_in_dataloader apply_query_key_layer_scaling apply_layernorm_1p attention_softmax_in_fp32
  no_query_key_layer_scaling accumulate_allreduce_grads_in_fp32 ddp_average_in_collective fp8_amax_* fp8_margin
  fp8_interval moe_router_* moe_input_jitter_eps moe_per_layer_logging moe_token_drop_policy vocab_extra_ids
  expert_tensor_parallel_size=1 data_parallel_random_init recompute_modules=core_attn recompute_method
  recompute_num_layers openai_gelu no_position_embedding inference_* max_tokens_to_oom enable_experimental
writes:
  workload.grad_accum: {global_batch_size: "{global_batch}"}
  workload.checkpointing=full: {recompute_granularity: full, recompute_method: uniform, recompute_num_layers: 1}
  workload.checkpointing=selective:
    {recompute_granularity: selective, recompute_method: null, recompute_num_layers: null}
  workload.checkpointing=none:
    {recompute_granularity: null, recompute_method: null, recompute_num_layers: null, recompute_activations: null,
     checkpoint_activations: null}
  workload.attention: {use_flash_attn: true}
  workload.precision=bf16-mixed: {bf16: true}
  workload.precision=fp16-mixed: {fp16: true}
  workload.precision=fp8-mixed: {fp8_format: hybrid}
  megatron strategy.zero_stage=1: {use_distributed_optimizer: true}
  megatron strategy.zero_stage=0: {use_distributed_optimizer: false}
  strategy.virtual_stages=1: {num_virtual_stages_per_pipeline_rank: null, num_layers_per_virtual_pipeline_stage: null}
  strategy.virtual_stages: {num_virtual_stages_per_pipeline_rank: "{}", num_layers_per_virtual_pipeline_stage: null}
