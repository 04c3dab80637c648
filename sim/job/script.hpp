// A job is some models and what is done with them. The driver runs any script, and knows no kind of
// job. Training, for example, is
//
//   participants:     the model
//   each_micro_batch: Forward{0}, Backward{0}
//   each_step:        UpdateWeights{0}
//
// and DPO puts a Forward without gradients of its reference between those two.
#pragma once

#include <variant>
#include <vector>

#include "sim/model/model.hpp"

namespace shardsim::job {

/// A model under its framework. Its scenario says how it is placed and whether it is trained.
struct Participant {
  Scenario scenario;
  model::Model model;
  Owner owner = Owner::policy;
};

// `participant` is a position in `Script::participants`.

struct Forward {
  std::size_t participant = 0;
  Count samples = 1;
  bool with_gradients = true;   ///< It saves activations for a Backward of the same participant.
  bool gathers_logits = false;  ///< The loop collects every rank's logits, as for metrics.
  bool adapters_off = false;
};

/// The prompt's pass, and then one pass for each new token.
struct Generate {
  std::size_t participant = 0;
  Count samples = 1;
  /// The plain twin of sim/job/generation.hpp. It takes 9 KiB for each token and layer.
  bool every_token = false;
};

struct Backward {
  std::size_t participant = 0;
};

/// Finishes the reductions, updates the weights and drops the gradients.
struct UpdateWeights {
  std::size_t participant = 0;
};

using BatchAction = std::variant<Forward, Generate, Backward>;

/// What the loop does with one set of micro-batches.
struct Routine {
  std::vector<BatchAction> each_micro_batch;  ///< Any Backward comes last.
  std::vector<UpdateWeights> each_step;
  /// Before the first micro-batch, the first participant generates them all, as its `rollout` says.
  bool rolls_out = false;
  std::vector<BatchAction> scoring;  ///< Then each goes through these.
};

struct Script {
  /// The first is the scenario's own model, which is the one that is saved. Only a script with one
  /// participant may be pipelined.
  std::vector<Participant> participants;
  Routine step;
  Routine evaluation;  ///< Between steps. It is empty for a job that has none.
};

/// The script of a resolved scenario's job.
Script script_for(const Scenario& scenario, const model::Model& model);

}  // namespace shardsim::job
