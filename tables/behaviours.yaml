# Where trainers and releases differ. Each entry is a flag of `Behaviours`, which
# sim/software/behaviours.hpp explains. A flag is on if any of its rows matches, and a row matches if
# all its conditions do. A source that begins with "ran" was measured with tools/reference.

# ------------------------------------------------------------------------------------------ loops
loop_chooses_checkpointing:
  - trainer: [transformers, trl, llamafactory, axolotl, swift, openrlhf, verl, torchtune, torchtitan, litgpt, lightning]
    source: each passes use_reentrant itself, or leaves it to transformers
reentrant_checkpointing:
  - {trainer: [none, transformers, trl], transformers: "<5", source: "ran; modeling_utils.py, gradient_checkpointing_enable"}
  - {trainer: [llamafactory], source: "LLaMA-Factory 0.9, hparams/model_args.py, use_reentrant_gc"}
  - {trainer: [axolotl], source: "axolotl 0.21, utils/config, normalize_config"}
  - {trainer: [swift], source: "ms-swift 4.6, trainers/mixin.py; under DDP it is not, so set workload.reentrant"}
builds_cache_in_training:
  - {trainer: [transformers, trl], transformers: "<5", source: "ran; from 5 on, TrainingArguments.use_cache is false"}
keeps_outputs:
  - {trainer: [litgpt], source: "litgpt 0.5, finetune/full.py and pretrain.py: `logits` is a variable of the loop"}
  - {trainer: [openrlhf], source: "OpenRLHF 0.11, trainer/sft_trainer.py: so is `output`"}
autocasts_gathered_weights:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], source: "ran; accelerate, Accelerator.prepare_model"}
upcasts_outputs:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], source: "ran; accelerate, convert_outputs_to_fp32"}
wraps_adapters_apart:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], source: "ran; Trainer gives peft models peft's wrap policy"}
accumulates_without_sync:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], source: "ran; trainer.py, accelerator.no_sync"}
  - {trainer: [litgpt], source: "litgpt 0.5, finetune/full.py, no_backward_sync"}
zero_grad_keeps_memory:
  - {torch: "<2", source: "optim/optimizer.py: set_to_none is true from 2.0 on"}
square_backward_copies:
  - {torch: "<2.16", source: "ran 2.13 and 2.16; FunctionsManual.cpp, pow_backward"}

# ---------------------------------------------------------------------------------------- kernels
flash_attn_is_first_version:
  - {torch: "<2", source: "flash-attn 2.0 came out in 2023-07, four months after torch 2.0"}
sdpa_has_first_flash:
  - {torch: "<2.2", source: "nn/functional.py of 2.1 and 2.2, scaled_dot_product_attention"}
sdpa_prefers_cudnn:
  - {torch: ">=2.10", source: "cuda/sdp_utils.cpp; the wheels have TORCH_CUDNN_SDPA_DEPRIORITIZED to opt out from 2.10 on"}
fusing_leaves_attention:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], source: "liger_kernel, transformers/monkey_patch.py"}
tanh_gelu_is_one_kernel:
  - {trainer: [litgpt], source: "litgpt 0.5, model.py, GptNeoxMLP"}
  - {trainer: [torchtune], source: "torchtune 0.6, models/gemma/_component_builders.py"}
  - {trainer: [megatron], source: "its MLP calls F.gelu, or fuses it with the bias"}
loads_kernels_eagerly:
  - {torch: "<1.13", source: "torch/cuda/__init__.py sets CUDA_MODULE_LOADING=LAZY from 1.13 on"}
nf4_matmul_saves_input:
  - {trainer: [none, transformers, trl, llamafactory, axolotl, swift, openrlhf, litgpt, lightning], torch: "<2.4",
     source: "bitsandbytes 0.43.1 and 0.43.2, MatMul4Bit.forward; the latter came out with torch 2.4"}
pins_exact_sizes:
  - {torch: "<1.11", source: "1.11 replaced THCCachingHostAllocator; that the old one did not round is recalled, and was not run"}

# ------------------------------------------------------------------------------------- objectives
tiles_logits:
  - {trainer: [trl], trl: ">=1.15", source: "ran; trainer/utils.py, add_fused_lm_head, and kernels/"}
selects_log_softmax:
  - {trainer: [trl, axolotl, swift], trl: ">=0.15", source: "ran; trainer/utils.py, selective_log_softmax"}
  - {trainer: [openrlhf, verl], source: "log_probs_from_logits and logprobs_from_logits_v2 do the same"}
upcasts_for_log_probs:
  - {trainer: [llamafactory], source: "LLaMA-Factory 0.9, train/dpo/trainer.py, concatenated_forward"}
  - {trainer: [openrlhf], source: "OpenRLHF 0.11, models/actor.py, forward"}
pairs_keep_hidden_states:
  - {trainer: [trl, axolotl], trl: ">=0.19, <0.29", source: "ran; dpo_trainer.py, output_hidden_states"}
teacher_outside_fsdp:
  - {trainer: [trl], source: "ran; distillation_trainer.py, prepare_model(evaluation_mode=True)"}
grpo_penalises_kl:
  - {trainer: [trl, axolotl], trl: "<0.18", source: "grpo_config.py: beta was 0.04"}
  - {trainer: [swift, openrlhf, verl], source: "their beta, init_kl_coef and kl_loss_coef are above 0"}

# ----------------------------------------------------------------------------------- transformers
shifts_logits:
  - {trainer: &may_use_transformers [none, transformers, trl, llamafactory, axolotl, swift, openrlhf, verl, lightning],
     transformers: "<4.49", source: "ran; loss/loss_utils.py, ForCausalLMLoss"}
models_have_own_loss:
  - {trainer: *may_use_transformers, transformers: "<4.46", source: "models/llama/modeling_llama.py, LlamaForCausalLM.forward"}
models_have_own_attention:
  - {trainer: *may_use_transformers, transformers: "<4.49", source: "ran; OPTAttention and GPTNeoXAttention"}
rotation_widens_scores:
  - {trainer: *may_use_transformers, transformers: ">=4.37, <4.45", source: "ran; GPTNeoXRotaryEmbedding, cos_cached"}
masks_packed_sequences:
  - {trainer: [none], transformers: ">=4.53, <5", torch: ">=2.6",
     source: "ran; masking_utils.py, find_packed_sequence_indices. Trainers' batches have a mask, which turns it off"}
repeats_kv_for_sdpa:
  - {trainer: *may_use_transformers, transformers: "<4.54", source: "ran; integrations/sdpa_attention.py, use_gqa_in_sdpa"}
  - {torch: "<2.5", source: "scaled_dot_product_attention has enable_gqa from 2.5 on"}
copies_position_bias:
  - {transformers: ">=5.20", source: "ran; integrations/sdpa_attention.py, create_position_bias_mask"}
sdpa_refuses_softcap:
  - {trainer: *may_use_transformers, transformers: ">=5.21", source: "ran; models/gemma2/modeling_gemma2.py, _supports_sdpa"}
loops_over_experts:
  - {trainer: *may_use_transformers, transformers: "<5", source: "ran; models/mixtral/modeling_mixtral.py, MixtralSparseMoeBlock"}
experts_save_sorted_rows:
  - {transformers: ">=5.26", source: "ran; integrations/moe.py, _unsort"}
checkpoints_round_units:
  - {transformers: "<4.52", source: "ran 4.46 and 4.57; GradientCheckpointingLayer came with 4.52"}
maps_checkpoint:
  - trainer: [none, transformers, trl, llamafactory, axolotl, swift, openrlhf, verl]
    transformers: ">=4.43"
    source: ran; modeling_utils.py, from_pretrained assigns the file's tensors instead of copying them
  - {trainer: [torchtune], source: "torchtune 0.6, training/checkpointing/_utils.py, safe_torch_load"}
balances_by_largest_leaf:
  - {transformers: ">=5", source: "ran; integrations/accelerate.py, get_balanced_memory"}
followers_fill_weights:
  - {transformers: ">=5.1, <5.23", source: "ran; modeling_utils.py, _move_missing_keys_from_meta_to_device"}

# ------------------------------------------------------------------------------------------ FSDP2
fsdp2_reduces_in_stored_dtype:
  - {trainer: [none], torch: ">=2.15", source: "ran; _fully_shard/_fsdp_param.py. Trainers name the dtype"}
fsdp2_frees_before_copy_out:
  - {torch: ">=2.15", source: "ran; _fully_shard/_fsdp_param_group.py, wait_for_unshard"}
fsdp2_wraps_ends:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], accelerate: ">=1.14", source: "ran; utils/fsdp_utils.py, fsdp2_prepare_model"}
fsdp2_reshards_root:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], accelerate: "<1.14", torch: ">=2.8",
     source: "ran torch 2.9 and 2.12; fsdp2_prepare_model passes the root reshard_after_forward, which then holds for it"}
fsdp2_skips_autocast:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], accelerate: ">=1.8", source: "ran; _prepare_fsdp2 does not call prepare_model"}
fsdp2_upcasts_whole_model:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], accelerate: "<1.13", source: "ran; fsdp2_prepare_model"}
fsdp2_holds_loaded_weights:
  - {trainer: [transformers, trl, llamafactory, axolotl, swift], source: "ran; fsdp2_prepare_model, original_sd"}

# -------------------------------------------------------------------------------------- DeepSpeed
# The files are in runtime/zero; without a name, the file is stage_1_and_2.py.
zero_flattens_on_gpu:
  - {deepspeed: ">=0.18.7", source: "ran; __init__"}
zero_clones_partition:
  - {deepspeed: ">=0.18.3", source: "ran; __init__, weights_partition"}
zero_buckets_at_first_gradient:
  - {deepspeed: ">=0.17.2", source: "ran; backward_prologue, later setup_buckets"}
zero_counts_reducing_passes:
  - {deepspeed: ">=0.16.5", source: "ran; ready_for_gradients"}
zero_uploads_masters:
  - {deepspeed: ">=0.14.1, <0.17", source: "ran; step"}
zero_stages_weights:
  - {deepspeed: ">=0.17", source: "ran; param_buffer_of_bit16_for_cpu_offload_groups"}
zero_accumulates_in_partition:
  - {deepspeed: ">=0.20", source: "ran; _get_cpu_offload_accumulator_slice"}
zero_offloads_every_sum:
  - {deepspeed: ">=0.19", source: "ran; async_accumulate_grad_in_cpu_via_gpu"}
zero_checks_overflow_in_fp32:
  - {deepspeed: ">=0.13.3, <0.19.6", source: "ran; _has_inf_or_nan"}
zero_reduces_to_owners:
  - {deepspeed: "<0.12.4", source: "average_tensor; use_multi_rank_bucket_allreduce came with 0.12.4"}
zero0_takes_bf16_optimizer:
  - {deepspeed: ">=0.12.5, <0.18.5", source: "ran; engine.py, _do_optimizer_sanity_check"}
zero0_sums_in_fp32:
  - {deepspeed: "<0.17.6", source: "ran 0.14.4; engine.py, get_data_types"}
bf16_optimizer_frees_gradients:
  - {deepspeed: "<0.12.6", source: "bf16_optimizer.py, clear_lp_grads"}
  - {deepspeed: ">=0.14.2, <0.16.5", source: "ran 0.14.4; the same"}
zero3_pins_masters:
  - {deepspeed: ">=0.20", source: "ran; stage3.py, _create_fp32_partitions"}
zero3_keeps_adapter_dtype:
  - {deepspeed: ">=0.19.2", source: "ran; engine.py, _cast_module_mixed_precision"}
zero3_casts_offloaded_adapters:
  - {deepspeed: ">=0.20", source: "ran 0.19.6 and 0.20.3"}
zero3_reduces_in_adapter_dtype:
  - {deepspeed: ">=0.20", source: "ran 0.19.6 and 0.20.3"}
zero3_keeps_embedding:
  - {deepspeed: "<0.19.3", source: "ran; parameter_offload.py, release_backward_leftovers"}
zero3_recounts_at_forward:
  - {deepspeed: ">=0.15.4", source: "ran; parameter_offload.py, _start_of_forward_hook"}
zero3_always_replaces_linear:
  - {deepspeed: ">=0.19.4", source: "ran 0.18.9 and 0.19.6; partition_parameters.py, _enable_mem_efficient_linear"}
zero3_holds_recomputed_weights:
  - {deepspeed: ">=0.19.3", source: "ran; partitioned_param_coordinator.py, update_recompute_parameters"}
zero3_has_default_leaves:
  - {deepspeed: ">=0.18", source: "ran; leaf_module_config.py, DEFAULT_LEAF_MODULE_CLASSES"}
zero3_blocks_on_gathers:
  - {deepspeed: "<0.6", source: "read in 0.3.13 to 0.5.10; stage3.py, PartitionedParameterCoordinator"}
zero3_reduces_each_gradient:
  - {deepspeed: "<0.6", source: "stage3.py, reduce_ipg_grads and partition_previous_reduced_grads"}
zero3_checks_each_gradient:
  - {deepspeed: "<0.9.4", source: "stage3.py, partition_grads"}
