// From a scenario and its model to the program of the whole job.
#pragma once

#include <string>
#include <vector>

#include "sim/job/platform.hpp"
#include "sim/job/script.hpp"
#include "sim/model/model.hpp"
#include "sim/program/program.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::job {

/// The settings under which a resolved scenario's steps trace `stage`; of a generation, the prompt.
model::TraceSettings trace_settings(const Scenario& scenario, const model::Model& model, int stage);

struct LoweredJob {
  program::Program program;
  int data_parallel = 1;  ///< Replicas that each take their own micro-batches.
  /// Of the whole job in one step; with varying lengths, the mean over the steady steps. A model
  /// that takes no tokens counts samples.
  double tokens_per_step = 0;
  double samples_per_step = 0;  ///< Of the dataset, before any packing.
  /// Of the whole job in one step, without recomputation: the numerator of MFU.
  double model_flops_per_step = 0;
};

LoweredJob lower(const Script& script, const Platform& platform);

/// Lowers the job of a resolved scenario.
inline LoweredJob lower(const Scenario& scenario, const model::Model& model,
                        const Platform& platform) {
  return lower(script_for(scenario, model), platform);
}

}  // namespace shardsim::job
