// What the job's libraries do, where they differ from one another.
//
// The model asks what happens, never which library runs:
//
//   if (scenario.behaviours.reentrant_checkpointing) ...
//
// so that a library which does the same needs no change there. tables/behaviours.yaml sets the
// flags that depend on the trainer and the versions, the framework's `set_behaviours` sets its own,
// and keys such as `workload.reentrant` have the last word.
#pragma once

#include <cstdint>

#include "sim/software/host_work.hpp"

namespace shardsim {

/// Whose implementation of the layers runs.
enum class ModelCode : std::uint8_t { transformers, megatron_core };

/// The loss over logits that tensor parallelism has split along the vocabulary.
enum class ParallelLoss : std::uint8_t {
  vocab_parallel,  ///< Megatron's vocab_parallel_cross_entropy, which DeepSpeed's recipes copy.
  dtensor          ///< torch.distributed.tensor.parallel.loss_parallel.
};

struct Behaviours {
  HostWork host_work;
  ModelCode model_code = ModelCode::transformers;
  ParallelLoss parallel_loss = ParallelLoss::vocab_parallel;
  /// A checkpoint repeats its layer's whole forward, and makes the layer's input a leaf.
  bool reentrant_checkpointing = false;
  /// A hook on each frozen layer holds the layer's input until backward ends.
  bool holds_frozen_layer_inputs = false;
  /// Frozen weights in the layers need gradients all the same, so their operators save their
  /// inputs.
  bool frozen_weights_need_gradients = false;
  /// `F.linear` is replaced by a function that always saves its input.
  bool replaces_linear = false;
  /// The transpose that `F.linear` saves keeps a weight that the framework has released.
  bool linear_keeps_weight = false;
  /// In its first forward an adapter shows its fp32 shard, to whose dtype peft casts its input, so
  /// it saves a copy of that. Here the whole first step does so, unless it generates first.
  bool adapters_start_in_fp32 = false;
  /// Under mixed precision, frozen weights are kept in fp32 whatever they were loaded in.
  bool upcasts_frozen_weights = false;
  /// The gathered weights' dtype is all that mixed precision or `autocast` changes.
  bool skips_autocast = false;
  /// A framework that casts the model casts its adapters too.
  bool casts_adapters = true;
  /// Matmuls add weight gradients straight into the framework's buffer.
  bool gradients_in_place = false;
  /// The scales of a quantised weight are part of it, and so are sharded with it.
  bool scales_inside_quantized_weight = false;
  /// Each batch norm is wrapped by itself, and runs in fp32.
  bool fp32_batch_norm_units = false;
  /// Offloaded activations wait in page-locked memory.
  bool pins_offloaded_activations = true;
  /// Modules without parameters have hooks too.
  bool hooks_every_module = false;

  // These come from tables/behaviours.yaml, which gives the releases and the source of each.

  /// The loop chooses the kind of checkpointing itself, whatever the framework.
  bool loop_chooses_checkpointing = false;
  /// A training forward fills a KV cache, unless the config or checkpointing rules it out.
  bool builds_cache_in_training = false;
  /// The loop holds the model's output, logits included, until the next forward returns.
  bool keeps_outputs = false;
  /// Mixed precision runs under autocast even where the framework gathers 16-bit weights.
  bool autocasts_gathered_weights = false;
  /// Under autocast, the model's outputs are converted to fp32 as forward returns.
  bool upcasts_outputs = false;
  /// FSDP1 makes each adapter a unit of its own, even with `use_orig_params`.
  bool wraps_adapters_apart = false;
  /// The loop runs all micro-batches but the last under `no_sync`, even with FSDP.
  bool accumulates_without_sync = false;
  /// Losses project one tile of tokens and classes at a time, and again in backward.
  bool tiles_logits = false;
  /// Log-probabilities are taken a sequence at a time, and in fp32 without a log-softmax.
  bool selects_log_softmax = false;
  /// The logits are converted to fp32 before that.
  bool upcasts_for_log_probs = false;
  /// DPO asks the model for every layer's output, which lives until its forward returns.
  bool pairs_keep_hidden_states = false;
  /// Under FSDP a teacher is whole on every GPU.
  bool teacher_outside_fsdp = false;
  /// GRPO has a KL term, and so a reference, unless told otherwise.
  bool grpo_penalises_kl = false;
  /// The causal loss copies all logits but the last, instead of shifting the labels. Only
  /// Llama's relatives upcast them first.
  bool shifts_logits = false;
  /// Llama's relatives do so in the model, which then returns the fp32 copy in place of the logits.
  bool models_have_own_loss = false;
  /// In eager attention GPT-NeoX does not upcast the softmax, and OPT only from fp16. OPT also
  /// clamps the scores.
  bool models_have_own_attention = false;
  /// GPT-NeoX keeps its angles in fp32, and so its eager attention scores are fp32 too.
  bool rotation_widens_scores = false;
  /// Without a padding mask or a cache, every sample gets a mask that would part packed sequences,
  /// whether or not there are any. It keeps sdpa from its flash kernel.
  bool masks_packed_sequences = false;
  /// Grouped keys and values are copied for every query head before sdpa.
  bool repeats_kv_for_sdpa = false;
  /// A position bias is made contiguous, which lets sdpa take its memory-efficient kernel.
  bool copies_position_bias = false;
  /// A model that caps its attention scores cannot use sdpa, which earlier ran without the cap.
  bool sdpa_refuses_softcap = false;
  /// A mixture of experts runs one expert after another in Python, and waits for each one's tokens.
  bool loops_over_experts = false;
  /// A mixture of experts saves its experts' output twice: sorted by expert, and by token.
  bool experts_save_sorted_rows = false;
  /// The model checkpoints a layer's call, and so its FSDP wrapper too.
  bool checkpoints_round_units = false;
  /// `zero_grad` fills the gradients with zeros instead of freeing them.
  bool zero_grad_keeps_memory = false;
  /// The backward of a square takes its input to the power of one, which makes a copy.
  bool square_backward_copies = false;
  /// `attention: flash` is FlashAttention-1, or its Triton version.
  bool flash_attn_is_first_version = false;
  /// SDPA's fused kernels are of that generation too.
  bool sdpa_has_first_flash = false;
  /// SDPA takes cuDNN's kernel on the GPUs where that is the faster.
  bool sdpa_prefers_cudnn = false;
  /// `kernels: fused` means Liger's, which has no attention of its own.
  bool fusing_leaves_attention = false;
  /// The model's code calls `F.gelu` for the tanh form, where transformers writes out the formula.
  bool tanh_gelu_is_one_kernel = false;
  /// The CUDA context holds every kernel of every library, used or not.
  bool loads_kernels_eagerly = false;
  /// bitsandbytes' 4-bit matmul keeps its input for backward, although it does not need it.
  bool nf4_matmul_saves_input = false;
  /// Pinned host memory is not rounded up to a power of two.
  bool pins_exact_sizes = false;
  /// Weights that need no conversion stay in the checkpoint's mapped file.
  bool maps_checkpoint = false;
  /// `device_map="auto"` leaves each GPU room for the largest module, not for an average one.
  bool balances_by_largest_leaf = false;
  /// Where one rank loads the model, the others fill a copy with zeros on the host.
  bool followers_fill_weights = false;
  /// FSDP2 reduces in the shards' dtype by default, not in the gathered weights'.
  bool fsdp2_reduces_in_stored_dtype = false;
  /// FSDP2 frees the last unit's all-gather output before it copies the next one's out, not after.
  bool fsdp2_frees_before_copy_out = false;
  /// The embedding is a unit of its own, and so is the last norm with the head.
  bool fsdp2_wraps_ends = false;
  /// The root is resharded after forward too, and gathered again for backward.
  bool fsdp2_reshards_root = false;
  /// Mixed precision is only FSDP2's own: nothing autocasts, or converts the outputs.
  bool fsdp2_skips_autocast = false;
  /// Mixed precision makes the shards of frozen weights fp32 too.
  bool fsdp2_upcasts_whole_model = false;
  /// The loaded weights stay on the host until the whole model is sharded.
  bool fsdp2_holds_loaded_weights = false;
  /// ZeRO-1 and 2 flatten the weights on the GPU if a second copy fits there.
  bool zero_flattens_on_gpu = false;
  /// They clone their partition on the GPU before they make its master copy.
  bool zero_clones_partition = false;
  /// They allocate their buckets at a backward's first gradient, not at its start.
  bool zero_buckets_at_first_gradient = false;
  /// Their count of micro-batches leaves out those that do not reduce, so ZeRO-1's is always the
  /// first.
  bool zero_counts_reducing_passes = false;
  /// With offload, they upload the updated master weights and cast them on the GPU.
  bool zero_uploads_masters = false;
  /// With offload, they cast the updated weights into a host buffer that they keep.
  bool zero_stages_weights = false;
  /// With offload, they accumulate in one host buffer of the partition's size.
  bool zero_accumulates_in_partition = false;
  /// With offload, ZeRO-2 downloads the running sum after every micro-batch, and ZeRO-1 keeps
  /// none. Earlier releases download only the first, and give ZeRO-1 a sum too.
  bool zero_offloads_every_sum = false;
  /// With offload, they look for infinities in an fp32 copy of each gradient.
  bool zero_checks_overflow_in_fp32 = false;
  /// They reduce each slice of a bucket to its owner, instead of all-reducing it.
  bool zero_reduces_to_owners = false;
  /// Stage 0 in bf16 runs BF16_Optimizer, which shards the optimizer's state.
  bool zero0_takes_bf16_optimizer = false;
  /// That optimizer then accumulates gradients in fp32.
  bool zero0_sums_in_fp32 = false;
  /// It frees the bf16 gradients as each backward starts, instead of zeroing them.
  bool bf16_optimizer_frees_gradients = false;
  /// ZeRO-3 pins offloaded master weights.
  bool zero3_pins_masters = false;
  /// Under zero.Init, adapters stay in their own dtype instead of the model's.
  bool zero3_keeps_adapter_dtype = false;
  /// But not if the parameters are offloaded.
  bool zero3_casts_offloaded_adapters = false;
  /// Their gradients are then reduced and accumulated in that dtype too.
  bool zero3_reduces_in_adapter_dtype = false;
  /// ZeRO-3 leaves the embedding gathered after backward.
  bool zero3_keeps_embedding = false;
  /// ZeRO-3 restarts its count of gathered elements at each forward, not only after backward.
  bool zero3_recounts_at_forward = false;
  /// It puts its own function in the place of `F.linear` even without zero.Init.
  bool zero3_always_replaces_linear = false;
  /// Frozen weights that a recomputation uses stay until the module that started it has run its
  /// backward. Then they all go, even those that backward still needs.
  bool zero3_holds_recomputed_weights = false;
  /// It gathers the router and all experts of some well-known mixtures together.
  bool zero3_has_default_leaves = false;
  /// ZeRO-3 gathers each weight by itself, prefetches one bucket at a time, and waits for the whole
  /// device before each prefetch and after each gather.
  bool zero3_blocks_on_gathers = false;
  /// It reduce-scatters each gradient by itself, from one of two buckets that exist during
  /// backward, and offloads a running sum only between micro-batches.
  bool zero3_reduces_each_gradient = false;
  /// It looks for infinities in each gradient on the GPU, not in all the shards before the update.
  bool zero3_checks_each_gradient = false;

  bool operator==(const Behaviours&) const = default;
};

}  // namespace shardsim
