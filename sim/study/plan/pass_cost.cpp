#include "sim/study/plan/pass_cost.hpp"

#include <algorithm>
#include <cmath>

#include "sim/cost/bind.hpp"
#include "sim/job/lengths.hpp"
#include "sim/job/mesh.hpp"

namespace shardsim::study {
namespace {

using model::Action;

double seconds_of(const model::Tape& tape, const analysis::Setup& setup) {
  const auto costs = cost::bind(setup.cluster);
  const cost::DeviceKind kind = costs->place(0).kind;
  const job::Mesh mesh(setup.scenario.strategy, setup.platform());
  double seconds = 0;
  for (const auto* events : {&tape.forward, &tape.backward}) {
    for (const model::Event& event : *events) {
      if (event.action == Action::kernel) {
        seconds += to_seconds(costs->kernel(kind, tape.kernels[event.subject].kernel).run);
      } else if (event.action == Action::transfer) {
        const model::TapeTransfer& moved = tape.transfers[event.subject];
        if (moved.overlapped || !is_collective(moved.transfer.kind)) continue;
        const job::MeshAxis axis = mesh.axis(moved.axis);
        seconds += cost::seconds_alone(*costs, {0, axis.stride, axis.size}, moved.transfer);
      }
    }
  }
  return seconds;
}

/// By module: whether it is a repeated block, or part of one.
std::vector<bool> in_layers(const model::Weights& weights) {
  std::vector<bool> inside;
  inside.reserve(weights.modules.size());
  for (const model::Module& module : weights.modules) {
    inside.push_back(module.layer || (!inside.empty() && inside[index(module.parent)]));
  }
  return inside;
}

}  // namespace

PassCost pass_cost(const analysis::Setup& setup) {
  model::TraceSettings settings = job::trace_settings(setup.scenario, setup.model, 0);
  // The search takes this for a lower bound.
  const Workload& workload = setup.scenario.workload;
  if (job::steps_differ(workload)) {
    settings.seq_len = workload.seq_len.per_sample()
                           ? std::llround(job::mean_length(workload.seq_len))
                           : workload.seq_len.min;
  }
  const model::Tape tape = setup.model.trace(settings);
  const std::vector<bool> inside = in_layers(setup.model.weights(0));
  PassCost cost{.seconds = seconds_of(tape, setup)};
  Bytes live = 0;
  for (const model::Event& event : tape.forward) {
    if (event.action != Action::alloc && event.action != Action::free) continue;
    const model::TapeTensor& tensor = tape.tensors[event.subject];
    if (tensor.on_host) continue;
    const Bytes change = event.action == Action::alloc ? tensor.bytes : -tensor.bytes;
    live += change;
    cost.peak = std::max(cost.peak, live);
    if (inside[index(tensor.module)]) cost.saved_in_layers += change;
  }
  return cost;
}

}  // namespace shardsim::study
