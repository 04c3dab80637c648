#include "sim/model/model.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>

#include "sim/model/autograd/layer_runner.hpp"
#include "sim/model/checks.hpp"
#include "sim/model/fusion.hpp"
#include "sim/model/objective.hpp"
#include "sim/model/ops/ops.hpp"
#include "sim/model/pipeline.hpp"
#include "sim/model/traced/traced_net.hpp"
#include "sim/model/trainable.hpp"

namespace shardsim::model {
namespace {

constexpr Count usual_seq_len = 2048;
constexpr std::size_t most_kept_events = 100'000;

std::unique_ptr<Net> build(const Scope& root, const ModelSettings& model) {
  return model.graph.is_null() ? build_net(root, model.document) : build_traced(root, model.graph);
}

void complete_facts(Blueprint& blueprint) {
  Facts& facts = blueprint.facts;
  facts.layers = static_cast<int>(blueprint.layers.size()) - blueprint.tower_layers;
  for (const ParameterSpec& spec : blueprint.parameters) {
    facts.parameters += spec.total;
    if (facts.parameters > Count{1} << 50) Shape::too_large();
    if (spec.parameter.trainable || spec.unused) facts.trainable_parameters += spec.total;
  }
  if (!facts.takes_tokens) return;
  if (const Count given = blueprint.scenario.workload.seq_len.max; given > 0) facts.seq_len = given;
  if (facts.seq_len == 0)
    facts.seq_len =
        facts.max_positions > 0 ? std::min(usual_seq_len, facts.max_positions) : usual_seq_len;
}

bool is_checkpointed(const Blueprint& blueprint, int layer) {
  const Checkpointing& checkpointing = blueprint.scenario.workload.checkpointing;
  switch (checkpointing.kind) {
    case Checkpointing::Kind::none:
      return false;
    case Checkpointing::Kind::selective:
      return !blueprint.megatron_core();  // There `attend` does it.
    case Checkpointing::Kind::every:      // transformers' `every_n_layers`
      return layer % checkpointing.every == 0;
    case Checkpointing::Kind::fraction:  // Spread evenly.
      return std::llround((layer + 1) * checkpointing.fraction) >
             std::llround(layer * checkpointing.fraction);
    default:
      return true;
  }
}

Output run_pass(Trace& trace, const Net& net) {
  trace.layers().begin_pass();
  const Call root(trace, ModuleId{});
  return net.forward(trace);
}

/// GenerationMixin._sample, choosing greedily. The prompt's pass gives the first new token.
void generate(Trace& trace, const Net& net) {
  if (trace.settings().resumes) trace.next_pass();
  for (Count token = 0; token < trace.settings().new_tokens; ++token) {
    const Tensor scores = to(run_pass(trace, net).logits, Dtype::fp32);
    if (trace.strategy().tp > 1)
      trace.transfer(TransferKind::all_gather, scores.bytes() * trace.strategy().tp, Axis::tensor);
    trace.launch("argmax", KernelClass::reduction, {&scores});
    trace.host_sync();  // It asks whether every sequence has ended.
    trace.next_pass();
  }
  trace.drop_caches();
}

/// What becomes of the logits as a training forward returns.
void return_logits(Trace& trace, const Tensor& logits) {
  const Behaviours& behaviours = trace.behaviours();
  const bool upcasts = behaviours.upcasts_outputs && trace.settings().autocast;
  const Tensor returned = upcasts ? to(detach(logits), Dtype::fp32) : logits;
  if (behaviours.keeps_outputs) trace.tape().kept_output = trace.give_away(returned);
}

void train_or_evaluate(Trace& trace, const Net& net) {
  Output output = run_pass(trace, net);
  if (trace.stage().last) {
    if (!output.loss && output.logits) {
      const Tensor kept = trace.settings().keep_logits ? output.logits : Tensor{};
      output.loss = objective_loss(std::exchange(output.logits, kept));
    }
    const TraceSettings& settings = trace.settings();
    // accelerate wraps an autocast forward in convert_outputs_to_fp32.
    if (settings.keep_logits && output.logits)
      trace.tape().logits = trace.give_away(
          settings.autocast ? to(detach(output.logits), Dtype::fp32) : output.logits);
    if (trace.training() && output.logits && trace.strategy().pp == 1)
      return_logits(trace, output.logits);
    if (output.loss) trace.tape().loss = trace.give_away(output.loss);
  }
  output.logits = {};
  trace.drop_caches();
  if (trace.training()) trace.layers().run_backward(output.loss);
}

}  // namespace

struct Model::Data {
  explicit Data(const Scenario& scenario)
      : blueprint(scenario), net(build(Scope(blueprint, ModuleId{}), scenario.model)) {
    freeze_the_rest(blueprint);
    complete_facts(blueprint);
    check_settings(blueprint);
    for (int i = 0; i < std::ssize(blueprint.layers); ++i)
      blueprint.layers[i].checkpointed = is_checkpointed(blueprint, i);
    stages = divide_into_stages(blueprint, *net);
  }

  /// Nothing if repeated layers were skipped and then proved not to be alike.
  [[nodiscard]] std::optional<Tape> record(const TraceSettings& settings, bool skip_repeats) const {
    const ModelPart& stage = stages.at(settings.stage);
    Trace trace(blueprint, stage, settings, skip_repeats);
    if (trace.generating())
      generate(trace, *net);
    else
      train_or_evaluate(trace, *net);
    Tape tape = std::move(trace.tape());
    if (!expand_repeat(tape, stage.repeat, trace.layers().windows())) return std::nullopt;
    return tape;
  }

  Blueprint blueprint;
  std::unique_ptr<Net> net;
  std::vector<ModelPart> stages;

  mutable std::mutex mutex;
  mutable std::deque<std::pair<TraceSettings, Tape>> kept;
  mutable std::size_t kept_events = 0;
};

Model::Model(const Scenario& scenario) : data_(std::make_shared<const Data>(scenario)) {}

bool Model::is_of(const Scenario& scenario) const {
  const Scenario& own = data_->blueprint.scenario;
  // These follow the cluster and the offload, and only the framework reads them.
  Workload workload = scenario.workload;
  workload.grad_accum = own.workload.grad_accum;
  if (workload != own.workload) return false;
  Strategy strategy = scenario.strategy;
  strategy.shard_size = own.strategy.shard_size;
  strategy.offload.params = own.strategy.offload.params;
  strategy.offload.optimizer = own.strategy.offload.optimizer;
  const auto same_key = [](const auto& a, const auto& b) { return a.first == b.first; };
  return strategy == own.strategy && scenario.model == own.model &&
         scenario.behaviours == own.behaviours && scenario.software == own.software &&
         std::ranges::equal(scenario.given, own.given, same_key);
}

Model Model::keeping_tapes() const {
  Model same = *this;
  same.keeps_tapes_ = true;
  return same;
}

const Facts& Model::facts() const { return data_->blueprint.facts; }

const Weights& Model::weights(int stage) const { return data_->stages.at(stage).weights; }

Tape Model::trace(const TraceSettings& settings) const {
  TraceSettings resolved = settings;
  if (resolved.seq_len == 0) resolved.seq_len = facts().seq_len;
  if (keeps_tapes_) {
    const std::scoped_lock lock(data_->mutex);
    for (const auto& [known, tape] : data_->kept) {
      if (known == resolved) return tape;
    }
  }
  std::optional<Tape> tape = data_->record(resolved, !settings.every_layer);
  if (!tape) tape = data_->record(resolved, false);
  if (data_->blueprint.scenario.workload.kernels == Kernels::compiled)
    fuse_kernels(*tape, weights(settings.stage));
  if (keeps_tapes_) {
    const std::scoped_lock lock(data_->mutex);
    data_->kept_events += tape->forward.size() + tape->backward.size();
    if (data_->kept_events <= most_kept_events) data_->kept.emplace_back(resolved, *tape);
  }
  return std::move(*tape);
}

}  // namespace shardsim::model
