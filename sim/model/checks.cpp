#include "sim/model/checks.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/scenario/axis_error.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/nearest_sizes.hpp"

namespace shardsim::model {
namespace {

/// Layers times passes that one generation may trace.
constexpr Count most_generated_layers = 400'000;

void check_heads(const Scenario& scenario, const Facts& facts) {
  const Strategy& strategy = scenario.strategy;
  if (strategy.tp > 1 && facts.heads == 0)
    throw InputError(scenario.where(keys::tp),
                     "tp={} needs a transformer architecture, whose heads it splits; set tp to 1",
                     strategy.tp);
  const Count kv_heads = facts.kv_heads > 0 ? facts.kv_heads : facts.heads;
  const auto splits = [&](Count tp) {
    return facts.heads % tp == 0 && (kv_heads % tp == 0 || tp % kv_heads == 0);
  };
  if (strategy.tp > 1 && !splits(strategy.tp))
    throw AxisError(scenario, "tp",
                    fmt::format("tp={} cannot split {} attention heads with {} key-value heads",
                                strategy.tp, facts.heads, kv_heads),
                    nearest_sizes(strategy.tp, facts.heads, splits));

  const Count local = facts.heads / strategy.tp;
  const auto trades = [&](Count cp) { return local % cp == 0; };
  if (strategy.options.cp_comm_type == ContextExchange::a2a && !trades(strategy.cp))
    throw AxisError(
        scenario, "cp",
        fmt::format("cp={} with cp_comm_type a2a does not divide each rank's {} attention heads",
                    strategy.cp, local),
        nearest_sizes(strategy.cp, local, trades), "cp_comm_type p2p");
}

void check_sequence(const Scenario& scenario, const Facts& facts) {
  const Strategy& strategy = scenario.strategy;
  const Workload& workload = scenario.workload;
  const bool generates = workload.mode == Mode::generate;
  const int split = strategy.cp * (strategy.sequence_parallel && !generates ? strategy.tp : 1);
  const Key key = strategy.cp > 1 ? keys::cp : keys::sequence_parallel;
  if (split > 1 && (!facts.takes_tokens || facts.heads == 0))
    throw InputError(scenario.where(key),
                     "only a transformer's token sequence can be split; remove this key");
  if (workload.seq_len.min == workload.seq_len.max && facts.seq_len % split != 0)
    throw InputError(scenario.where(keys::seq_len),
                     "{} tokens cannot be split {} ways, as {} asks; try {}", facts.seq_len, split,
                     key, nearest_sizes(facts.seq_len, facts.seq_len + split, [&](Count length) {
                       return length % split == 0;
                     }));

  const Count longest = facts.seq_len + (generates ? workload.new_tokens : 0);
  if (facts.max_positions > 0 && longest > facts.max_positions)
    throw InputError(
        scenario.where(keys::seq_len),
        "{} tokens{} exceed the model's {} learned positions; shorten the sequence, or "
        "raise the limit in the model's config",
        longest, generates ? " with new_tokens" : "", facts.max_positions);
}

void check_images(const Scenario& scenario, Facts& facts) {
  const Workload& workload = scenario.workload;
  if (!workload.images) {
    if (facts.takes_images)
      facts.warnings.emplace_back(
          "the samples are taken to be text alone, so the vision tower only holds its weights; if "
          "they have images, set workload.images");
    return;
  }
  if (!facts.takes_images)
    throw InputError(scenario.where(keys::images),
                     "{} has no vision tower that is simulated; remove this key",
                     facts.architecture);
  const Count tokens = Shape::product(workload.images->per_sample, facts.image_tokens);
  if (tokens > facts.seq_len)
    throw InputError(scenario.where(keys::images),
                     "a sample's images become {} tokens, more than the {} of workload.seq_len, "
                     "which includes them; raise it, or use fewer or smaller images",
                     tokens, facts.seq_len);
}

void check_experts(const Scenario& scenario, Facts& facts) {
  const int ep = scenario.strategy.ep;
  if (ep > 1 && facts.experts == 0)
    throw InputError(scenario.where(keys::ep), "ep={}, but the model has no experts; try 1", ep);
  const auto divides = [&](Count size) { return facts.experts % size == 0; };
  if (!divides(ep))
    throw AxisError(scenario, "ep",
                    fmt::format("ep={} does not divide {} experts", ep, facts.experts),
                    nearest_sizes(ep, facts.experts, divides));
  if (scenario.workload.routing_imbalance > ep)
    facts.warnings.push_back(fmt::format(
        "workload.routing_imbalance is taken as {}: one of {} expert ranks can get no more", ep,
        ep));
}

void check_generation(const Scenario& scenario, const Facts& facts) {
  if (scenario.workload.mode != Mode::generate) return;
  if (!facts.takes_tokens || (facts.head != Head::causal_lm && facts.head != Head::usual))
    throw InputError(scenario.where(keys::mode),
                     "generate needs a language model with the causal_lm head; use mode eval");
  if (scenario.strategy.pp > 1 || scenario.strategy.cp > 1)
    throw InputError(scenario.where(keys::mode),
                     "generate is not simulated under pp or cp; set both to 1, and split the model "
                     "with tp or by sharding");
  const Count most = most_generated_layers / std::max(facts.layers, 1);
  if (!facts.decoder_only && scenario.workload.new_tokens > most)
    throw InputError(
        scenario.where(keys::new_tokens),
        "{} is more than the {} that can be simulated for an encoder-decoder of {} layers; "
        "ask for fewer",
        scenario.workload.new_tokens, most, facts.layers);
}

void check_objective(const Scenario& scenario, const Facts& facts) {
  const Workload& workload = scenario.workload;
  const bool scores_tokens =
      workload.objective == Objective::dpo || workload.objective == Objective::grpo;
  const bool predicts_tokens = facts.takes_tokens && facts.head == Head::causal_lm;
  if ((scores_tokens || workload.rollout) && !predicts_tokens)
    throw InputError(
        scenario.where(keys::objective),
        "this needs a language model with the causal_lm head; for a reward model, use pairwise");
  if (!workload.rollout) return;
  if (workload.rollout->prompt_len >= facts.seq_len)
    throw InputError(scenario.where(keys::rollout_prompt_len),
                     "{} leaves nothing to generate; workload.seq_len, which is {}, counts prompt "
                     "and completion together",
                     workload.rollout->prompt_len, facts.seq_len);
  if (workload.rollout->engine == RolloutEngine::server) return;
  if (facts.traced || !facts.decoder_only || scenario.strategy.cp > 1)
    throw InputError(scenario.where(keys::rollout_engine),
                     "generation is simulated only for a built-in decoder, without cp; use server, "
                     "which leaves it out");
}

void check_adapters(Blueprint& blueprint) {
  const Scenario& scenario = blueprint.scenario;
  const Workload& workload = scenario.workload;
  if (workload.quantize != Quantize::none && !workload.lora && workload.mode == Mode::train)
    throw InputError(scenario.where(keys::quantize),
                     "quantised weights cannot be trained; add workload.lora, or use mode eval");
  if (!workload.lora) return;

  for (std::size_t i = 0; i < workload.lora->modules_to_save.size(); ++i)
    if (!blueprint.saved_module_found[i])
      blueprint.facts.warnings.push_back(fmt::format("{}: no module is named {}",
                                                     keys::lora_modules_to_save,
                                                     excerpt(workload.lora->modules_to_save[i])));
  std::vector<std::string_view> missing;
  for (std::size_t i = 0; i < workload.lora->targets.size(); ++i)
    if (!blueprint.lora_target_found[i]) missing.emplace_back(workload.lora->targets[i]);
  if (missing.size() == workload.lora->targets.size())
    throw InputError(scenario.where(keys::lora_targets),
                     "no linear layer is named {}; use q_proj, k_proj, v_proj, o_proj, gate_proj, "
                     "up_proj, down_proj, lm_head, all-linear or a name of the model's own",
                     excerpt(joined(missing)));
  if (!missing.empty())
    blueprint.facts.warnings.push_back(fmt::format(
        "workload.lora.targets: no linear layer is named {}", excerpt(joined(missing))));
}

void warn_of_substitutes(const Scenario& scenario, Facts& facts) {
  const Workload& workload = scenario.workload;
  const auto warn = [&](bool applies, const char* text) {
    if (applies) facts.warnings.emplace_back(text);
  };
  warn(workload.checkpointing.kind != Checkpointing::Kind::none && facts.layers == 0,
       "workload.checkpointing has no effect: the model has no blocks to checkpoint");
  warn(facts.takes_tokens && !workload.input_shape.empty(),
       "workload.input_shape has no effect: the model takes tokens, which workload.seq_len counts");
  warn(!workload.freeze_vision && !facts.takes_images,
       "workload.freeze_vision has no effect: the model has no vision tower");
  warn(facts.has_scans && workload.kernels != Kernels::fused &&
           scenario.behaviours.model_code != ModelCode::megatron_core,
       "the recurrent layers run as transformers' PyTorch fallback; if mamba-ssm or "
       "flash-linear-attention is installed, set workload.kernels to fused");
  warn(workload.quantize == Quantize::mxfp4 && facts.experts == 0,
       "workload.quantize has no effect: mxfp4 stores only a mixture's experts");
  warn(!facts.takes_tokens && workload.seq_len.max > 0,
       "workload.seq_len has no effect: the model takes no tokens; set workload.input_shape");
  warn(workload.attention == Attention::flash && compute_dtype(workload.precision) == Dtype::fp32 &&
           facts.heads > 0,
       "workload.attention: FlashAttention takes only 16-bit inputs; an fp32 kernel like it is "
       "assumed");
  warn(workload.attention == Attention::eager && scenario.strategy.cp > 1 &&
           scenario.strategy.options.cp_comm_type != ContextExchange::all_gather,
       "strategy.options.cp_comm_type: eager attention can only all-gather its keys and values");
  const bool predicts_tokens = facts.vocabulary > 0 && facts.head != Head::classification &&
                               facts.head != Head::question_answering;
  warn(workload.loss == Loss::fused_linear && !predicts_tokens,
       "workload.loss: fused_linear needs a language-model head, and runs as fused");
}

}  // namespace

void check_settings(Blueprint& blueprint) {
  const Scenario& scenario = blueprint.scenario;
  Facts& facts = blueprint.facts;
  check_images(scenario, facts);
  check_generation(scenario, facts);
  check_objective(scenario, facts);
  check_sequence(scenario, facts);
  check_heads(scenario, facts);
  check_experts(scenario, facts);
  check_adapters(blueprint);
  warn_of_substitutes(scenario, facts);
}

}  // namespace shardsim::model
