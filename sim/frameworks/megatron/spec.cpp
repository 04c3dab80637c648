// Megatron-LM's options, defaults and advice.
#include "sim/frameworks/megatron/megatron.hpp"

namespace shardsim::frameworks {
namespace {

void declare_megatron_keys(Strategy& s, bool chosen, KeyVisitor& key) {
  Options& o = s.options;
  key.only(chosen, "under megatron");
  key(keys::overlap_grad_reduce, o.overlap_grad_reduce, form::Flag{},
      "Reduces buckets during backward.");
  key(keys::overlap_param_gather, o.overlap_param_gather, form::Flag{},
      "Gathers updated weights during the next forward.");
  key(keys::bucket_size, o.bucket_size, some_elements, "Elements in such a bucket.",
      "4e7, or 1e6 a replica if that is more");
}

void set_megatron_behaviours(const Scenario& scenario, Behaviours& behaviours) {
  behaviours.model_code = ModelCode::megatron_core;
  behaviours.reentrant_checkpointing = true;
  // gradient_accumulation_fusion needs apex's or Transformer Engine's kernels.
  behaviours.gradients_in_place = scenario.workload.kernels == Kernels::fused;
}

void resolve_megatron_defaults(Scenario& scenario, const Platform& /*platform*/) {
  Strategy& strategy = scenario.strategy;
  if (strategy.zero_stage > 1) {
    throw InputError(scenario.where(keys::zero_stage),
                     "Megatron has no stage {}; use 0, or 1 for its distributed optimizer",
                     strategy.zero_stage);
  }
  always_reduce_once(scenario);
  // It accumulates and reduces bf16 gradients in fp32 (arguments.py, validate_args).
  if (!strategy.reduce_dtype && gradient_dtype(scenario) == Dtype::bf16) {
    strategy.reduce_dtype = Dtype::fp32;
  }
}

void warn_of_idle_megatron_options(Scenario& scenario, const model::Model& /*model*/,
                                   const Platform& /*platform*/) {
  const Options& options = scenario.strategy.options;
  warn_if_idle(scenario,
               options.overlap_param_gather &&
                   (scenario.strategy.zero_stage == 0 || !options.overlap_grad_reduce),
               keys::overlap_param_gather, "zero_stage 1 and overlap_grad_reduce");
  warn_if_idle(scenario, options.bucket_size && !options.overlap_grad_reduce, keys::bucket_size,
               "overlap_grad_reduce");
}

std::optional<OfferedLayout> megatron_split_layout(const LayoutQuery& query, ParallelLayout sizes) {
  if (!query.trains || query.freezes) return std::nullopt;
  sizes.zero_stage = 1;
  return OfferedLayout{sizes, Preference::model_parallel, true};
}

Value::Map usual_megatron_options(const ParallelLayout& layout) {
  Value::Map options = set_flag(keys::overlap_grad_reduce, true);
  if (layout.zero_stage == 1)
    options.emplace_back(keys::overlap_param_gather, Value::boolean(true));
  return options;
}

std::vector<Remedy> megatron_remedies(const Scenario& scenario, const Platform& /*platform*/) {
  const Options& options = scenario.strategy.options;
  return {{Goal::more_overlap, !options.overlap_grad_reduce, "overlap gradient reduction",
           set_flag(keys::overlap_grad_reduce, true)},
          {Goal::more_overlap,
           scenario.strategy.zero_stage == 1 && options.overlap_grad_reduce &&
               !options.overlap_param_gather,
           "overlap gathering the weights", set_flag(keys::overlap_param_gather, true)}};
}

std::string megatron_title(const ParallelLayout& layout) {
  return layout.zero_stage == 1 ? "Megatron" : "Megatron without the distributed optimizer";
}

std::string megatron_stage_suffix(int stage) { return stage > 0 ? ", distributed optimizer" : ""; }

std::string megatron_stage_change(int /*stage*/) { return "use the distributed optimizer"; }

}  // namespace

extern const FrameworkSpec megatron_spec{
    .name = "megatron",
    .traits = {.mixed_precision = MixedPrecision::cast_with_masters,
               .max_zero_stage = 1,
               .model_parallel = true,
               .sequence_parallel = true,
               .own_model_code = true,
               .permanent_gradients = true,
               .fused_adam = true},
    .declare_keys = declare_megatron_keys,
    .set_behaviours = set_megatron_behaviours,
    .resolve_defaults = resolve_megatron_defaults,
    .warn = warn_of_idle_megatron_options,
    .wrap = wrap_megatron,
    .advisor = {.split_layout = megatron_split_layout,
                .usual_options = usual_megatron_options,
                .remedies = megatron_remedies},
    .wording = {.title = "Megatron",
                .how_to_choose = "pretrain_gpt.py",
                .layout_title = megatron_title,
                .stage_suffix = megatron_stage_suffix,
                .stage_change = megatron_stage_change}};

}  // namespace shardsim::frameworks
