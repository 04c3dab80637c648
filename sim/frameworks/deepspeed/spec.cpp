// DeepSpeed's defaults, the settings that it rejects, and its choice of optimizer class.
#include "sim/frameworks/deepspeed/spec.hpp"

#include "sim/job/parallel_sizes.hpp"
#include "sim/model/model.hpp"

namespace shardsim::frameworks {
namespace {

void check_deepspeed_offload(const Scenario& scenario) {
  const Strategy& strategy = scenario.strategy;
  const Offload& offload = strategy.offload;
  if (offload.params != Tier::none && strategy.zero_stage != 3) {
    throw InputError(scenario.where(keys::offload_params),
                     "DeepSpeed offloads parameters only in stage 3, not stage {}; set "
                     "strategy.zero_stage to 3",
                     strategy.zero_stage);
  }
  if (offload.optimizer == Tier::nvme && strategy.zero_stage != 3) {
    throw InputError(scenario.where(keys::offload_optimizer),
                     "DeepSpeed offloads to nvme only in stage 3, not stage {}; set "
                     "strategy.zero_stage to 3 or offload to cpu",
                     strategy.zero_stage);
  }
  if (offload.optimizer != Tier::none && strategy.zero_stage == 0) {
    throw InputError(scenario.where(keys::offload_optimizer),
                     "DeepSpeed cannot offload the optimizer in stage 0; set strategy.zero_stage "
                     "to 1, 2 or 3");
  }
}

void resolve_deepspeed_defaults(Scenario& scenario, const Platform& platform) {
  Strategy& strategy = scenario.strategy;
  if (strategy.pp > 1 && strategy.zero_stage > 1) {
    throw InputError(scenario.where(keys::pp),
                     "DeepSpeed's pipeline engine rejects stage {}, which would reduce every "
                     "micro-batch; use zero_stage 0 or 1, or pp=1",
                     strategy.zero_stage);
  }
  if (strategy.zero_stage == 3) {
    check_subgroup(scenario, keys::zero_hpz_partition_size,
                   strategy.options.zero_hpz_partition_size, Mesh(strategy, platform).data().size);
  }
  if (strategy.zero_stage < 2) {
    always_reduce_once(scenario);
  } else if (strategy.no_sync.value_or(false)) {
    throw InputError(scenario.where(keys::no_sync),
                     "DeepSpeed has no no_sync in stage {}, which reduces every micro-batch; "
                     "remove it or use stage 1",
                     strategy.zero_stage);
  } else {
    strategy.no_sync = false;
  }
  if (!strategy.reduce_dtype && !scenario.behaviours.zero3_reduces_in_adapter_dtype) {
    strategy.reduce_dtype = compute_dtype(scenario.workload.precision);
  }
  check_deepspeed_offload(scenario);
}

/// Lightning enters zero.Init only for `configure_model`, and has defaults of its own.
std::vector<NamedStrategy> deepspeed_strategies() {
  const auto named = [](const char* name, const char* stage, const char* optimizer = "none",
                        const char* params = "none") {
    return NamedStrategy{name,
                         {{keys::zero_stage, stage},
                          {keys::offload_optimizer, optimizer},
                          {keys::offload_params, params},
                          {keys::init, "full"},
                          {keys::reduce_bucket_size, "2e8"},
                          {keys::allgather_bucket_size, "2e8"},
                          {keys::overlap_comm, "true"},
                          {keys::sub_group_size, "1e12"},
                          {keys::pin_memory, "false"}}};
  };
  return {named("deepspeed", "2"),
          named("deepspeed_stage_1", "1"),
          named("deepspeed_stage_1_offload", "1", "cpu"),
          named("deepspeed_stage_2", "2"),
          named("deepspeed_stage_2_offload", "2", "cpu"),
          named("deepspeed_stage_3", "3"),
          named("deepspeed_stage_3_offload", "3", "cpu", "cpu"),
          named("deepspeed_stage_3_offload_nvme", "3", "nvme", "nvme")};
}

void set_deepspeed_behaviours(const Scenario& scenario, Behaviours& behaviours) {
  const Strategy& strategy = scenario.strategy;
  const bool under_zero_init =
      strategy.zero_stage == 3 && (strategy.init == Init::sharded || strategy.init == Init::rank0);
  behaviours.hooks_every_module = strategy.zero_stage == 3;
  // zero/linear.py's LinearFunctionForZeroStage3 takes the place of F.linear.
  behaviours.linear_keeps_weight =
      strategy.zero_stage == 3 && !strategy.options.memory_efficient_linear;
  behaviours.replaces_linear = strategy.zero_stage == 3 &&
                               strategy.options.memory_efficient_linear &&
                               (under_zero_init || behaviours.zero3_always_replaces_linear);
  behaviours.casts_adapters =
      !(under_zero_init && behaviours.zero3_keeps_adapter_dtype) ||
      (behaviours.zero3_casts_offloaded_adapters && strategy.offload.params != Tier::none);
  // DeepSpeed's own checkpoint function is reentrant.
  if (!behaviours.loop_chooses_checkpointing) behaviours.reentrant_checkpointing = true;
  behaviours.pins_offloaded_activations = false;  // cpu_checkpointing calls `.to("cpu")`.
}

Count elements_saved_as_views(const model::Model& model) {
  Count total = 0;
  for (const model::Parameter& parameter : model.weights(0).parameters)
    total += parameter.saved_as_view ? parameter.elements : 0;
  return total;
}

/// Any earlier zero.Init in the process replaces F.linear for good, and a scenario cannot say so.
/// Published runs with `init: full` are of both kinds.
void warn_of_plain_linear(Scenario& scenario, const model::Model& model, const Platform& platform) {
  const Strategy& strategy = scenario.strategy;
  const bool gathers = strategy.zero_stage == 3 && (Mesh(strategy, platform).data().size > 1 ||
                                                    strategy.offload.params != Tier::none);
  if (!gathers || !trains(scenario) || scenario.behaviours.replaces_linear ||
      scenario.behaviours.linear_keeps_weight ||
      scenario.workload.checkpointing.kind != Checkpointing::Kind::none)
    return;
  // A model that forward and backward cross within the reuse distance stays gathered anyway.
  if (2 * model.weights(0).model_elements <= strategy.options.stage3_max_reuse_distance) return;
  Scenario plain = scenario;
  plain.behaviours.linear_keeps_weight = true;
  const Count kept = elements_saved_as_views(model::Model(plain)) - elements_saved_as_views(model);
  if (kept == 0) return;
  scenario.warnings.push_back(fmt::format(
      "strategy.init: if nothing in the process enters zero.Init, this release of DeepSpeed keeps "
      "each linear layer's gathered weight until backward. That is up to {} more on each GPU, and "
      "is not counted; set {} to false to count it",
      format_bytes(kept * size_of(dtypes_of(scenario).kept.frozen)),
      keys::memory_efficient_linear));
}

void warn_of_deepspeed_settings(Scenario& scenario, const model::Model& model,
                                const Platform& platform) {
  warn_of_plain_linear(scenario, model, platform);
  const Strategy& strategy = scenario.strategy;
  const Options& options = strategy.options;
  const Options usual;
  warn_if_idle(scenario, options.ratio != usual.ratio && strategy.offload.optimizer == Tier::none,
               keys::offload_ratio, "optimizer offload");
  warn_if_idle(scenario, options.overlap_comm && strategy.pp > 1, keys::overlap_comm, "pp=1");
  const bool all_reduces_by_default = !scenario.behaviours.zero_reduces_to_owners;
  for (const auto& [changed, key] :
       {std::pair(options.use_multi_rank_bucket_allreduce != all_reduces_by_default,
                  keys::use_multi_rank_bucket_allreduce),
        {options.round_robin_gradients, keys::round_robin_gradients}}) {
    warn_if_idle(scenario, changed && (strategy.zero_stage == 0 || strategy.zero_stage == 3), key,
                 "zero_stage 1 or 2");
  }
  for (const auto& [changed, key] :
       {std::pair(options.overlap_comm, keys::overlap_comm),
        {options.contiguous_gradients != usual.contiguous_gradients, keys::contiguous_gradients},
        {options.reduce_bucket_size != usual.reduce_bucket_size, keys::reduce_bucket_size},
        {options.grad_accum_dtype.has_value(), keys::grad_accum_dtype}}) {
    warn_if_idle(scenario, changed && strategy.zero_stage == 0, key, "zero_stage 1, 2 or 3");
  }
}

std::unique_ptr<FrameworkHooks> wrap_deepspeed(PipelineStage& stage) {
  if (takes_bf16_optimizer(stage)) return wrap_bf16_optimizer(stage);
  return stage.scenario.strategy.zero_stage == 3 ? wrap_zero3(stage) : wrap_zero(stage);
}

std::string stage_title(int stage) {
  return stage == 0 ? "DeepSpeed" : fmt::format("ZeRO-{}", stage);
}
/// TRL's prepare_deepspeed: only stage 3 has anything to shard.
void place_frozen_under_deepspeed(Scenario& scenario) {
  Strategy& strategy = scenario.strategy;
  if (strategy.zero_stage != 3) strategy.zero_stage = 0;
  strategy.offload.optimizer = Tier::none;
}

std::string deepspeed_title(const ParallelLayout& layout) { return stage_title(layout.zero_stage); }
std::string deepspeed_stage_suffix(int stage) { return fmt::format(" ZeRO-{}", stage); }
std::string deepspeed_stage_change(int stage) { return "move to " + stage_title(stage); }

}  // namespace

extern const FrameworkSpec deepspeed_spec{
    .name = "deepspeed",
    .traits = {.mixed_precision = MixedPrecision::cast_with_masters,
               .max_zero_stage = 3,
               .offloads = true,
               .optional_pinning = true,
               .model_parallel = true,
               .places_whole_model = true,
               .fused_adam = true},
    .declare_keys = declare_deepspeed_keys,
    .named_strategies = deepspeed_strategies,
    .set_behaviours = set_deepspeed_behaviours,
    .resolve_defaults = resolve_deepspeed_defaults,
    .warn = warn_of_deepspeed_settings,
    .place_frozen = place_frozen_under_deepspeed,
    .wrap = wrap_deepspeed,
    .advisor = {.layouts = deepspeed_layouts,
                .split_layout = deepspeed_split_layout,
                .remedies = deepspeed_remedies},
    .wording = {.title = "DeepSpeed",
                .how_to_choose = "deepspeed=\"ds_config.json\"",
                .package = "deepspeed",
                .layout_title = deepspeed_title,
                .stage_suffix = deepspeed_stage_suffix,
                .stage_change = deepspeed_stage_change}};

}  // namespace shardsim::frameworks
