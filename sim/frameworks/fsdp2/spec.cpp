// The options, defaults and advice of `fully_shard`.
#include "sim/frameworks/fsdp/settings.hpp"
#include "sim/frameworks/fsdp2/fsdp2.hpp"
#include "sim/job/parallel_sizes.hpp"
#include "sim/job/precision.hpp"
#include "sim/model/model.hpp"

namespace shardsim::frameworks {
namespace {

/// Padding that makes the model more than this many times as large gets a warning.
constexpr double padding_worth_a_warning = 1.25;

void declare_fsdp2_keys(Strategy& s, bool chosen, KeyVisitor& key) {
  Options& o = s.options;
  key.only(chosen, "under fsdp2");
  key(keys::reshard_after_forward, o, form::Resharding{},
      "Frees gathered weights after forward, or reshards them among this many ranks.",
      "as `sharding` says; the root depends on `software`");
}

void set_fsdp2_behaviours(const Scenario& /*scenario*/, Behaviours& behaviours) {
  behaviours.parallel_loss = ParallelLoss::dtensor;
  behaviours.scales_inside_quantized_weight = true;  // torchao's NF4Tensor
  behaviours.upcasts_frozen_weights = behaviours.fsdp2_upcasts_whole_model;
  behaviours.skips_autocast = behaviours.fsdp2_skips_autocast;
}

void resolve_fsdp2_defaults(Scenario& scenario, const Platform& platform) {
  const Strategy& strategy = scenario.strategy;
  check_subgroup(scenario, keys::reshard_after_forward, strategy.options.reshard_to,
                 Mesh(strategy, platform).shard(false).size, "false");
  if (strategy.pp > 1 && !strategy.no_sync && trains(scenario) &&
      scenario.workload.grad_accum > 1) {
    scenario.warnings.emplace_back(
        "strategy.no_sync is false, so every micro-batch gathers and reduces; set it to true for "
        "torch.distributed.pipelining, which does so once a step and holds more memory");
  }
  if (!strategy.reduce_dtype && scenario.behaviours.fsdp2_reduces_in_stored_dtype) {
    const WeightDtypes kept = dtypes_of(scenario).kept;
    scenario.strategy.reduce_dtype = scenario.workload.lora ? kept.adapters : kept.trainable;
  }
  resolve_fsdp_defaults(scenario);
}

void warn_of_padding(Scenario& scenario, const model::Model& model, const Platform& platform) {
  const Mesh mesh(scenario.strategy, platform);
  double real = 0, padded = 0;
  for (const model::Parameter& parameter : model.weights(0).parameters) {
    const int ranks = mesh.shard(parameter.expert).size;
    const Count slices = sharded_slices(parameter, ranks);
    const auto elements = static_cast<double>(parameter.elements);
    real += elements;
    padded += elements * static_cast<double>(round_up(slices, ranks)) / static_cast<double>(slices);
  }
  if (padded <= padding_worth_a_warning * real) return;
  scenario.warnings.push_back(fmt::format(
      "strategy.framework: fsdp2 pads each weight's first dimension to a multiple of the {} ranks, "
      "which makes this model {:.1f} times as large; shard among fewer ranks{}",
      mesh.shard(false).size, padded / real,
      model.facts().experts > 0 ? ", or set strategy.ep" : ""));
}

/// A job that runs under another version of FSDP is offered that version instead.
std::vector<OfferedLayout> fsdp2_layouts(const LayoutQuery& query) {
  if (traits_of(query.own).shards_units && query.own.framework->wrap != wrap_fsdp2) return {};
  return fsdp_layouts(query);
}

std::optional<OfferedLayout> fsdp2_split_layout(const LayoutQuery& /*query*/,
                                                ParallelLayout sizes) {
  if (!sizes.splits_model()) return std::nullopt;
  return OfferedLayout{sizes, Preference::model_parallel};
}

std::vector<Remedy> fsdp2_remedies(const Scenario& scenario, const Platform& /*platform*/) {
  return {wrap_each_layer(scenario), pin_offloaded_state(scenario)};
}

}  // namespace

extern const FrameworkSpec fsdp2_spec{
    .name = "fsdp2",
    .traits = {.mixed_precision = MixedPrecision::cast_when_gathered,
               .shards_units = true,
               .offloads = true,
               .optional_pinning = true,
               .model_parallel = true,
               .sequence_parallel = true},
    .declare_keys = declare_fsdp2_keys,
    .set_behaviours = set_fsdp2_behaviours,
    .resolve_defaults = resolve_fsdp2_defaults,
    .warn = warn_of_padding,
    .place_frozen = place_frozen_under_fsdp,
    .wrap = wrap_fsdp2,
    .advisor = {.layouts = fsdp2_layouts,
                .split_layout = fsdp2_split_layout,
                .remedies = fsdp2_remedies},
    .wording = {.title = "FSDP2",
                .how_to_choose = "distributed_type: FSDP, fsdp_version: 2",
                .layout_title = fsdp_title}};

}  // namespace shardsim::frameworks
