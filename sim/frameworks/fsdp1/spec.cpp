// FullyShardedDataParallel's options, defaults and advice.
#include "sim/frameworks/fsdp/settings.hpp"
#include "sim/frameworks/fsdp1/fsdp1.hpp"
#include "sim/job/precision.hpp"

namespace shardsim::frameworks {
namespace {

void declare_fsdp1_keys(Strategy& s, bool chosen, KeyVisitor& key) {
  Options& o = s.options;
  key.only(chosen, "under fsdp1");
  key(keys::limit_all_gathers, o.limit_all_gathers, form::Flag{},
      "The rate limiter, which holds the host back to bound gathered weights.");
  key(keys::backward_prefetch, o.backward_prefetch, form::Choice<BackwardPrefetch>{},
      "When backward gathers the next unit.");
  key(keys::forward_prefetch, o.forward_prefetch, form::Flag{},
      "Gathers the next unit before this one's forward.");
  key(keys::use_orig_params, o.use_orig_params, form::Flag{},
      "Exposes the original parameters, so that a unit may mix frozen and trainable ones.");
  key(keys::sync_module_states, o.sync_module_states, form::Flag{},
      "Broadcasts rank 0's weights while wrapping.");
}

/// Lightning builds the module on the host, and its FSDPStrategy has no wrap policy.
std::vector<NamedStrategy> fsdp1_strategies() {
  const auto named = [](const char* name, const char* tier) {
    return NamedStrategy{name,
                         {{keys::wrap, "none"},
                          {keys::init, "full"},
                          {keys::use_orig_params, "true"},
                          {keys::offload_params, tier},
                          {keys::offload_optimizer, tier}}};
  };
  return {named("fsdp", "none"), named("fsdp_cpu_offload", "cpu")};
}

void set_fsdp1_behaviours(const Scenario& scenario, Behaviours& behaviours) {
  const Workload& workload = scenario.workload;
  const bool wraps = scenario.strategy.wrap.kind != Wrap::Kind::none;
  // The usual recipes for LoRA under FSDP1 (peft's, fsdp_qlora's) checkpoint reentrantly.
  if (workload.lora && !behaviours.loop_chooses_checkpointing)
    behaviours.reentrant_checkpointing = true;
  // fsdp/_runtime_utils.py, _register_post_backward_reshard_only_hook
  behaviours.holds_frozen_layer_inputs =
      workload.lora && wraps && behaviours.checkpoints_round_units;
  // A frozen weight that shares a flat parameter with an adapter is a view that needs a gradient.
  const WeightDtypes kept = dtypes_of(scenario).kept;
  behaviours.frozen_weights_need_gradients =
      workload.lora && scenario.strategy.options.use_orig_params &&
      !behaviours.wraps_adapters_apart && kept.adapters == kept.frozen &&
      workload.quantize == Quantize::none;
  behaviours.adapters_start_in_fp32 = workload.lora && wraps && is_mixed(workload.precision) &&
                                      kept.adapters == Dtype::fp32 &&
                                      workload.checkpointing.kind == Checkpointing::Kind::none;
  // fsdp/_wrap_utils.py, _override_module_mixed_precision
  behaviours.fp32_batch_norm_units = is_mixed(workload.precision) && wraps;
}

void resolve_fsdp1_defaults(Scenario& scenario, const Platform& /*platform*/) {
  resolve_fsdp_defaults(scenario);
  if (scenario.strategy.offload.params == Tier::cpu && scenario.workload.grad_accum > 1 &&
      !*scenario.strategy.no_sync) {
    scenario.warnings.emplace_back(
        "workload.grad_accum: FSDP1 does not support accumulating offloaded gradients outside "
        "no_sync; the job runs, but its gradients may be wrong");
  }
}

/// Only a job that runs under FSDP1 is offered more of it; any other is offered FSDP2.
std::vector<OfferedLayout> fsdp1_layouts(const LayoutQuery& query) {
  if (query.own.framework->wrap != wrap_fsdp1) return {};
  return fsdp_layouts(query);
}

std::vector<Remedy> fsdp1_remedies(const Scenario& scenario, const Platform& /*platform*/) {
  const Options& options = scenario.strategy.options;
  return {
      wrap_each_layer(scenario),
      {Goal::less_gpu_memory, !options.limit_all_gathers, "limit all-gathers",
       set_flag(keys::limit_all_gathers, true)},
      {Goal::less_gpu_memory, options.backward_prefetch != BackwardPrefetch::none,
       "do not prefetch in backward", set_word(keys::backward_prefetch, "none"),
       Slowdown::last_resort},
      {Goal::more_overlap, trains(scenario) && options.backward_prefetch != BackwardPrefetch::pre,
       "prefetch in backward", set_word(keys::backward_prefetch, "pre")}};
}

}  // namespace

extern const FrameworkSpec fsdp1_spec{
    .name = "fsdp1",
    .traits = {.mixed_precision = MixedPrecision::cast_when_gathered,
               .shards_units = true,
               .offloads = true},
    .declare_keys = declare_fsdp1_keys,
    .named_strategies = fsdp1_strategies,
    .set_behaviours = set_fsdp1_behaviours,
    .resolve_defaults = resolve_fsdp1_defaults,
    .place_frozen = place_frozen_under_fsdp,
    .wrap = wrap_fsdp1,
    .advisor = {.layouts = fsdp1_layouts, .remedies = fsdp1_remedies},
    .wording = {.title = "FSDP1",
                .how_to_choose = "distributed_type: FSDP, fsdp_version: 1",
                .layout_title = fsdp_title}};

}  // namespace shardsim::frameworks
