#include "sim/study/advise/changes.hpp"

#include <algorithm>

#include "sim/base/ids.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/names.hpp"
#include "sim/study/advise/objective_changes.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::study {
namespace {

using analysis::Verdict;

using Recompute = Checkpointing::Kind;

/// A phase whose tensors fill this share of the GPU may be what leaves too little of it.
constexpr double tight_share = 0.8;
constexpr Count adapter_rank = 16;

Value::Map set(Key key, bool value) { return {{key, Value::boolean(value)}}; }
Value::Map set(Key key, Count value) { return {{key, Value::integer(value)}}; }
Value::Map set(Key key, const char* word) { return {{key, Value::text(word)}}; }

/// Reads a trial, and collects the changes whose conditions hold.
class ChangeCollector {
 public:
  ChangeCollector(const BaselineJob& baseline, const Trial& trial)
      : baseline_(baseline),
        trial_(trial),
        facts_(baseline.setup.model.facts()),
        summary_(trial.summary),
        workload_(trial.scenario.workload),
        strategy_(trial.scenario.strategy),
        cluster_(trial.scenario.cluster),
        options_(strategy_.options),
        allocator_(trial.scenario.allocator),
        layout_(layout_of(trial.scenario)),
        traits_(traits_of(layout_)),
        trains_(workload_.mode == Mode::train) {
    if (const auto remedies = layout_.framework->advisor.remedies) {
      remedies_ = remedies(trial.scenario, baseline.setup.platform());
    }
  }

  Changes take() { return std::move(changes_); }

  void relieve_what_is_tight() {
    const bool host = summary_.host.verdict != Verdict::fits;
    if (summary_.gpu_verdict != Verdict::fits) changes_ = objective_savers(baseline_, trial_);
    if (host || is_tight(Phase::init)) relieve_loading();
    if (is_tight(Phase::forward) || is_tight(Phase::backward) || is_tight(Phase::optimizer) ||
        is_tight(Phase::generate) || is_tight(Phase::score) ||
        (!trains_ && is_tight(Phase::eval))) {
      efficient_kernels();
      relieve_buffers();
      relieve_activations();
    }
    if (workload_.eval && (host || is_tight(Phase::eval))) relieve_evaluation(host);
    if (workload_.save && (host || is_tight(Phase::save))) relieve_saving();
    if (host) relieve_host();
    if (summary_.gpu_verdict != Verdict::fits) defragment();
  }

  void speed_up() {
    efficient_kernels();
    fuse_kernels(Slowdown::none);
    overlap();
    use_every_core();
    add(strategy_.offload.activations != Tier::none, "keep activations on the GPU",
        set(keys::offload_activations, "none"));
    add(trains_ && traits_.shards_units && !*strategy_.no_sync && workload_.grad_accum > 1,
        "reduce gradients once a step", set(keys::no_sync, true));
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
    const bool casts = traits_.casts_model();
    const bool keeps_fp32 = wide || (is_mixed(workload_.precision) && !casts);
    alter(trains_ && wide, fmt::format("use {} mixed precision", half),
          set(keys::precision, has_bf16 ? "bf16-mixed" : "fp16-mixed"), "16-bit arithmetic");
    // Adapters keep their mixed precision when the model under them is loaded in 16 bits.
    const bool adapts = trains_ && workload_.lora && !wide;
    const std::string low(name_of(compute_dtype(workload_.precision)));
    alter(adapts && keeps_fp32 && strategy_.load_dtype == Dtype::fp32,
          "load the frozen weights in " + low, set(keys::load_dtype, low.c_str()),
          "16-bit frozen weights");
    alter(!adapts && keeps_fp32 && (has_bf16 || !trains_ || workload_.lora),
          fmt::format("keep the weights in {}", half), set(keys::precision, half),
          trains_ && !workload_.lora ? "no fp32 master weights, so small updates are lost"
                                     : "16-bit weights");
    alter(trains_ && !workload_.lora && layout_.optimizer == Tier::none && !casts &&
              (workload_.optimizer == Optimizer::adamw || workload_.optimizer == Optimizer::adam),
          "use 8-bit AdamW", set(keys::optimizer, "adamw-8bit"), "quantised optimizer state");
    alter((workload_.lora || !trains_) && workload_.quantize == Quantize::none && facts_.heads > 0,
          "quantise the frozen weights to 4 bits", set(keys::quantize, "nf4"), "4-bit weights");
    alter(trains_ && gpu().fp8 > 0 && workload_.precision == Precision::bf16_mixed &&
              workload_.kernels != Kernels::eager && !workload_.lora,
          "multiply in FP8", set(keys::precision, "fp8-mixed"), "8-bit matmuls");
    for (Change& change : data_changes(trial_)) changes_.push_back(std::move(change));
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
        {{keys::checkpointing, Value().with("every", Value::integer(2))}}, Slowdown::slower);
    add(facts_.heads > 0, "checkpoint selectively", set(keys::checkpointing, "selective"),
        Slowdown::slower);
  }

  void larger_micro_batches(int count) {
    for (const Count size : micro_batch_sizes(workload_.micro_batch * workload_.grad_accum)) {
      if (size > workload_.micro_batch && count-- > 0) micro_batch(size);
    }
  }

 private:
  void add(bool applies, std::string words, Value::Map settings,
           Slowdown slowdown = Slowdown::none) {
    if (applies) changes_.emplace_back(std::move(words), std::move(settings), slowdown);
  }

  [[nodiscard]] bool lists(std::string_view main_key) const {
    return std::any_of(changes_.begin(), changes_.end(),
                       [main_key](const Change& change) { return change.main_key == main_key; });
  }

  void alter(bool applies, std::string words, Value::Map settings, const char* numerics) {
    add(applies, std::move(words), std::move(settings));
    if (applies) changes_.back().numerics = numerics;
  }

  [[nodiscard]] const topology::Gpu& gpu() const {
    return baseline_.setup.cluster.placement().type(0).gpu;
  }

  void add_remedies(Goal goal) {
    for (const Remedy& remedy : remedies_) {
      add(remedy.goal == goal && remedy.applies && !lists(remedy.set.front().first), remedy.words,
          remedy.set, remedy.slowdown);
    }
  }

  [[nodiscard]] bool is_tight(Phase phase) const {
    const auto& peaks = summary_.phases[index(phase)];
    if (!peaks || summary_.gpu_verdict == Verdict::fits) return false;
    if (phase == summary_.memory.phase || (summary_.oom && summary_.oom->phase == phase))
      return true;
    return static_cast<double>(peaks->allocated) >
           tight_share * static_cast<double>(summary_.capacity);
  }

  /// Launchers leave each rank one thread, which an offloaded optimizer then runs on.
  void use_every_core() {
    const int ranks = std::min(cluster_.gpus_per_node.value_or(1), summary_.world_size);
    const int share = cluster_.cpu_cores.value_or(1) / ranks;
    add(trains_ && strategy_.offload.optimizer != Tier::none &&
            cluster_.threads_per_rank.value_or(share) < share,
        fmt::format("give each rank {} threads", share),
        {{keys::threads_per_rank, Value::integer(share)}});
  }

  void relieve_loading() {
    const bool shards = traits_.shards_weights(layout_.zero_stage) || layout_.splits_model();
    add(strategy_.init != Init::sharded,
        shards ? "build the model sharded" : "build the model directly on the GPU",
        set(keys::init, "sharded"));
    const Dtype low = compute_dtype(workload_.precision);
    const bool is_cast =
        !is_mixed(workload_.precision) || (traits_.casts_model() && !traits_.own_model_code);
    add(is_cast && low != Dtype::fp32 && strategy_.load_dtype == Dtype::fp32,
        fmt::format("load the model in {}", name_of(low)),
        {{keys::load_dtype, Value::text(std::string(name_of(low)))}});
  }

  /// These save memory and time alike.
  void efficient_kernels() {
    add(workload_.attention == Attention::eager && facts_.heads > 0, "use fused attention",
        set(keys::attention, "sdpa"));
    const Optimizer optimizer = workload_.optimizer;
    const bool has_fused = optimizer == Optimizer::adamw || optimizer == Optimizer::adam ||
                           optimizer == Optimizer::sgd || optimizer == Optimizer::sgd_momentum;
    add(trains_ && has_fused && workload_.optimizer_impl != OptimizerImpl::fused,
        "use the fused optimizer", set(keys::optimizer_impl, "fused"));
    const bool is_sft = workload_.objective == Objective::sft;
    const bool has_tiles = trial_.scenario.behaviours.tiles_logits &&
                           workload_.loss != Loss::fused &&
                           workload_.objective != Objective::pairwise;
    add(trains_ && workload_.head == Head::causal_lm && workload_.loss != Loss::fused_linear &&
            !traits_.own_model_code && !has_tiles,
        is_sft ? "fuse the loss with the last layer" : "compute the loss in chunks",
        set(keys::loss, "fused_linear"));
    add_remedies(Goal::less_waste);
    add(trains_ && layout_.tp > 1 && traits_.sequence_parallel && !strategy_.sequence_parallel,
        "use sequence parallelism", set(keys::sequence_parallel, true));
  }

  /// Liger leaves attention as it is, so it gives what `fused` stands for only where attention is
  /// fused already. torch.compile cannot trace ZeRO-3's hooks or quantised layers.
  void fuse_kernels(Slowdown slowdown) {
    if (workload_.kernels != Kernels::eager || facts_.traced) return;
    if (traits_.own_model_code || (facts_.has_liger_kernels && trains_)) {
      add(traits_.own_model_code || workload_.attention != Attention::eager, "use fused kernels",
          set(keys::kernels, "fused"), slowdown);
    } else {
      add(layout_.zero_stage < 3 && workload_.quantize == Quantize::none &&
              workload_.mode != Mode::generate,
          "compile the model", set(keys::kernels, "compiled"), slowdown);
    }
  }

  void relieve_buffers() {
    add(trains_ && workload_.optimizer_impl == OptimizerImpl::foreach &&
            !lists(keys::optimizer_impl),
        "update one tensor at a time", set(keys::optimizer_impl, "loop"), Slowdown::slower);
    add(trains_ && traits_.shards_units && *strategy_.no_sync && workload_.grad_accum > 1,
        "reduce gradients after every micro-batch", set(keys::no_sync, false), Slowdown::slower);
    add(layout_.pp > 1 && strategy_.pipeline_schedule == Schedule::gpipe, "use the 1F1B schedule",
        set(keys::pipeline_schedule, "1f1b"));
    add_remedies(Goal::less_gpu_memory);
  }

  void relieve_activations() {
    full_checkpointing();
    // The largest that would fit if activations alone gave way, and at least an eighth.
    const double share = 1 + static_cast<double>(summary_.spare) /
                                 static_cast<double>(std::max<Bytes>(summary_.activation_bytes, 1));
    const double wanted = std::max(share, 0.125) * static_cast<double>(workload_.micro_batch);
    Count smaller = 1;
    for (const Count size : micro_batch_sizes(workload_.micro_batch * workload_.grad_accum)) {
      if (size < workload_.micro_batch && static_cast<double>(size) <= wanted) smaller = size;
    }
    if (smaller < workload_.micro_batch) micro_batch(smaller);
    fuse_kernels(Slowdown::last_resort);
    add(trains_ && strategy_.offload.activations == Tier::none &&
            summary_.host.verdict == Verdict::fits,
        "offload activations to the CPU", set(keys::offload_activations, "cpu"),
        Slowdown::last_resort);
  }

  void full_checkpointing() {
    add(trains_ && workload_.checkpointing.kind != Recompute::full, "checkpoint every layer",
        set(keys::checkpointing, "full"), Slowdown::slower);
  }

  void no_checkpointing() {
    add(trains_, "turn checkpointing off", set(keys::checkpointing, "none"));
  }

  void micro_batch(Count size) { changes_.push_back(rebatch(baseline_, size)); }

  void relieve_evaluation(bool host) {
    const Evaluation& eval = *workload_.eval;
    add(!host && eval.keep_logits && eval.accumulation_steps != 1,
        "move evaluation logits to the host after each batch",
        set(keys::eval_accumulation_steps, Count{1}));
    add(eval.keep_logits, "reduce evaluation logits to predictions at once",
        set(keys::eval_keep_logits, false));
    add(!host && eval.micro_batch > 1, "evaluate one sample at a time",
        set(keys::eval_micro_batch, Count{1}));
  }

  void relieve_saving() {
    const Save& save = *workload_.save;
    add(!save.sharded && !(save.to_cpu && save.rank0_only),
        "gather the checkpoint on rank 0's host",
        {{keys::save_to_cpu, Value::boolean(true)}, {keys::save_rank0_only, Value::boolean(true)}});
    add(!save.sharded && summary_.world_size > 1, "save a sharded checkpoint",
        set(keys::save_state_dict, "sharded"));
  }

  void relieve_host() {
    const bool offloads = layout_.tier() != Tier::none;
    add(offloads && options_.pin_memory && traits_.optional_pinning, "do not pin offloaded state",
        set(keys::pin_memory, false), Slowdown::slower);
    add(offloads && options_.pin_memory && !allocator_.pinned_max_round_threshold_mb,
        "do not round pinned blocks up", set(keys::pinned_max_round_threshold_mb, Count{1}));
    add(strategy_.offload.activations != Tier::none && summary_.gpu_verdict == Verdict::fits,
        "keep activations on the GPU", set(keys::offload_activations, "none"));
    add_remedies(Goal::less_host_memory);
  }

  void defragment() {
    add(!allocator_.expandable_segments, "use expandable segments",
        set(keys::expandable_segments, true));
  }

  void overlap() {
    add_remedies(Goal::more_overlap);
    add(strategy_.sequence_parallel && !options_.tp_comm_overlap && traits_.sequence_parallel,
        "overlap tensor-parallel communication", set(keys::tp_comm_overlap, true));
  }

  const BaselineJob& baseline_;
  const Trial& trial_;
  const model::Facts& facts_;
  const analysis::Summary& summary_;
  const Workload& workload_;
  const Strategy& strategy_;
  const ClusterSettings& cluster_;
  const Options& options_;
  const AllocatorSettings& allocator_;
  ParallelLayout layout_;
  const Traits& traits_;
  std::vector<Remedy> remedies_;  ///< The framework's own.
  bool trains_;
  Changes changes_;
};

Changes collected(const BaselineJob& baseline, const Trial& trial,
                  void (ChangeCollector::*collect)()) {
  ChangeCollector collector(baseline, trial);
  (collector.*collect)();
  Changes changes = collector.take();
  std::erase_if(changes, [&](const Change& change) { return !can_write(baseline, trial, change); });
  return changes;
}

/// DeepSpeed and Megatron cast every weight to 16 bits and keep fp32 masters; the others keep
/// weights as the precision says.
std::string numerics_of_switch(const Scenario& scenario, const ParallelLayout& to) {
  const bool casts = traits_of(to).casts_model();
  const Workload& workload = scenario.workload;
  if (traits_of(scenario.strategy).casts_model() == casts) return {};
  const bool freezes_fp32 = workload.lora && is_mixed(workload.precision) &&
                            workload.quantize == Quantize::none &&
                            scenario.strategy.load_dtype == Dtype::fp32;
  if (freezes_fp32 && casts) return "16-bit frozen weights";
  const bool pure = workload.precision == Precision::bf16 || workload.precision == Precision::fp16;
  if (!pure || workload.mode != Mode::train || workload.lora) return {};
  return casts ? "gains fp32 master weights" : "loses the fp32 master weights";
}

}  // namespace

Change change_layout(const BaselineJob& baseline, const ParallelLayout& layout) {
  const Scenario& scenario = baseline.setup.scenario;
  Value::Map settings = settings_of(layout);
  if (layout.framework == scenario.strategy.framework) {
    // What is optional under the job's own framework is a change of its own.
    std::erase_if(settings, [](const auto& s) { return s.first.starts_with("strategy.options."); });
  }
  if (scenario.given.contains(keys::no_sync) && layout.zero_stage >= 2) {
    settings.emplace_back(keys::no_sync, Value::boolean(false));
  }
  if (scenario.workload.mode != Mode::train) {
    std::erase_if(settings, [](const auto& s) { return s.first == keys::sequence_parallel; });
  }
  const ParallelLayout own = layout_of(scenario);
  Change change(describe_change(own, layout), std::move(settings));
  change.rewrites = needs_rewrite(own, layout);
  change.layout = layout;
  change.numerics = numerics_of_switch(scenario, layout);
  return change;
}

Change rebatch(const BaselineJob& baseline, Count micro_batch) {
  Change change(fmt::format("use micro-batches of {}", micro_batch),
                set(keys::micro_batch, micro_batch), Slowdown::slower);
  if (baseline.setup.scenario.workload.mode == Mode::train &&
      baseline.setup.model.facts().heads == 0) {
    change.numerics = "any batch norm sees other batches";
  }
  return change;
}

Changes memory_savers(const BaselineJob& baseline, const Trial& trial) {
  return collected(baseline, trial, &ChangeCollector::relieve_what_is_tight);
}

Changes milder(const BaselineJob& baseline, const Trial& trial, const Change& change) {
  ChangeCollector collector(baseline, trial);
  if (change.main_key == keys::checkpointing) collector.checkpoint_less();
  if (change.main_key == keys::micro_batch) collector.larger_micro_batches(2);
  return collector.take();
}

Changes speedups(const BaselineJob& baseline, const Trial& trial) {
  return collected(baseline, trial, &ChangeCollector::speed_up);
}

Changes approximations(const BaselineJob& baseline, const Trial& trial) {
  return collected(baseline, trial, &ChangeCollector::approximate);
}

std::vector<Changes> adapters(const BaselineJob& baseline) {
  const Workload& workload = baseline.setup.scenario.workload;
  if (workload.mode != Mode::train || workload.lora || baseline.setup.model.facts().heads == 0) {
    return {};
  }
  if (baseline.writer &&
      baseline.writer->words(set(keys::lora_rank, adapter_rank), {baseline.setup.scenario}).empty())
    return {};
  Change lora("train LoRA adapters", set(keys::lora_rank, adapter_rank));
  if (workload.reference == ReferencePolicy::copy)
    lora.set.emplace_back(keys::reference, Value::text("adapters_off"));
  lora.numerics = "the model itself is frozen";
  Change quantise("quantise the frozen weights to 4 bits", set(keys::quantize, "nf4"));
  quantise.numerics = "4-bit weights";
  return {{lora}, {lora, quantise}};
}

Changes obvious_changes(const BaselineJob& baseline, const Trial& trial) {
  return collected(baseline, trial, &ChangeCollector::try_the_obvious);
}

}  // namespace shardsim::study
