#include "sim/study/changes.hpp"

#include <algorithm>
#include <array>

#include "sim/base/ids.hpp"
#include "sim/scenario/names.hpp"
#include "sim/topology/layout.hpp"

namespace shardsim::study {
namespace {

using analysis::Verdict;
using enum Framework;
using Recompute = Checkpointing::Kind;

/// A phase whose tensors fill this share of the GPU may be what leaves too little of it.
constexpr double tight_share = 0.8;
/// A tenth of DeepSpeed's defaults, in elements.
constexpr Count small_bucket = 50'000'000;
constexpr Count small_sub_group = 100'000'000;
constexpr Count adapter_rank = 16;
/// Of the architectures that the simulator knows, those whose modules `use_liger_kernel` replaces.
constexpr auto liger_architectures =
    std::to_array<std::string_view>({"llama", "mistral", "mixtral", "gemma", "gemma2", "gemma3",
                                     "gemma3_text", "qwen2", "qwen3", "qwen3_moe", "phi3"});

Value::Map set(const char* key, bool value) { return {{key, Value::boolean(value)}}; }
Value::Map set(const char* key, Count value) { return {{key, Value::integer(value)}}; }
Value::Map set(const char* key, const char* word) { return {{key, Value::text(word)}}; }

/// Reads a trial, and collects the changes whose conditions hold.
class Catalogue {
 public:
  Catalogue(const Subject& subject, const Trial& trial)
      : subject_(subject),
        facts_(subject.setup.model.facts()),
        summary_(trial.summary),
        workload_(trial.scenario.workload),
        strategy_(trial.scenario.strategy),
        options_(strategy_.options),
        allocator_(trial.scenario.allocator),
        spread_(distribution_of(trial.scenario)),
        trains_(workload_.mode == Mode::train) {}

  Changes take() { return std::move(changes_); }

  void relieve_what_is_tight() {
    const bool host = summary_.host.verdict != Verdict::fits;
    if (host || is_tight(Phase::init)) relieve_loading();
    if (is_tight(Phase::forward) || is_tight(Phase::backward) || is_tight(Phase::optimizer) ||
        is_tight(Phase::generate) || (!trains_ && is_tight(Phase::eval))) {
      efficient_kernels();
      relieve_buffers();
      relieve_activations();
    }
    if (workload_.eval && (host || is_tight(Phase::eval))) relieve_evaluation(host);
    if (workload_.save && (host || is_tight(Phase::checkpoint))) relieve_saving();
    if (host) relieve_host();
    if (summary_.gpu_verdict != Verdict::fits) defragment();
  }

  void speed_up() {
    efficient_kernels();
    fuse_kernels(Toll::none);
    overlap();
    add(strategy_.offload.activations != Tier::none, "keep activations on the GPU",
        set("strategy.offload.activations", "none"));
    add(trains_ && spread_.is_fsdp() && !*strategy_.no_sync && workload_.grad_accum > 1,
        "reduce gradients once a step", set("strategy.no_sync", true));
    if (summary_.retries > 0) defragment();
    if (workload_.checkpointing.kind != Recompute::none) {
      checkpoint_less();
      no_checkpointing();
    }
    larger_micro_batches(2);
  }

  void approximate() {
    const bool has_bf16 = gpu().bf16 > 0, wide = compute_dtype(workload_.precision) == Dtype::fp32;
    const char* half = has_bf16 ? "bf16" : "fp16";
    const bool casts = spread_.framework == deepspeed || spread_.framework == megatron;
    const bool keeps_fp32 = wide || (is_mixed(workload_.precision) && !casts);
    alter(trains_ && wide, fmt::format("use {} mixed precision", half),
          set("workload.precision", has_bf16 ? "bf16-mixed" : "fp16-mixed"), "16-bit arithmetic");
    // Adapters keep their mixed precision when the model under them is loaded in 16 bits.
    const bool adapts = trains_ && workload_.lora && !wide;
    const std::string low(name_of(compute_dtype(workload_.precision)));
    alter(adapts && keeps_fp32 && strategy_.load_dtype == Dtype::fp32,
          "load the frozen weights in " + low, set("strategy.load_dtype", low.c_str()),
          "16-bit frozen weights");
    alter(!adapts && keeps_fp32 && (has_bf16 || !trains_ || workload_.lora),
          fmt::format("keep the weights in {}", half), set("workload.precision", half),
          trains_ && !workload_.lora ? "no fp32 master weights, so small updates are lost"
                                     : "16-bit weights");
    alter(trains_ && !workload_.lora && spread_.optimizer == Tier::none && !casts &&
              (workload_.optimizer == Optimizer::adamw || workload_.optimizer == Optimizer::adam),
          "use 8-bit AdamW", set("workload.optimizer", "adamw-8bit"), "quantised optimizer state");
    alter((workload_.lora || !trains_) && workload_.quantize == Quantize::none && facts_.heads > 0,
          "quantise the frozen weights to 4 bits", set("workload.quantize", "nf4"),
          "4-bit weights");
    alter(trains_ && gpu().fp8 > 0 && workload_.precision == Precision::bf16_mixed &&
              workload_.kernels != Kernels::eager && !workload_.lora,
          "multiply in FP8", set("workload.precision", "fp8-mixed"), "8-bit matmuls");
  }

  void try_the_obvious() {
    if (summary_.verdict == Verdict::fits) {
      if (workload_.checkpointing.kind != Recompute::none) no_checkpointing();
      larger_micro_batches(1);
      return;
    }
    if (workload_.micro_batch > 1) micro_batch(1);
    full_checkpointing();
    if (summary_.gpu_verdict != Verdict::fits) defragment();
  }

  void checkpoint_less() {
    if (workload_.checkpointing.kind != Recompute::full) return;
    add(facts_.layers > 1, "checkpoint every second layer",
        {{"workload.checkpointing", Value().with("every", Value::integer(2))}}, Toll::slower);
    add(facts_.heads > 0, "checkpoint selectively", set("workload.checkpointing", "selective"),
        Toll::slower);
  }

  void larger_micro_batches(int count) {
    for (const Count size : micro_batch_sizes(workload_.micro_batch * workload_.grad_accum)) {
      if (size > workload_.micro_batch && count-- > 0) micro_batch(size);
    }
  }

 private:
  void add(bool applies, std::string words, Value::Map settings, Toll toll = Toll::none) {
    if (applies) changes_.emplace_back(std::move(words), std::move(settings), toll);
  }

  [[nodiscard]] bool lists(std::string_view knob) const {
    return std::any_of(changes_.begin(), changes_.end(),
                       [knob](const Change& change) { return change.knob == knob; });
  }

  void alter(bool applies, std::string words, Value::Map settings, const char* numerics) {
    add(applies, std::move(words), std::move(settings));
    if (applies) changes_.back().numerics = numerics;
  }

  [[nodiscard]] const topology::Gpu& gpu() const {
    return subject_.setup.cluster.layout().type(0).gpu;
  }

  [[nodiscard]] bool is_zero(int least_stage) const {
    return spread_.framework == deepspeed && spread_.zero_stage >= least_stage;
  }

  [[nodiscard]] bool is_tight(Phase phase) const {
    const auto& peaks = summary_.phases[index(phase)];
    if (!peaks || summary_.gpu_verdict == Verdict::fits) return false;
    if (phase == summary_.memory.phase || (summary_.oom && summary_.oom->phase == phase))
      return true;
    return static_cast<double>(peaks->allocated) >
           tight_share * static_cast<double>(summary_.capacity);
  }

  void relieve_loading() {
    const bool shards = spread_.is_fsdp() || is_zero(3) || spread_.splits_model();
    add(strategy_.init != Init::sharded,
        shards ? "build the model sharded" : "build the model directly on the GPU",
        set("strategy.init", "sharded"));
    const Dtype low = compute_dtype(workload_.precision);
    const bool is_cast = !is_mixed(workload_.precision) || is_zero(0);
    add(is_cast && low != Dtype::fp32 && strategy_.load_dtype == Dtype::fp32,
        fmt::format("load the model in {}", name_of(low)),
        {{"strategy.load_dtype", Value::text(std::string(name_of(low)))}});
  }

  /// These save memory and time alike.
  void efficient_kernels() {
    add(workload_.attention == Attention::eager && facts_.heads > 0, "use fused attention",
        set("workload.attention", "sdpa"));
    const Optimizer optimizer = workload_.optimizer;
    const bool has_fused = optimizer == Optimizer::adamw || optimizer == Optimizer::adam ||
                           optimizer == Optimizer::sgd || optimizer == Optimizer::sgd_momentum;
    add(trains_ && has_fused && workload_.optimizer_impl != OptimizerImpl::fused,
        "use the fused optimizer", set("workload.optimizer_impl", "fused"));
    add(trains_ && workload_.head == Head::causal_lm && workload_.loss != Loss::fused_linear &&
            spread_.framework != megatron,
        "fuse the loss with the last layer", set("workload.loss", "fused_linear"));
    add(trains_ && spread_.framework == ddp && !options_.gradient_as_bucket_view,
        "keep gradients in DDP's buckets", set("strategy.options.gradient_as_bucket_view", true));
    add(spread_.is_fsdp() && strategy_.wrap.kind != Wrap::Kind::layer, "wrap each layer",
        set("strategy.wrap", "layer"));
    add(trains_ && spread_.tp > 1 && spread_.framework != deepspeed && !strategy_.sequence_parallel,
        "use sequence parallelism", set("strategy.sequence_parallel", true));
  }

  /// Liger leaves attention as it is, so it gives what `fused` stands for only where attention is
  /// fused already. torch.compile cannot trace ZeRO-3's hooks or quantised layers.
  void fuse_kernels(Toll toll) {
    if (workload_.kernels != Kernels::eager) return;
    const bool has_liger =
        std::count(liger_architectures.begin(), liger_architectures.end(), facts_.architecture) > 0;
    if (spread_.framework == megatron || (has_liger && trains_)) {
      add(spread_.framework == megatron || workload_.attention != Attention::eager,
          "use fused kernels", set("workload.kernels", "fused"), toll);
    } else {
      add(!is_zero(3) && workload_.quantize == Quantize::none && workload_.mode != Mode::generate,
          "compile the model", set("workload.kernels", "compiled"), toll);
    }
  }

  void relieve_buffers() {
    add(trains_ && workload_.optimizer_impl == OptimizerImpl::foreach &&
            !lists("workload.optimizer_impl"),
        "update one tensor at a time", set("workload.optimizer_impl", "loop"), Toll::slower);
    add(trains_ && spread_.is_fsdp() && *strategy_.no_sync && workload_.grad_accum > 1,
        "reduce gradients after every micro-batch", set("strategy.no_sync", false), Toll::slower);
    add(spread_.framework == fsdp1 && !options_.limit_all_gathers, "limit all-gathers",
        set("strategy.options.limit_all_gathers", true));
    add(spread_.framework == fsdp1 && options_.backward_prefetch != BackwardPrefetch::none,
        "do not prefetch in backward", set("strategy.options.backward_prefetch", "none"),
        Toll::last_resort);
    add(spread_.pp > 1 && strategy_.pipeline_schedule == Schedule::gpipe, "use the 1F1B schedule",
        set("strategy.pipeline_schedule", "1f1b"));
    add(trains_ && is_zero(1) && options_.reduce_bucket_size > small_bucket,
        "use a smaller gradient bucket", set("strategy.options.reduce_bucket_size", small_bucket));
    add(is_zero(3) && options_.stage3_max_reuse_distance > 0, "release gathered weights at once",
        set("strategy.options.stage3_max_reuse_distance", Count{0}), Toll::slower);
    add(is_zero(3) && options_.stage3_prefetch_bucket_size > small_bucket, "prefetch fewer weights",
        set("strategy.options.stage3_prefetch_bucket_size", small_bucket), Toll::slower);
    smaller_sub_groups();
  }

  void smaller_sub_groups() {
    add(trains_ && is_zero(3) && options_.sub_group_size > small_sub_group &&
            !lists("strategy.options.sub_group_size"),
        "update in smaller sub-groups", set("strategy.options.sub_group_size", small_sub_group));
  }

  void relieve_activations() {
    full_checkpointing();
    // The largest that would fit if activations alone gave way, and at least an eighth.
    const double share = 1 + static_cast<double>(summary_.headroom) /
                                 static_cast<double>(std::max<Bytes>(summary_.activation_bytes, 1));
    const double wanted = std::max(share, 0.125) * static_cast<double>(workload_.micro_batch);
    Count smaller = 1;
    for (const Count size : micro_batch_sizes(workload_.micro_batch * workload_.grad_accum)) {
      if (size < workload_.micro_batch && static_cast<double>(size) <= wanted) smaller = size;
    }
    if (smaller < workload_.micro_batch) micro_batch(smaller);
    fuse_kernels(Toll::last_resort);
    add(trains_ && strategy_.offload.activations == Tier::none &&
            summary_.host.verdict == Verdict::fits,
        "offload activations to the CPU", set("strategy.offload.activations", "cpu"),
        Toll::last_resort);
  }

  void full_checkpointing() {
    add(trains_ && workload_.checkpointing.kind != Recompute::full, "checkpoint every layer",
        set("workload.checkpointing", "full"), Toll::slower);
  }

  void no_checkpointing() {
    add(trains_, "turn checkpointing off", set("workload.checkpointing", "none"));
  }

  void micro_batch(Count size) { changes_.push_back(rebatch(subject_, size)); }

  void relieve_evaluation(bool host) {
    const Evaluation& eval = *workload_.eval;
    add(!host && eval.keep_logits && eval.accumulation_steps != 1,
        "move evaluation logits to the host after each batch",
        set("workload.eval.accumulation_steps", Count{1}));
    add(eval.keep_logits, "reduce evaluation logits to predictions at once",
        set("workload.eval.keep_logits", false));
    add(!host && eval.micro_batch > 1, "evaluate one sample at a time",
        set("workload.eval.micro_batch", Count{1}));
  }

  void relieve_saving() {
    const Save& save = *workload_.save;
    add(!save.sharded && !(save.to_cpu && save.rank0_only),
        "gather the checkpoint on rank 0's host",
        {{"workload.save.to_cpu", Value::boolean(true)},
         {"workload.save.rank0_only", Value::boolean(true)}});
    add(!save.sharded && summary_.world_size > 1, "save a sharded checkpoint",
        set("workload.save.state_dict", "sharded"));
  }

  void relieve_host() {
    const bool offloads = spread_.tier() != Tier::none;
    add(offloads && options_.pin_memory && spread_.framework != fsdp1, "do not pin offloaded state",
        set("strategy.options.pin_memory", false), Toll::slower);
    add(offloads && options_.pin_memory && !allocator_.pinned_max_round_threshold_mb,
        "do not round pinned blocks up", set("allocator.pinned_max_round_threshold_mb", Count{1}));
    add(strategy_.offload.activations != Tier::none && summary_.gpu_verdict == Verdict::fits,
        "keep activations on the GPU", set("strategy.offload.activations", "none"));
    if (offloads) smaller_sub_groups();
  }

  void defragment() {
    add(!allocator_.expandable_segments, "use expandable segments",
        set("allocator.expandable_segments", true));
  }

  void overlap() {
    add(trains_ && is_zero(1) && !options_.overlap_comm && summary_.world_size > 1,
        "overlap communication", set("strategy.options.overlap_comm", true));
    add(spread_.tier() != Tier::none && spread_.framework != fsdp1 && !options_.pin_memory,
        "pin offloaded state", set("strategy.options.pin_memory", true));
    add(spread_.optimizer == Tier::nvme && !(options_.pipeline_read && options_.pipeline_write),
        "overlap the disks with the update",
        {{"strategy.options.pipeline_read", Value::boolean(true)},
         {"strategy.options.pipeline_write", Value::boolean(true)}});
    add(is_zero(3) && options_.stage3_prefetch_bucket_size < 10 * small_bucket,
        "prefetch more weights",
        set("strategy.options.stage3_prefetch_bucket_size", 10 * small_bucket));
    add(is_zero(3) && summary_.nodes > 1 && options_.zero_hpz_partition_size == 1,
        "keep a copy of the weights in each node",
        set("strategy.options.zero_hpz_partition_size",
            Count{subject_.setup.cluster.gpus_per_node()}));
    add(trains_ && spread_.framework == fsdp1 &&
            options_.backward_prefetch != BackwardPrefetch::pre,
        "prefetch in backward", set("strategy.options.backward_prefetch", "pre"));
    add(spread_.framework == megatron && !options_.overlap_grad_reduce,
        "overlap gradient reduction", set("strategy.options.overlap_grad_reduce", true));
    add(spread_.framework == megatron && spread_.zero_stage == 1 && options_.overlap_grad_reduce &&
            !options_.overlap_param_gather,
        "overlap gathering the weights", set("strategy.options.overlap_param_gather", true));
    add(strategy_.sequence_parallel && !options_.tp_comm_overlap && spread_.framework != deepspeed,
        "overlap tensor-parallel communication", set("strategy.options.tp_comm_overlap", true));
  }

  const Subject& subject_;
  const model::Facts& facts_;
  const analysis::Summary& summary_;
  const Workload& workload_;
  const Strategy& strategy_;
  const Options& options_;
  const AllocatorSettings& allocator_;
  Distribution spread_;
  bool trains_;
  Changes changes_;
};

Changes collected(const Subject& subject, const Trial& trial, void (Catalogue::*collect)()) {
  Catalogue catalogue(subject, trial);
  (catalogue.*collect)();
  return catalogue.take();
}

/// DeepSpeed and Megatron cast every weight to 16 bits and keep fp32 masters; the others keep
/// weights as the precision says.
std::string numerics_of_switch(const Scenario& scenario, Framework to) {
  const auto casts = [](Framework f) { return f == deepspeed || f == megatron; };
  const Workload& workload = scenario.workload;
  if (casts(*scenario.strategy.framework) == casts(to)) return {};
  const bool freezes_fp32 = workload.lora && is_mixed(workload.precision) &&
                            workload.quantize == Quantize::none &&
                            scenario.strategy.load_dtype == Dtype::fp32;
  if (freezes_fp32 && casts(to)) return "16-bit frozen weights";
  const bool pure = workload.precision == Precision::bf16 || workload.precision == Precision::fp16;
  if (!pure || workload.mode != Mode::train || workload.lora) return {};
  return casts(to) ? "gains fp32 master weights" : "loses the fp32 master weights";
}

}  // namespace

Change distribute(const Subject& subject, const Distribution& distribution) {
  const Scenario& scenario = subject.setup.scenario;
  Value::Map settings = distribution.settings();
  if (distribution.framework == scenario.strategy.framework) {
    // What is optional under the job's own framework is a change of its own.
    std::erase_if(settings, [](const auto& s) { return s.first.starts_with("strategy.options."); });
  }
  if (scenario.given.contains("strategy.no_sync") && distribution.zero_stage >= 2) {
    settings.emplace_back("strategy.no_sync", Value::boolean(false));
  }
  if (scenario.workload.mode != Mode::train) {
    std::erase_if(settings, [](const auto& s) { return s.first == "strategy.sequence_parallel"; });
  }
  const Distribution own = distribution_of(scenario);
  Change change(distribution.words_from(own), std::move(settings));
  change.rewrites = distribution.rewrites(own);
  change.distribution = distribution;
  change.numerics = numerics_of_switch(scenario, distribution.framework);
  return change;
}

Change rebatch(const Subject& subject, Count micro_batch) {
  Change change(fmt::format("use micro-batches of {}", micro_batch),
                set("workload.micro_batch", micro_batch), Toll::slower);
  if (subject.setup.scenario.workload.mode == Mode::train &&
      subject.setup.model.facts().heads == 0) {
    change.numerics = "any batch norm sees other batches";
  }
  return change;
}

Changes memory_savers(const Subject& subject, const Trial& trial) {
  return collected(subject, trial, &Catalogue::relieve_what_is_tight);
}

Changes milder(const Subject& subject, const Trial& trial, const Change& change) {
  Catalogue catalogue(subject, trial);
  if (change.knob == "workload.checkpointing") catalogue.checkpoint_less();
  if (change.knob == "workload.micro_batch") catalogue.larger_micro_batches(2);
  return catalogue.take();
}

Changes speedups(const Subject& subject, const Trial& trial) {
  return collected(subject, trial, &Catalogue::speed_up);
}

Changes approximations(const Subject& subject, const Trial& trial) {
  return collected(subject, trial, &Catalogue::approximate);
}

std::vector<Changes> adapters(const Subject& subject) {
  const Workload& workload = subject.setup.scenario.workload;
  if (workload.mode != Mode::train || workload.lora || subject.setup.model.facts().heads == 0) {
    return {};
  }
  Change lora("train LoRA adapters", set("workload.lora.rank", adapter_rank));
  lora.numerics = "the model itself is frozen";
  Change quantise("quantise the frozen weights to 4 bits", set("workload.quantize", "nf4"));
  quantise.numerics = "4-bit weights";
  return {{lora}, {lora, quantise}};
}

Changes obvious_changes(const Subject& subject, const Trial& trial) {
  return collected(subject, trial, &Catalogue::try_the_obvious);
}

}  // namespace shardsim::study
