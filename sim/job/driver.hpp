// Runs a Script as one pipeline rank does: it loads the models, takes steps, evaluates and saves.
// Each of those gives one block of the program.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "sim/job/boundary.hpp"
#include "sim/job/generation.hpp"
#include "sim/job/lower.hpp"
#include "sim/job/predictions.hpp"
#include "sim/job/replay.hpp"
#include "sim/job/rollout.hpp"
#include "sim/job/schedule.hpp"
#include "sim/job/script.hpp"

namespace shardsim::job {

class Driver {
 public:
  /// `script` must outlive the driver. `gpu` counts those of a process that has several.
  Driver(const Script& script, const Platform& platform, int rank, int gpu,
         program::Builder& builder);

  program::BlockId initialise();
  /// One step, with one sequence length for each micro-batch.
  program::BlockId step(const std::vector<Count>& lengths);
  /// An evaluation between steps, likewise.
  program::BlockId evaluate(const std::vector<Count>& lengths);
  /// `leader` is the first rank of the stage.
  program::BlockId save(bool leader);

  /// The FLOPs of one of the stage's ranks in the latest step, without recomputation.
  [[nodiscard]] double model_flops() const { return model_flops_; }

 private:
  /// The parts of one participant that this rank holds: one for each virtual stage.
  using Chunks = std::deque<Replay>;
  /// A Forward or a Generate, traced for every micro-batch.
  struct TracedAction {
    Chunks* chunks = nullptr;
    Owner owner{};
    Phase phase{};
    bool has_backward = false;
    std::vector<std::vector<std::size_t>> tapes;  ///< By chunk, then micro-batch.
    /// What follows each of those tapes that holds only the prompt of a generation.
    std::map<std::size_t, std::vector<Stretch>> stretches;

    [[nodiscard]] double model_flops() const;
    [[nodiscard]] Replay& chunk(const Task& task) const { return (*chunks)[task.chunk]; }
    [[nodiscard]] std::size_t tape(const Task& task) const {
      return tapes[task.chunk][task.micro_batch];
    }
  };
  /// The micro-batches of a step or an evaluation.
  struct Batches {
    int count = 0;
    std::vector<TracedAction> forwards;
    std::vector<std::size_t> backwards;  ///< Positions in `forwards`.
  };
  struct Step {
    std::vector<Count> lengths;
    std::vector<Emitter::State> states;
    program::BlockId block = no<program::BlockId>;
  };

  /// Calls visit(chunk) for each chunk of each participant.
  template <typename Visit>
  void for_each_chunk(const Visit& visit);
  Batches trace(const std::vector<BatchAction>& actions, Phase phase,
                const std::vector<Count>& lengths);
  void run(const Batches& batches);
  void run_micro_batches(const Batches& batches, Predictions& predictions);
  void run_forward(const TracedAction& action, const Task& task, Predictions& predictions);
  void run_backward(const TracedAction& action, const Task& task);
  /// Frees what a micro-batch leaves to its caller.
  void release(const BoundTape& bound);
  void update(Chunks& chunks);
  void sum_with_other_end(PipelineStage& stage, ParamId id);
  void first_use(bool backward);
  std::vector<Emitter::State> states();

  const Script& script_;
  const Scenario& scenario_;  ///< The first participant's.
  const Platform& platform_;
  program::Builder& out_;
  Mesh mesh_;
  int rank_, gpu_;
  std::deque<Chunks> participants_;
  std::optional<Rollouts> rollouts_;
  Boundary activations_, gradients_;
  bool used_[2] = {};  ///< Forward, backward.
  Step steady_;        ///< The latest step that left every state as it found it.
  double model_flops_ = 0;
};

}  // namespace shardsim::job
