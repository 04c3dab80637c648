#include "sim/study/advise/objective_changes.hpp"

#include <cmath>

#include "sim/job/lengths.hpp"
#include "sim/job/vllm.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::study {
namespace {

/// A lower cap cuts about one sample in this many.
constexpr Count cut_one_in = 50;
constexpr Count cap_multiple = 128;

void add_vllm_changes(Changes& changes, const BaselineJob& baseline, const Trial& trial) {
  const job::Platform platform = baseline.setup.platform();
  const auto vllm = job::vllm_memory(trial.scenario, baseline.setup.model, platform);
  if (!vllm) return;
  const Rollout& rollout = *trial.scenario.workload.rollout;
  if (!rollout.sleep)
    changes.push_back(
        {"let vLLM sleep while the policy trains", {{keys::rollout_sleep, Value::boolean(true)}}});
  // In steps of 5%, with room for a few sequences.
  const double least = static_cast<double>(vllm->weights + 4 * vllm->sequence) /
                       static_cast<double>(platform.gpu_memory);
  const double share = std::ceil(20 * least + 0.5) / 20;
  if (share < 1 && (share < rollout.gpu_memory_utilization || !vllm->starts())) {
    changes.push_back({fmt::format("give vLLM {:.0f}% of each GPU", 100 * share),
                       {{keys::rollout_gpu_memory_utilization, Value::real(share)}},
                       Slowdown::slower});
  }
}

}  // namespace

Changes objective_savers(const BaselineJob& baseline, const Trial& trial) {
  const Workload& workload = trial.scenario.workload;
  Changes changes;
  if (workload.chosen_reference == ReferencePolicy::copy) {
    if (workload.lora)
      changes.push_back({"use the policy without its adapters as the reference",
                         {{keys::reference, Value::text("adapters_off")}}});
    else if (workload.objective == Objective::dpo)
      changes.push_back({"precompute the reference's log-probabilities",
                         {{keys::reference, Value::text("none")}}});
  }
  add_vllm_changes(changes, baseline, trial);
  return changes;
}

Changes data_changes(const Trial& trial) {
  const Workload& workload = trial.scenario.workload;
  const SeqLen& lengths = workload.seq_len;
  Changes changes;
  if (workload.rollout && workload.rollout->engine != RolloutEngine::server &&
      !trial.summary.fits()) {
    changes.push_back(
        {"generate on a vLLM server", {{keys::rollout_engine, Value::text("server")}}});
    changes.back().numerics = "the server's own GPUs and its time are not counted";
  }
  if (!lengths.per_sample() || workload.packing) return changes;
  if (workload.objective == Objective::sft && workload.mode == Mode::train &&
      trial.summary.fits()) {
    changes.push_back({"pack the samples", {{keys::packing, Value::boolean(true)}}});
    changes.back().numerics = "a step has more samples";
  }
  // The median of the longest among n is exceeded by about one sample in n / ln 2.
  const Count cap = round_up(job::usual_longest(lengths, cut_one_in * 7 / 10), cap_multiple);
  const bool is_cut_already = trial.find(keys::seq_len_max) != nullptr;
  if (cap < lengths.max && !is_cut_already) {
    changes.push_back(
        {fmt::format("cut samples at {} tokens", cap), {{keys::seq_len_max, Value::integer(cap)}}});
    changes.back().numerics = fmt::format("about one sample in {} loses its end", cut_one_in);
  }
  return changes;
}

}  // namespace shardsim::study
