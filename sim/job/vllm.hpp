// vLLM on the training GPUs, as TRL's `colocate` mode runs it (generation/vllm_generation.py).
// It takes its whole share of each GPU at once. Its time is a roofline estimate.
#pragma once

#include "sim/job/replay.hpp"

namespace shardsim::job {

/// On each GPU.
struct VllmMemory {
  int tensor_parallel = 1;
  Bytes share = 0, weights = 0;
  Bytes sequence = 0;  ///< The KV cache of the longest sequence, without which it will not start.

  [[nodiscard]] bool starts() const { return weights + sequence <= share; }
};

/// Nothing unless the job has vLLM on its own GPUs. Throws InputError.
std::optional<VllmMemory> vllm_memory(const Scenario& scenario, const model::Model& model,
                                      const Platform& platform);

class Vllm {
 public:
  Vllm(Replay& policy, const VllmMemory& memory);

  void initialise();
  /// Takes the policy's new weights, and completes `sequences` prompts of this rank to `length`.
  void generate(Count sequences, Count prompt, Count length);

 private:
  void take_weights();
  void sleep();

  Replay& policy_;
  PipelineStage& stage_;
  VllmMemory memory_;
  bool sleeps_;
  BufferId weights_{}, cache_{};
};

}  // namespace shardsim::job
