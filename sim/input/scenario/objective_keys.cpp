#include "sim/input/scenario/objective_keys.hpp"

#include <algorithm>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/scenario/model_defaults.hpp"
#include "sim/input/scenario/model_reference.hpp"
#include "sim/model/model.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim {
namespace {

void visit_rollout(Workload& w, KeyVisitor& key) {
  key.only(w.objective == Objective::grpo || w.objective == Objective::distill,
           "with the objective grpo or distill");
  key(keys::rollout, w.rollout, form::Presence{},
      "The policy generates each step's samples first. `seq_len` is prompt and completion "
      "together.",
      "on for `grpo`");
  if (w.objective == Objective::grpo && !w.rollout) w.rollout.emplace();
  Rollout spare;
  Rollout& rollout = w.rollout ? *w.rollout : spare;
  key.only(w.rollout.has_value(), "with `rollout`");
  key(keys::rollout_prompt_len, rollout.prompt_len, form::Whole{1, limits::seq_len},
      "Tokens in a prompt.", "1, with a warning");
  key(keys::rollout_engine, rollout.engine, form::Choice<RolloutEngine>{},
      "What generates: `vllm` shares the training GPUs, and a `server` has its own.");
  key.only(rollout.engine == RolloutEngine::vllm, "with the engine vllm");
  key(keys::rollout_gpu_memory_utilization, rollout.gpu_memory_utilization, form::Real{0.01, 1},
      "vLLM's share of each GPU, for its weights and its KV cache.");
  key(keys::rollout_sleep, rollout.sleep, form::Flag{},
      "vLLM gives its share back while the policy trains.");
  key(keys::rollout_tensor_parallel, rollout.tensor_parallel, form::Whole{1, 64},
      "GPUs that share one copy of vLLM's weights.", "the fewest whose shares hold the model");
}

void visit_trainable(Workload& w, KeyVisitor& key) {
  key.only(w.mode == Mode::train && !w.lora, "when training without `lora`");
  key(keys::trainable, w.trainable, form::Presence{}, "Freezes all but a part of the model.",
      "everything trains");
  Trainable spare;
  Trainable& part = w.trainable ? *w.trainable : spare;
  key.only(w.trainable.has_value(), "with `trainable`");
  key(keys::trainable_modules, part.modules, form::OptionalNames{},
      "Modules that train, by any part of their dotted names, such as `mlp` or `layers.3`.");
  key(keys::trainable_last_layers, part.last_layers, form::Whole{0, 100'000},
      "This many of the last layers train too.", "none");
}

/// Whole numbers between blanks, commas or semicolons, so that a JSON list and a column of a
/// spreadsheet both do. The first line may be a heading.
std::vector<Count> read_lengths(const Value& file) {
  const std::string path = input::path_from(file.where(), file.as_text());
  std::string text = input::read_text(path, file.where());
  std::ranges::replace_if(
      text, [](char c) { return std::string_view(",;[]\"\t").find(c) != std::string_view::npos; },
      ' ');
  Where place = input::place_of(path);
  place.key = "workload.seq_len.lengths";
  std::vector<Count> all;
  for (const std::string_view line : split(text, '\n')) {
    ++place.line;
    const std::string_view content = trimmed(line.substr(0, line.find('#')));
    const bool is_heading =
        all.empty() && std::ranges::none_of(split(content, ' '), [](std::string_view word) {
          return parse_real(word).has_value();
        });
    if (is_heading) continue;
    for (const std::string_view word : split(content, ' '))
      if (!word.empty())
        all.push_back(Value::text(std::string(word), place).as_count(1, limits::seq_len));
  }
  if (all.empty())
    throw InputError(file.where(), "{} holds no lengths; give one token count on each line",
                     excerpt(path));
  return all;
}

/// Enough of a scenario to check the teacher's config against the job's data.
Scenario teacher_alone(const Scenario& job) {
  const Workload& w = job.workload;
  return {.model = job.model,
          .workload = {.mode = Mode::eval,
                       .seq_len = w.seq_len,
                       .images = w.images,
                       .head = w.head,
                       .attention = w.attention,
                       .kernels = w.kernels},
          .behaviours = job.behaviours,
          .given = job.given};
}

void complete_teacher(Scenario& scenario, const Library& library) {
  Teacher& teacher = scenario.workload.teacher;
  if (teacher.model.document.is_null())
    throw InputError(scenario.where(keys::objective),
                     "distillation needs a teacher; add workload.teacher");
  Scenario own = scenario;
  own.model = resolve_model(teacher.model.document, library);
  own.workload.mode = Mode::eval;
  own.workload.quantize = Quantize::none;
  own.given.erase(keys::quantize);
  own.warnings.clear();
  complete_model(own, library);
  const model::Facts facts = model::Model(teacher_alone(own)).facts();
  teacher = {own.model, own.workload.quantize, std::max<Count>(facts.hidden, 1)};
  own.warnings.insert(own.warnings.end(), facts.warnings.begin(), facts.warnings.end());
  for (const std::string& warning : own.warnings)
    scenario.warnings.push_back(fmt::format("{}: {}", keys::teacher, warning));
}

void choose_reference(Scenario& scenario) {
  Workload& w = scenario.workload;
  if (w.reference == ReferencePolicy::adapters_off && !w.lora)
    throw InputError(scenario.where(keys::reference),
                     "there are no adapters to turn off; add workload.lora, or use copy");
  // The scenario keeps `auto`, so that it still holds after a change such as adding adapters.
  const bool needs_one = w.objective == Objective::dpo ||
                         (w.objective == Objective::grpo && scenario.behaviours.grpo_penalises_kl);
  const ReferencePolicy usual = !needs_one ? ReferencePolicy::none
                                : w.lora   ? ReferencePolicy::adapters_off
                                           : ReferencePolicy::copy;
  w.chosen_reference = w.reference == ReferencePolicy::automatic ? usual : w.reference;
}

}  // namespace

void visit_objective(Workload& w, KeyVisitor& key) {
  key.only(w.mode == Mode::train, "when training");
  key(keys::objective, w.objective, form::Choice<Objective>{},
      "What is optimised. `pairwise` has no reference: reward models, ORPO and SimPO. For it and "
      "`dpo`, a sample is a pair.");
  key.only(w.objective == Objective::dpo || w.objective == Objective::grpo,
           "with the objective dpo or grpo");
  key(keys::reference, w.reference, form::Choice<ReferencePolicy>{},
      "`auto` is the trainer's choice. `none` stands for precomputed values, or no KL term.");
  key.only(w.objective == Objective::distill, "with the objective distill");
  key(keys::teacher, w.teacher.model.document, form::Reference{},
      "The teacher, in any form that `model` takes.", "required");
  visit_rollout(w, key);
  visit_trainable(w, key);
  key.always();
  key(keys::packing, w.packing, form::Flag{}, "Samples are packed up to the maximum length.");
  key(keys::dataset_samples, w.dataset_samples, form::Whole{1, limits::elements},
      "Samples in the dataset, which give the time of the whole run.");
  key.only(w.dataset_samples.has_value(), "with `dataset_samples`");
  key(keys::epochs, w.epochs, form::Real{1e-6, 1e6}, "Passes over the dataset.");
}

void complete_objective(Scenario& scenario, const Library& library) {
  Workload& w = scenario.workload;
  SeqLen& lengths = w.seq_len;
  if (!lengths.file.is_null())
    form::Lengths::take(read_lengths(std::exchange(lengths.file, {})), lengths);
  if (lengths.per_sample() && !w.packing && !scenario.given.contains(keys::padding))
    w.padding = w.micro_batch * w.sequences_per_sample() > 1;
  if (w.objective == Objective::distill) complete_teacher(scenario, library);
  choose_reference(scenario);
  if (w.trainable && w.trainable->modules.empty() && w.trainable->last_layers == 0)
    throw InputError(scenario.where(keys::trainable),
                     "names nothing to train; give modules or last_layers");
  if (w.rollout && w.rollout->prompt_len == 0)
    scenario.warnings.emplace_back(
        "workload.rollout.prompt_len is not given, so all of seq_len is taken to be generated");
  if (w.rollout && w.rollout->engine != RolloutEngine::server)
    scenario.warnings.emplace_back(
        "generation's time is an estimate from a batched decode; no published run has checked it");
}

}  // namespace shardsim
