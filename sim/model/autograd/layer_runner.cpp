#include "sim/model/autograd/layer_runner.hpp"

#include "sim/model/autograd/autograd.hpp"
#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/ops.hpp"
#include "sim/model/ops/reentrant.hpp"

namespace shardsim::model {
namespace {

/// Of a layer's cache, past those that its mixer may use.
constexpr int hidden_state_slot = 8;

}  // namespace

Tensor run_layer(ModuleId layer, const Tensor& input, LayerBody body) {
  return input.trace().layers().run(layer, input, std::move(body));
}

LayerRunner::LayerRunner(Trace& trace, bool skip_repeats)
    : trace_(trace), repeat_(skip_repeats ? trace.stage().repeat : Repeat{}) {}

void LayerRunner::begin_pass() {
  trace_.modes.muted = !trace_.stage().first;
  trace_.sequence_split = false;
}

Tensor LayerRunner::run(ModuleId layer, const Tensor& input, LayerBody body) {
  const Blueprint& blueprint = trace_.blueprint();
  const int number = blueprint.modules[index(layer)].layer;
  const LayerSpec& spec = blueprint.layers[number];
  if (skips(number)) return input;

  Tensor x = cross(number, enter_sequence_split(input));
  mark(number);
  if (trace_.workload().objective == Objective::dpo && trace_.behaviours().pairs_keep_hidden_states)
    trace_.cache(layer, hidden_state_slot) = detach(x);
  const auto called = [layer](const LayerBody& forward, const Tensor& y) {
    const Call call(y.trace(), layer);
    return forward(y);
  };
  if (trace_.modes.muted && spec.variant != unique_layer) {
    const Call call(trace_, layer);
  } else if (spec.checkpointed && trace_.training()) {
    const bool selective = trace_.workload().checkpointing.kind == Checkpointing::Kind::selective;
    x = trace_.autograd().checkpoint(
        enter_checkpoint(layer, x),
        [called, forward = std::move(body)](const Tensor& y) { return called(forward, y); },
        {.selective = selective,
         .stop_early = !blueprint.scenario.behaviours.reentrant_checkpointing});
  } else {
    x = called(body, x);
  }
  return number + 1 == std::ssize(blueprint.layers) ? cross(number + 1, x) : x;
}

Tensor LayerRunner::cross(int position, const Tensor& x) {
  const ModelPart& stage = trace_.stage();
  Tape& tape = trace_.tape();
  if (!stage.first && position == stage.first_layer) {
    trace_.modes.muted = false;
    Tensor received = trace_.receive(x.shape, x.dtype, "stage input");
    tape.stage_input = received.storage->id;
    if (trace_.training()) received = trace_.autograd().make_leaf(received);
    return received_ = received;
  }
  if (!stage.last && position == stage.end_layer && !trace_.modes.muted) {
    sent_ = x;
    tape.stage_output = trace_.give_away(x);
    sent_.storage = {};
    trace_.modes.muted = true;
  }
  return x;
}

// -------------------------------------------------------------------------------------- repeats

bool LayerRunner::skips(int number) const {
  const int first = repeat_.pattern + repeat_.period;
  return number >= first && number < first + repeat_.copies * repeat_.period;
}

Mark LayerRunner::here() const { return {trace_.event_count(), trace_.tape().tensors.size()}; }

void LayerRunner::mark(int position) {
  if (repeat_.copies == 0) return;
  const int after = repeat_.pattern + (repeat_.copies + 1) * repeat_.period;
  const std::array<int, 4> starts{repeat_.pattern - repeat_.period, repeat_.pattern, after,
                                  after + repeat_.period};
  for (std::size_t i = 0; i < starts.size(); ++i) {
    if (position != starts[i]) continue;
    if (i == 0) windows_.emplace_back();
    windows_.back().marks[i] = here();
    boundaries_.push_back({trace_.autograd().node_count(), trace_.call()});
  }
}

// ------------------------------------------------------------------------------------- backward

void LayerRunner::run_backward(const Tensor& loss) {
  Autograd& autograd = trace_.autograd();
  Tape& tape = trace_.tape();
  trace_.begin_backward();

  Tensor seed;  // backward()'s caller holds it to the end.
  if (trace_.stage().last) {
    seed = filled(trace_, loss.shape, loss.dtype, "ones_like");
    if (loss.requires_grad()) autograd.seed(loss.value, seed);
  } else {
    seed = trace_.receive(sent_.shape, sent_.dtype, "stage output gradient");
    tape.output_gradient = seed.storage->id;
    if (sent_.requires_grad()) autograd.seed(sent_.value, seed);
  }

  if (!boundaries_.empty()) {
    Window& window = windows_.emplace_back(Window{.backward = true});
    for (std::size_t i = 0; i < window.marks.size(); ++i) {
      const Boundary& boundary = boundaries_[boundaries_.size() - 1 - i];
      autograd.run_down_to(boundary.nodes);
      if (boundary.nodes > 0) trace_.move_to(boundary.call);  // Backward skips a frozen start.
      window.marks[i] = here();
    }
  }
  autograd.run_down_to(0);

  if (received_) {
    Tensor gradient = autograd.take_gradient(received_.value);
    if (!gradient) gradient = filled(trace_, received_.shape, received_.dtype, "zeros");
    tape.input_gradient = trace_.give_away(std::move(gradient));
  }
  trace_.move_to(CallId{});
  autograd.drop_graph();
  trace_.drop_caches();
}

}  // namespace shardsim::model
