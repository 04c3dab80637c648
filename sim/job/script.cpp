#include "sim/job/script.hpp"

namespace shardsim::job {
namespace {

Routine step_routine(const Workload& workload) {
  const Count samples = workload.micro_batch;
  switch (workload.mode) {
    case Mode::train:
      return {{Forward{.samples = samples}, Backward{}}, {UpdateWeights{}}};
    case Mode::eval:
      return {{Forward{.samples = samples, .with_gradients = false}}};
    case Mode::generate:
      return {{Generate{.samples = samples}}};
  }
  broken_invariant("every mode has a routine");
}

Routine evaluation_routine(const Evaluation& evaluation) {
  return {{Forward{.samples = evaluation.micro_batch,
                   .with_gradients = false,
                   .gathers_logits = evaluation.keep_logits}}};
}

}  // namespace

Script script_for(const Scenario& scenario, const model::Model& model) {
  const Workload& workload = scenario.workload;
  return {.participants = {{scenario, model}},
          .step = step_routine(workload),
          .evaluation = workload.eval ? evaluation_routine(*workload.eval) : Routine{}};
}

}  // namespace shardsim::job
