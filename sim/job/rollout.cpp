#include "sim/job/rollout.hpp"

#include <algorithm>
#include <numeric>

#include "sim/job/generation.hpp"
#include "sim/job/lengths.hpp"

namespace shardsim::job {
namespace {

/// Of a completion. They are few, since every step of a rollout may have lengths of its own.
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
  settings.seq_len = prompt;
  policy_.repeat(policy_.trace(settings), pass, 1);
  settings.new_tokens = length - prompt;
  for (const auto [tape, passes] : trace_stretches(policy_, settings, stretches, stretches))
    policy_.repeat(tape, pass, passes);
  if (pass.unwrapped) policy_.hooks().shard_again(true);
}

}  // namespace shardsim::job
