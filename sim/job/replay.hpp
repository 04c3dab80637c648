// Turns the model's tapes into blocks of the program. Allocations and kernels are copied as they
// are; at each module boundary and each finished gradient, the framework's hooks add their own
// work.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "sim/job/hooks.hpp"
#include "sim/job/tape_rows.hpp"
#include "sim/model/model.hpp"

namespace shardsim::job {

/// A tape whose tensors and kernels have their places in the program's tables.
struct BoundTape {
  model::TraceSettings settings;
  model::Tape tape;  ///< Its tables and events are empty after `Replay::drop_tapes`.
  TapeRows rows;     ///< Likewise.
  std::uint32_t first_buffer = 0, first_kernel = 0;
  std::vector<BufferId> batch;
  /// The buffers of the tape's tensors of these names, or none.
  BufferId stage_input{}, stage_output{}, output_gradient{}, input_gradient{}, logits{}, loss{};
  BufferId kept_output = no<BufferId>;  ///< Takes over `Tape::kept_output` after forward.
  double model_flops = 0;               ///< Forward and backward, without recomputation.

  [[nodiscard]] BufferId buffer(model::TensorId id) const {
    return id == no<model::TensorId> ? no<BufferId>
                                     : BufferId(first_buffer + rows.tensors[index(id)]);
  }
};

/// One pipeline stage, or virtual stage, under its framework.
class Replay {
 public:
  Replay(const Scenario& scenario, const Platform& platform, const model::Model& model, int stage,
         program::Builder& builder, int gpu);

  /// Those of the job's own micro-batches.
  [[nodiscard]] const model::TraceSettings& settings() const { return tapes_.front().settings; }
  /// The index of the tape for a micro-batch of this kind, traced on first use.
  std::size_t trace(const model::TraceSettings& settings);
  [[nodiscard]] const BoundTape& tape(std::size_t tape) const { return tapes_[tape]; }
  /// The block that runs `pass` from the present state, which it advances.
  program::BlockId lower(std::size_t tape, const Pass& pass);

  /// Emits `pass` so many times.
  void repeat(std::size_t tape, const Pass& pass, Count times);

  /// Saves memory in a job of many lengths. A tape that is needed again is traced again.
  void drop_tapes();

  [[nodiscard]] const model::Model& model() const { return model_; }
  PipelineStage& stage() { return stage_; }
  FrameworkHooks& hooks() { return *hooks_; }

 private:
  struct Lowered {
    Pass pass;
    Emitter::State before, after;
    program::BlockId block;
  };

  /// Adapts a tape that was just traced. One that is traced again gets the same rows as before.
  void prepare(std::size_t tape);
  void bind(std::size_t tape);
  void load_batch(std::size_t tape);
  void keep_output(std::size_t tape);
  void play(const BoundTape& bound, const Pass& pass);
  void hand_over(const model::TapeTransfer& transfer);
  void transfer(const model::TapeTransfer& transfer, Label label);

  const model::Model& model_;
  std::deque<BoundTape> tapes_;
  std::vector<std::vector<Lowered>> lowered_;  ///< By tape.
  PipelineStage stage_;
  Cell batch_;   ///< One more than the tape whose batch is on the GPU.
  Cell output_;  ///< Likewise for the output that the loop holds.
  std::unique_ptr<FrameworkHooks> hooks_;
  unsigned unjoined_ = 0;  ///< A bit for each stream with overlapped transfers.
};

}  // namespace shardsim::job
