// A job as plain typed settings, with every default resolved. docs/scenario.md describes each key.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/base/dtype.hpp"
#include "sim/base/value.hpp"
#include "sim/software/software.hpp"

namespace shardsim {

struct ModelSettings {
  std::string name;  ///< For reports.
  Value document;    ///< A Hugging Face config, a layer graph or a traced graph.
  Value graph;       ///< The traced graph that stands for `document`; null for a built-in model.
  bool operator==(const ModelSettings&) const = default;
};

// ------------------------------------------------------------------------------------- cluster

enum class IntraNode : std::uint8_t { nvswitch, nvlink, pcie };
enum class NetworkKind : std::uint8_t { infiniband, roce, efa, ethernet, nvlink };

struct Straggler {
  int rank = 0;
  double slowdown = 1;
  bool operator==(const Straggler&) const = default;
};

/// docs/studies.md gives the sources of the defaults.
struct Failures {
  double gpu_mtbf_s = 50'000 * 3600.0;
  double restart_s = 600;
  Rate storage_rate = 1'200'000'000;  ///< Of one node.
  bool operator==(const Failures&) const = default;
};

/// What the user wrote over a machine. `sim/topology` fills in the rest.
struct ClusterSettings {
  Value machine;  ///< A topology document, or null.
  Value gpu;      ///< A GPU document, or null.
  std::optional<int> nodes, gpus_per_node, world_size;
  std::optional<IntraNode> intra_node;
  std::optional<bool> p2p;
  std::optional<NetworkKind> network_kind;
  std::optional<double> gbps_per_node;
  std::optional<Bytes> host_memory;
  Value cpu;  ///< A name from tables/cpus.yaml, a mapping of the same columns, or null.
  std::optional<int> cpu_cores, threads_per_rank;
  std::optional<Rate> nvme_read, nvme_write;
  std::optional<Bytes> nvme_capacity;
  std::vector<Straggler> stragglers;
  std::optional<Failures> failures;
  bool operator==(const ClusterSettings&) const = default;
};

// ------------------------------------------------------------------------------------ workload

enum class Mode : std::uint8_t { train, eval, generate };
enum class Objective : std::uint8_t { sft, dpo, pairwise, distill, grpo };
/// Where the reference's log-probabilities come from.
enum class ReferencePolicy : std::uint8_t { automatic, copy, adapters_off, none };
enum class RolloutEngine : std::uint8_t { transformers, vllm, server };
enum class Head : std::uint8_t { usual, causal_lm, masked_lm, classification, question_answering };
enum class Precision : std::uint8_t { fp32, tf32, bf16, fp16, bf16_mixed, fp16_mixed, fp8_mixed };
enum class Autocast : std::uint8_t { none, bf16, fp16 };
enum class Optimizer : std::uint8_t {
  adamw,
  adam,
  sgd,
  sgd_momentum,
  adadelta,
  lion,
  adafactor,
  muon,
  adamw_8bit,
  paged_adamw,
  paged_adamw_8bit
};
enum class OptimizerImpl : std::uint8_t { foreach, fused, loop };
enum class Attention : std::uint8_t { eager, sdpa, flash };
enum class Kernels : std::uint8_t { eager, compiled, fused };
enum class Loss : std::uint8_t { standard, fused, chunked, fused_linear };
enum class Quantize : std::uint8_t { none, nf4, int8, int4, fp8, mxfp4 };

constexpr bool is_mixed(Precision precision) { return precision >= Precision::bf16_mixed; }

/// The dtype of activations that reach a matmul, before any FP8 quantisation.
constexpr Dtype compute_dtype(Precision precision) {
  if (precision == Precision::fp32 || precision == Precision::tf32) return Dtype::fp32;
  return precision == Precision::fp16 || precision == Precision::fp16_mixed ? Dtype::fp16
                                                                            : Dtype::bf16;
}

struct Checkpointing {
  enum class Kind : std::uint8_t { none, full, selective, every, fraction };
  Kind kind = Kind::none;
  int every = 1;
  double fraction = 1;
  bool operator==(const Checkpointing&) const = default;
};

/// One length when `min` equals `max`. Otherwise each sample has its own, from `median` or
/// `lengths` and cut at `max`, or without those each micro-batch draws one evenly.
struct SeqLen {
  Count min = 0, max = 0;  ///< 0 when the scenario gives none.
  std::uint64_t seed = 0;
  Count median = 0;  ///< Of a log-normal distribution.
  double sigma = 1;
  std::vector<Count> lengths;  ///< Sorted and equally likely.
  Value file;                  ///< Of lengths, until the parser has read it.

  [[nodiscard]] bool varies() const { return min != max; }
  [[nodiscard]] bool per_sample() const { return median > 0 || !lengths.empty(); }
  bool operator==(const SeqLen&) const = default;
};

struct Lora {
  Count rank = 8;
  std::vector<std::string> targets{"q_proj", "v_proj"};
  double dropout = 0;
  Dtype dtype = Dtype::fp32;
  std::vector<std::string> modules_to_save;
  bool operator==(const Lora&) const = default;
};

struct Trainable {
  std::vector<std::string> modules;
  int last_layers = 0;
  bool operator==(const Trainable&) const = default;
};

struct Rollout {
  Count prompt_len = 0;  ///< 0 when the scenario gives none.
  RolloutEngine engine = RolloutEngine::transformers;
  double gpu_memory_utilization = 0.3;
  bool sleep = false;
  std::optional<int> tensor_parallel;  ///< Unset: the fewest GPUs whose shares hold the model.
  bool operator==(const Rollout&) const = default;
};

struct Teacher {
  ModelSettings model;  ///< Its document is null unless the job distils.
  Quantize quantize = Quantize::none;
  Count hidden = 0;
  bool operator==(const Teacher&) const = default;
};

struct Images {
  Count per_sample = 1;
  Count height = 0, width = 0;  ///< 0: the vision tower's usual size.
  bool operator==(const Images&) const = default;
};

struct Evaluation {
  Count micro_batch = 1;
  Count samples = 1;  ///< Over all ranks.
  bool keep_logits = false;
  Count accumulation_steps = 0;  ///< 0: kept logits stay on the GPU until the end.
  bool operator==(const Evaluation&) const = default;
};

struct Save {
  bool sharded = false;
  bool to_cpu = true;
  bool rank0_only = true;
  bool optimizer = false;
  bool operator==(const Save&) const = default;
};

struct Workload {
  Mode mode = Mode::train;
  Objective objective = Objective::sft;
  ReferencePolicy reference = ReferencePolicy::automatic;
  ReferencePolicy chosen_reference = ReferencePolicy::none;  ///< What `reference` comes to.
  Teacher teacher;
  std::optional<Rollout> rollout;
  Count micro_batch = 1;
  Count grad_accum = 1;
  std::optional<Count> global_batch;  ///< When set, it decides `grad_accum`.
  SeqLen seq_len;
  bool packing = false;
  std::optional<Count> dataset_samples;
  double epochs = 1;
  std::optional<int> steps;
  Count new_tokens = 0;
  std::optional<Count> target_len;
  std::vector<Count> input_shape;  ///< Empty: the model's own.
  std::optional<Images> images;
  bool freeze_vision = true;
  Head head = Head::usual;
  Precision precision = Precision::bf16_mixed;
  /// Unset: as `precision` and the framework imply.
  std::optional<Autocast> autocast;
  /// What the user said of these three. Code reads `Behaviours`, which takes them into account.
  std::optional<bool> reentrant, use_cache, keep_outputs;
  bool padding = false;
  Optimizer optimizer = Optimizer::adamw;
  std::optional<OptimizerImpl> optimizer_impl;  ///< Unset: the framework's default.
  Attention attention = Attention::sdpa;
  Checkpointing checkpointing;
  Kernels kernels = Kernels::eager;
  Loss loss = Loss::standard;
  std::optional<Lora> lora;
  std::optional<Trainable> trainable;
  Quantize quantize = Quantize::none;
  double routing_imbalance = 1;  ///< The busiest expert rank's tokens over the mean.
  std::optional<Evaluation> eval;
  std::optional<Save> save;

  /// The sequences of one sample: the chosen and the rejected answer make two.
  [[nodiscard]] Count sequences_per_sample() const {
    return objective == Objective::dpo || objective == Objective::pairwise ? 2 : 1;
  }
  bool operator==(const Workload&) const = default;
};

// ------------------------------------------------------------------------------------ strategy

struct FrameworkSpec;  // sim/job/framework_spec.hpp

enum class Sharding : std::uint8_t { full, grad_op, hybrid, hybrid_grad_op, none };
enum class Tier : std::uint8_t { none, cpu, nvme };
enum class Init : std::uint8_t { sharded, rank0, full, device };
enum class Schedule : std::uint8_t { gpipe, one_f_one_b, interleaved };
enum class BackwardPrefetch : std::uint8_t { pre, post, none };
enum class ContextExchange : std::uint8_t { p2p, all_gather, a2a };
enum class TokenDispatcher : std::uint8_t { alltoall, allgather };

constexpr bool is_hybrid(Sharding sharding) {
  return sharding == Sharding::hybrid || sharding == Sharding::hybrid_grad_op;
}

struct Offload {
  Tier params = Tier::none, optimizer = Tier::none, activations = Tier::none;
  bool operator==(const Offload&) const = default;
};

struct Wrap {
  enum class Kind : std::uint8_t { layer, none, min_params };
  Kind kind = Kind::layer;
  Count min_params = 0;
  bool operator==(const Wrap&) const = default;
};

/// The frameworks' own options, under their own names. DeepSpeed's sizes count elements.
struct Options {
  // DDP
  bool gradient_as_bucket_view = false;
  std::optional<double> bucket_cap_mb;  ///< Unset: 1 MiB for the first bucket, then 25.
  bool find_unused_parameters = false;
  bool broadcast_buffers = true;
  // FSDP1
  bool limit_all_gathers = true;
  BackwardPrefetch backward_prefetch = BackwardPrefetch::pre;
  bool forward_prefetch = false;
  bool use_orig_params = false;
  bool sync_module_states = false;
  // FSDP2
  std::optional<bool> reshard_after_forward;  ///< Unset: as `sharding` says, except the root.
  int reshard_to = 0;                         ///< `reshard_after_forward` given as a rank count.
  // FSDP2 and DeepSpeed
  bool pin_memory = true;
  // DeepSpeed
  Count reduce_bucket_size = 500'000'000;
  Count allgather_bucket_size = 500'000'000;
  bool overlap_comm = false;  ///< Defaults to true in stage 3.
  bool contiguous_gradients = true;
  bool use_multi_rank_bucket_allreduce = true;
  bool round_robin_gradients = false;
  bool memory_efficient_linear = true;
  Count sub_group_size = 1'000'000'000;
  Count stage3_prefetch_bucket_size = 50'000'000;
  Count stage3_param_persistence_threshold = 100'000;
  std::optional<Count> stage3_model_persistence_threshold;
  Count stage3_max_live_parameters = 1'000'000'000;
  Count stage3_max_reuse_distance = 1'000'000'000;
  bool stage3_gather_16bit_weights_on_model_save = true;
  int zero_hpz_partition_size = 1;
  bool zero_quantized_weights = false;
  bool zero_quantized_gradients = false;
  std::optional<Dtype> grad_accum_dtype;
  bool bf16_master_weights_and_grads = false;
  bool bf16_optimizer_states = false;
  double gradient_clipping = 1;
  int buffer_count = 4;  ///< Of `offload_optimizer`.
  bool pipeline_read = false;
  bool pipeline_write = false;
  double ratio = 1;
  int param_buffer_count = 5;  ///< `buffer_count` of `offload_param`.
  Count buffer_size = 100'000'000;
  Count max_in_cpu = 1'000'000'000;
  // Megatron
  bool overlap_grad_reduce = false;
  bool overlap_param_gather = false;
  std::optional<Count> bucket_size;
  // Model parallelism, under Megatron, FSDP2 and DeepSpeed
  bool tp_comm_overlap = false;
  ContextExchange cp_comm_type = ContextExchange::p2p;
  TokenDispatcher moe_token_dispatcher_type = TokenDispatcher::alltoall;
  bool operator==(const Options&) const = default;
};

struct Strategy {
  const FrameworkSpec* framework = nullptr;  ///< Null: `single` on one GPU, otherwise `ddp`.
  Sharding sharding = Sharding::full;
  std::optional<int> shard_size;  ///< Of the hybrid layouts. Unset: the ranks of one node.
  int zero_stage = 0;
  Offload offload;
  Init init = Init::sharded;
  std::optional<Dtype> load_dtype;        ///< Unset: the dtype that the weights are kept in.
  std::optional<Dtype> checkpoint_dtype;  ///< Unset: the config's, else bf16.
  Wrap wrap;
  std::optional<bool> no_sync;        ///< Unset: true under DDP, false under FSDP.
  std::optional<Dtype> reduce_dtype;  ///< Unset: the framework's default.
  int tp = 1, pp = 1, cp = 1, ep = 1;
  Schedule pipeline_schedule = Schedule::one_f_one_b;
  int virtual_stages = 1;
  std::vector<int> stage_layers;  ///< Layers in each of the pp x virtual stages; empty: automatic.
  bool sequence_parallel = false;
  Options options;
  bool operator==(const Strategy&) const = default;
};

/// PYTORCH_CUDA_ALLOC_CONF, and torch.cuda.set_per_process_memory_fraction.
struct AllocatorSettings {
  bool expandable_segments = false;
  std::optional<Count> max_split_size_mb;
  Count max_non_split_rounding_mb = 20;
  Count large_segment_size_mb = 20;
  double garbage_collection_threshold = 0;
  int roundup_power2_divisions = 0;
  std::optional<double> per_process_memory_fraction;
  std::optional<Count> pinned_max_round_threshold_mb, pinned_max_cached_size_mb;
};

struct Scenario {
  ModelSettings model;
  ClusterSettings cluster;
  Workload workload;
  Strategy strategy;
  AllocatorSettings allocator;
  Software software;
  Behaviours behaviours;  ///< Follows from the settings above.
  Value sweep;            ///< The block as written, which no single run uses.

  /// The place of every key that was given, by its dotted name.
  std::map<std::string, Where, std::less<>> given;
  std::vector<std::string> warnings;
  /// The parts of the real job that were not read or not simulated, and could change its memory.
  std::vector<std::string> unmodelled;

  /// The place of `key` for an error message; only its name when it took a default.
  [[nodiscard]] Where where(std::string_view key) const {
    const auto found = given.find(key);
    return found == given.end() ? Where{.key = std::string(key)} : found->second;
  }
};

}  // namespace shardsim
