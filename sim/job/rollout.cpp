#include "sim/job/rollout.hpp"

#include <algorithm>
#include <numeric>

#include "sim/job/lengths.hpp"

namespace shardsim::job {
namespace {

/// A completion is cut into this many stretches, in each of which one token stands for all.
constexpr Count stretches = 3;

}  // namespace

Rollouts::Rollouts(Replay& policy) : policy_(policy) {
  const PipelineStage& stage = policy.stage();
  if (const auto memory = vllm_memory(stage.scenario, policy.model(), stage.platform))
    vllm_.emplace(policy, *memory);
}

void Rollouts::initialise() {
  if (vllm_) vllm_->initialise();
}

void Rollouts::run(const std::vector<Count>& lengths) {
  const Workload& workload = policy_.stage().scenario.workload;
  const Count sequences = workload.micro_batch * std::ssize(lengths);
  const Count prompt = std::max<Count>(workload.rollout->prompt_len, 1);
  policy_.stage().emit.out.phase(Phase::generate);
  if (vllm_) {
    const Count mean =
        std::accumulate(lengths.begin(), lengths.end(), Count{0}) / std::ssize(lengths);
    return vllm_->generate(sequences, prompt, std::max(mean, prompt + 1));
  }
  // transformers goes on until the last sequence of the whole batch has ended.
  Count longest = std::ranges::max(lengths);
  if (workload.seq_len.per_sample())
    longest = std::max(longest, usual_longest(workload.seq_len, sequences));
  with_transformers(sequences, prompt, std::max(longest, prompt + 1));
}

void Rollouts::with_transformers(Count sequences, Count prompt, Count length) {
  const Pass pass{.unwrapped = policy_.hooks().unshard()};
  model::TraceSettings settings = policy_.settings();
  settings.mode = Mode::generate;
  settings.micro_batch = sequences;
  const auto run = [&](Count cached, Count passes) {
    settings.seq_len = cached;
    if (passes > 0) policy_.repeat(policy_.trace(settings), pass, passes);
  };
  run(prompt, 1);
  settings.resumes = true;
  // The last pass has the largest cache, and is simulated as it is.
  const Count between = std::max<Count>(length - prompt - 2, 0);
  for (Count i = 0; i < stretches; ++i) {
    const Count from = between * i / stretches, to = between * (i + 1) / stretches;
    run(prompt + (from + to) / 2, to - from);
  }
  run(length - 2, length - prompt > 1 ? 1 : 0);
  if (pass.unwrapped) policy_.hooks().shard_again(true);
}

}  // namespace shardsim::job
