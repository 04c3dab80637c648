#include "sim/job/lower.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "sim/job/driver.hpp"
#include "sim/job/framework_spec.hpp"
#include "sim/job/generation.hpp"
#include "sim/job/lengths.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::job {
namespace {

using Kind = program::Section::Kind;

/// Optimizer state appears in the first step, so the second is the first steady one. Two more run
/// while reserved memory is still growing.
constexpr int least_steps = 2;
constexpr int most_steps = 4;

/// Each distinct length is traced and lowered through every layer, at 10 to 25 KiB a layer.
constexpr Count max_traced_layers = 40'000;
/// Micro-batches through layers, summed over the job.
constexpr double max_layer_passes = 2e8;
/// The same where no pass repeats the one before, so that none can be skipped.
constexpr double max_varying_layer_passes = 1e6;

/// One section of the job, the same on every rank.
struct Part {
  program::Section section;
  bool evaluation = false;
  std::vector<Count> lengths;
};

/// The lengths of the micro-batches, which are the same on every rank.
class Lengths {
 public:
  Lengths(const Scenario& scenario, const Mesh& mesh)
      : workload_(scenario.workload), range_(workload_.seq_len), random_(range_.seed) {
    if (range_.per_sample() && steps_differ(workload_))
      by_step_ = step_lengths(scenario, mesh.replicas(), std::max(*workload_.steps - 1, 1));
  }

  /// `step` counts from 1. The remainder is taken by hand because the standard distributions differ
  /// between libraries.
  std::vector<Count> draw(Count count, int step) {
    std::vector<Count> lengths(count, range_.max);
    if (!steps_differ(workload_)) return lengths;
    for (Count& length : lengths) {
      const auto choices = static_cast<std::uint64_t>(range_.max - range_.min + 1);
      length = by_step_.empty() ? range_.min + static_cast<Count>(random_() % choices)
                                : by_step_[std::max(step - 2, 0)];
    }
    return lengths;
  }

 private:
  const Workload& workload_;
  const SeqLen& range_;
  std::mt19937_64 random_;
  std::vector<Count> by_step_;
};

Count evaluation_batches(const Workload& workload, const Mesh& mesh) {
  if (!workload.eval) return 0;
  return ceil_div(workload.eval->samples, workload.eval->micro_batch * mesh.replicas());
}

void check_size(const Scenario& scenario, const model::Facts& facts, const Mesh& mesh) {
  const Workload& workload = scenario.workload;
  const Count layers = std::max(facts.layers, 1);
  const Count evaluated = evaluation_batches(workload, mesh);
  const Count batches = workload.steps.value_or(most_steps) * workload.grad_accum + evaluated;
  const Count passes =
      workload.mode == Mode::generate ? std::max<Count>(workload.new_tokens, 1) : 1;
  const Count tapes = is_sampled(facts, passes) ? usual_stretches + 2 : passes;
  const Count distinct = distinct_lengths(workload, batches);
  if (distinct > 1 && distinct * tapes * layers > max_traced_layers) {
    throw InputError(scenario.where(keys::seq_len),
                     "{} different lengths through {} layers are more than the {} layer passes "
                     "that can be traced; lower steps, grad_accum or eval.samples",
                     distinct, layers, max_traced_layers);
  }
  const auto check = [&](Count count, double most) {
    if (static_cast<double>(count) * static_cast<double>(passes * layers) <= most) return;
    const Count steps = workload.steps.value_or(most_steps);
    Key key = steps > workload.grad_accum ? keys::steps : keys::grad_accum;
    if (2 * evaluated > batches) key = keys::eval_samples;
    if (passes > 1) {
      throw InputError(
          scenario.where(keys::new_tokens),
          "{} tokens for each of {} micro-batches through {} layers are more than the {:.0f} layer "
          "passes that can be simulated; lower new_tokens, steps or grad_accum",
          passes, count, layers, most);
    }
    throw InputError(scenario.where(key),
                     "{} micro-batches through {} layers are more than the {:.0f} layer passes "
                     "that can be simulated; lower steps, grad_accum or eval.samples",
                     count, layers, most);
  };
  const bool never_repeats = distinct > 1 && !workload.seq_len.per_sample();
  check(batches, never_repeats ? max_varying_layer_passes : max_layer_passes);
  if (workload.eval && workload.eval->keep_logits) check(evaluated, max_varying_layer_passes);
}

std::vector<Part> outline(const Scenario& scenario, const Mesh& mesh) {
  const Workload& workload = scenario.workload;
  Lengths lengths(scenario, mesh);
  std::vector<Part> parts;
  const int steps = workload.steps.value_or(most_steps);
  // An evaluation falls half-way through steps that the user counts, else after the steady ones.
  const int evaluate_after = workload.steps ? (steps + 1) / 2 : steps;
  for (int step = 1; step <= steps; ++step) {
    const auto add_step = [&](Kind kind, bool optional) {
      parts.push_back({{kind, optional}, false, lengths.draw(workload.grad_accum, step)});
    };
    add_step(step == 1 && steps > 1 ? Kind::first_step : Kind::steady_step,
             !workload.steps && step > least_steps);
    if (workload.eval && step == evaluate_after) {
      Part& part = parts.emplace_back(
          Part{{Kind::other}, true, lengths.draw(evaluation_batches(workload, mesh), step)});
      if (steps_differ(workload)) part.lengths.back() = longest_length(workload);
      if (!workload.steps) add_step(Kind::other, false);
    }
  }
  if (steps_differ(workload)) {
    // Its last micro-batch meets the gradients of the others too.
    Part& last = parts.emplace_back(
        Part{{Kind::longest_step}, false, lengths.draw(workload.grad_accum, steps)});
    last.lengths.back() = longest_length(workload);
  }
  return parts;
}

/// Of one sequence in each micro-batch of a step, padding included.
double padded_tokens(const Part& step) {
  return static_cast<double>(std::accumulate(step.lengths.begin(), step.lengths.end(), Count{0}));
}

/// Sets the counts of a step from the sum of `padded_tokens` over its steady steps.
void count_work(LoweredJob& job, const Workload& workload, const model::Facts& facts, double padded,
                double steady_steps) {
  const SeqLen& lengths = workload.seq_len;
  const auto batches = static_cast<double>(workload.grad_accum);
  const double samples = static_cast<double>(workload.micro_batch) * job.data_parallel;
  // Padding, and waiting for a rank with longer samples, is no useful work.
  const double useful = lengths.per_sample() && !workload.packing
                            ? mean_length(lengths) * batches * steady_steps
                            : padded;
  double each = facts.takes_tokens ? useful / steady_steps : batches;
  if (workload.mode == Mode::generate) each = batches * static_cast<double>(workload.new_tokens);
  job.tokens_per_step = each * samples * static_cast<double>(workload.sequences_per_sample());
  job.model_flops_per_step /= steady_steps;
  if (useful < padded) job.model_flops_per_step *= useful / padded;
  job.samples_per_step = samples * batches;
  if (workload.packing && lengths.varies())
    job.samples_per_step *= static_cast<double>(lengths.max) / mean_length(lengths);
}

}  // namespace

model::TraceSettings trace_settings(const Scenario& scenario, const model::Model& model,
                                    int stage) {
  const Workload& workload = scenario.workload;
  const Dtypes dtypes = dtypes_of(scenario);
  return {.stage = stage,
          .mode = workload.mode,
          .micro_batch = workload.micro_batch * workload.sequences_per_sample(),
          .seq_len = workload.seq_len.max > 0 ? workload.seq_len.max : model.facts().seq_len,
          .trainable = dtypes.compute.trainable,
          .frozen = dtypes.compute.frozen,
          .adapters = dtypes.compute.adapters,
          .autocast = dtypes.autocast,
          .gradients_in_place = scenario.behaviours.gradients_in_place};
}

LoweredJob lower(const Script& script, const Platform& platform) {
  const Scenario& scenario = script.participants.front().scenario;
  const model::Model& model = script.participants.front().model;
  const Workload& workload = scenario.workload;
  const Mesh mesh(scenario.strategy, platform);
  check_size(scenario, model.facts(), mesh);
  const std::vector<Part> parts = outline(scenario, mesh);
  const auto steady = [](const Part& part) { return part.section.kind == Kind::steady_step; };
  const auto steady_steps = static_cast<double>(std::count_if(parts.begin(), parts.end(), steady));

  program::Builder out;
  program::Program& program = out.program();
  program.sections.push_back({Kind::setup});
  for (const Part& part : parts) program.sections.push_back(part.section);
  if (workload.save) program.sections.push_back({Kind::other});

  LoweredJob job{.data_parallel = mesh.replicas()};
  const int gpus =
      traits_of(scenario.strategy).ranks == Ranks::one_process ? platform.world_size : 1;
  for (int place = 0; place < scenario.strategy.pp * gpus; ++place) {
    Driver driver(script, platform, place / gpus, place % gpus, out);
    program::Role role{{driver.initialise()}};
    for (const Part& part : parts) {
      role.blocks.push_back(part.evaluation ? driver.evaluate(part.lengths)
                                            : driver.step(part.lengths));
      if (steady(part)) job.model_flops_per_step += driver.model_flops() * mesh.stage_ranks();
    }
    const auto add_role = [&](bool leader, int ranks) {
      program::Role& added = program.roles.emplace_back(role);
      if (workload.save) added.blocks.push_back(driver.save(leader));
      program.role_of_rank.insert(program.role_of_rank.end(), ranks,
                                  static_cast<std::uint16_t>(program.roles.size() - 1));
    };
    const bool one_saves = workload.save && workload.save->rank0_only && !workload.save->sharded;
    add_role(true, one_saves ? 1 : mesh.stage_ranks());
    if (one_saves && mesh.stage_ranks() > 1) add_role(false, mesh.stage_ranks() - 1);
  }

  double padded = 0;
  for (const Part& part : parts) padded += steady(part) ? padded_tokens(part) : 0;
  count_work(job, workload, model.facts(), padded, steady_steps);
  job.program = std::move(program);
  return job;
}

}  // namespace shardsim::job
