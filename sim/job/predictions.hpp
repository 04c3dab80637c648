// The logits that an evaluation loop keeps (transformers' Trainer.evaluation_loop and
// EvalLoopContainer): gathered from every rank, then concatenated onto all the earlier ones.
#pragma once

#include "sim/job/pipeline_stage.hpp"

namespace shardsim::job {

inline constexpr const char* kept_logits_name = "kept logits";

class Predictions {
 public:
  explicit Predictions(PipelineStage& stage) : stage_(stage) {}

  /// Takes over one batch's logits.
  void add(BufferId logits);
  /// Moves what is left to the host, and drops everything once the metrics are computed.
  void finish();

 private:
  /// Batches padded to the longest among them.
  struct Pile {
    Space space = Space::device;
    BufferId buffer = no<BufferId>;
    Count batches = 0;
    Bytes batch_bytes = 0;
  };
  void concatenate(Pile& pile, const Pile& more);
  void to_host();

  PipelineStage& stage_;
  Pile device_, host_{Space::pageable};
  Bytes outgrown_ = 0;  ///< The piles made on the GPU since its cache was emptied.
};

}  // namespace shardsim::job
