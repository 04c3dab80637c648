// The generation with which a step of GRPO, or of on-policy distillation, starts.
#pragma once

#include <optional>

#include "sim/job/vllm.hpp"

namespace shardsim::job {

class Rollouts {
 public:
  explicit Rollouts(Replay& policy);

  void initialise();
  /// One sequence for each sample of these micro-batches.
  void run(const std::vector<Count>& lengths);

 private:
  void with_transformers(Count sequences, Count prompt, Count length);

  Replay& policy_;
  std::optional<Vllm> vllm_;
};

}  // namespace shardsim::job
