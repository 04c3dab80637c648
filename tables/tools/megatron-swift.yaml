# ms-swift 3.5 and 4.6, megatron/arguments/: `megatron sft`, `pt` and `rlhf`.
name: Megatron-SWIFT
extends: megatron
bare_switches: false
signs: mcore_model model+tensor_model_parallel_size model+expert_model_parallel_size model+recompute_granularity
aliases: {max_length: seq_length, train_type: tuner_type, mcore_model: load}
defaults:
  {micro_batch_size: 1, global_batch_size: 16, use_distributed_optimizer: true, cross_entropy_loss_fusion: true,
   moe_token_dispatcher_type: alltoall, torch_dtype: bfloat16, tuner_type: full, lora_rank: 8, lora_dropout: 0.05,
   target_modules: all}
reads: {model: model, packing: workload.packing, freeze_vit: workload.freeze_vision}
switches:
  torch_dtype=bfloat16: {workload.precision: bf16-mixed}
  torch_dtype=float16: {workload.precision: fp16-mixed}
  torch_dtype=float32: {workload.precision: fp32}
minor: mlp_padding_free vit_* attn_impl
harmless: >
  model_name model_author model_type *dataset split_dataset_ratio system lora_alpha use_rslora merge_lora use_hf
  lazy_tokenize streaming padding_free max_pixels truncation_strategy add_version *_thinking* adapters mcore_adapter
  *_fusion metric_for_best_model greater_is_better data_sharding f_divergence_type
  freeze_aligner moe_grouped_gemm packing_* loss_type beta *_alpha
