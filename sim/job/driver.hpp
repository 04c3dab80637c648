// Walks the job as one pipeline rank's script does: load, steps, evaluation, save.
#pragma once

#include <deque>
#include <vector>

#include "sim/job/boundary.hpp"
#include "sim/job/lower.hpp"
#include "sim/job/predictions.hpp"
#include "sim/job/replay.hpp"
#include "sim/job/schedule.hpp"

namespace shardsim::job {

class Driver {
 public:
  Driver(const Scenario& scenario, const Platform& platform, const model::Model& model, int rank,
         program::Builder& builder);

  program::BlockId initialise();
  /// One step in the job's mode, with one sequence length for each micro-batch.
  program::BlockId step(const std::vector<Count>& lengths);
  /// An evaluation between steps, likewise.
  program::BlockId evaluate(const std::vector<Count>& lengths);
  /// `leader` is the first rank of the stage.
  program::BlockId save(bool leader);

  /// The FLOPs of one of the stage's ranks in the latest step, without recomputation.
  [[nodiscard]] double model_flops() const { return model_flops_; }

 private:
  /// The micro-batches of a step or an evaluation.
  struct Batches {
    Mode mode{};
    Phase phase{};
    std::vector<std::vector<std::size_t>> tapes;  ///< By chunk, then micro-batch.
    Predictions* predictions = nullptr;
  };
  struct Step {
    std::vector<Count> lengths;
    std::vector<Emitter::State> states;
    program::BlockId block = no<program::BlockId>;
  };

  Batches trace(Mode mode, Phase phase, Count micro_batch, const std::vector<Count>& lengths,
                Predictions* predictions);
  void run(const Batches& batches);
  void run_task(const Batches& batches, const Task& task);
  void update();
  void sum_with_other_end(PipelineStage& stage, ParamId id);
  void first_use(bool backward);
  std::vector<Emitter::State> states();

  const Scenario& scenario_;
  const Platform& platform_;
  program::Builder& out_;
  Mesh mesh_;
  int rank_;
  std::deque<Replay> chunks_;
  Boundary activations_, gradients_;
  bool used_[2] = {};  ///< Forward, backward.
  Step steady_;        ///< The latest step that left every state as it found it.
  double model_flops_ = 0;
};

}  // namespace shardsim::job
