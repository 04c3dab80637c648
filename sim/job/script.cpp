// Sources: TRL's trainers, and models/utils.py for how a frozen model is placed.
#include "sim/job/script.hpp"

#include "sim/job/framework_spec.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::job {
namespace {

/// The job as a model sees it that is loaded like the policy, and only evaluated.
Scenario frozen_scenario(Scenario job) {
  Workload& workload = job.workload;
  Strategy& strategy = job.strategy;
  workload.mode = Mode::eval;
  workload.lora.reset();
  workload.trainable.reset();
  workload.checkpointing = {};
  strategy.offload.activations = Tier::none;
  // Nothing makes fp32 masters of weights that are loaded in 16 bits.
  const Dtype low = compute_dtype(workload.precision);
  if (is_mixed(workload.precision) && strategy.load_dtype != Dtype::fp32 &&
      !traits_of(strategy).casts_model()) {
    workload.precision = low == Dtype::bf16 ? Precision::bf16 : Precision::fp16;
    workload.autocast =
        workload.autocast.value_or(low == Dtype::bf16 ? Autocast::bf16 : Autocast::fp16);
  }
  const FrameworkSpec& framework = *strategy.framework;
  if (framework.place_frozen != nullptr) framework.place_frozen(job);
  if (framework.set_behaviours != nullptr) framework.set_behaviours(job, job.behaviours);
  return job;
}

Scenario teacher_scenario(const Scenario& job) {
  Scenario own = frozen_scenario(job);
  own.model = job.workload.teacher.model;
  own.workload.quantize = job.workload.teacher.quantize;
  own.workload.teacher = {};
  own.workload.rollout.reset();
  return own;
}

/// The pass without gradients that goes with each of the policy's, whose model is added to
/// `script`.
std::optional<Forward> second_pass(Script& script, const Scenario& job) {
  const Workload& workload = job.workload;
  if (workload.chosen_reference == ReferencePolicy::adapters_off)
    return Forward{.with_gradients = false, .adapters_off = true};
  const bool distils = workload.objective == Objective::distill;
  if (!distils && workload.chosen_reference == ReferencePolicy::none) return std::nullopt;
  const Scenario own = distils ? teacher_scenario(job) : frozen_scenario(job);
  script.participants.push_back(
      {own, model::Model(own), distils ? Owner::teacher : Owner::reference});
  return Forward{.participant = 1, .with_gradients = false};
}

void add_training(Script& script, const Scenario& job) {
  const Workload& workload = job.workload;
  const std::optional<Forward> second = second_pass(script, job);
  const auto passes = [&](Forward first, bool with_second) {
    first.samples *= workload.sequences_per_sample();
    std::vector<BatchAction> actions{first};
    if (second && with_second)
      std::get<Forward>(actions.emplace_back(*second)).samples = first.samples;
    return actions;
  };

  // GRPO scores a step's samples before it trains on any, when no activations are live.
  const bool scores_first = workload.objective == Objective::grpo;
  Routine& step = script.step;
  step.each_micro_batch = passes({.samples = workload.micro_batch}, !scores_first);
  step.each_micro_batch.emplace_back(Backward{});
  step.each_step = {UpdateWeights{}};
  step.rolls_out = workload.rollout && workload.rollout->engine != RolloutEngine::server;
  if (second && scores_first)
    step.scoring = {passes({.samples = workload.micro_batch}, true).back()};
  if (const std::optional<Evaluation>& eval = workload.eval) {
    script.evaluation.each_micro_batch = passes({.samples = eval->micro_batch,
                                                 .with_gradients = false,
                                                 .gathers_logits = eval->keep_logits},
                                                true);
  }
  if (job.strategy.pp > 1 && (second || step.rolls_out))
    throw InputError(job.where(keys::pp),
                     "a reference, a teacher and generation are not simulated in a pipeline; set "
                     "pp to 1, and shard the model");
}

}  // namespace

Script script_for(const Scenario& scenario, const model::Model& model) {
  const Count samples = scenario.workload.micro_batch;
  Script script{.participants = {{scenario, model}}};
  switch (scenario.workload.mode) {
    case Mode::train:
      add_training(script, scenario);
      break;
    case Mode::eval:
      script.step.each_micro_batch = {Forward{.samples = samples, .with_gradients = false}};
      break;
    case Mode::generate:
      script.step.each_micro_batch = {Generate{.samples = samples}};
      break;
  }
  return script;
}

}  // namespace shardsim::job
