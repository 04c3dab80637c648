#include "sim/job/lower.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "sim/job/driver.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::job {
namespace {

using Kind = program::Section::Kind;

/// Optimizer state appears in the first step, so the second is the first steady one. Two more run
/// while reserved memory is still growing.
constexpr int least_steps = 2;
constexpr int most_steps = 4;

/// Each distinct length is traced and lowered through every layer, at about 25 KiB a layer.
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

/// Every rank draws the same lengths. The remainder is taken by hand because the standard
/// distributions differ between libraries.
class Lengths {
 public:
  explicit Lengths(const SeqLen& range) : range_(range), random_(range.seed) {}

  std::vector<Count> draw(Count count) {
    std::vector<Count> lengths(count, range_.min);
    if (range_.min == range_.max) return lengths;
    for (Count& length : lengths) {
      length +=
          static_cast<Count>(random_() % static_cast<std::uint64_t>(range_.max - range_.min + 1));
    }
    return lengths;
  }

 private:
  SeqLen range_;
  std::mt19937_64 random_;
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
  const Count distinct = std::min(batches, workload.seq_len.max - workload.seq_len.min + 1);
  if (distinct > 1 && distinct * passes * layers > max_traced_layers) {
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
    throw InputError(scenario.where(key),
                     "{} micro-batches through {} layers are more than the {:.0f} layer passes "
                     "that can be simulated; lower steps, grad_accum or eval.samples",
                     count, layers, most);
  };
  check(batches, distinct > 1 ? max_varying_layer_passes : max_layer_passes);
  if (workload.eval && workload.eval->keep_logits) check(evaluated, max_varying_layer_passes);
}

std::vector<Part> outline(const Workload& workload, const Mesh& mesh) {
  Lengths lengths(workload.seq_len);
  std::vector<Part> parts;
  const auto add_step = [&](Kind kind, bool optional) {
    parts.push_back({{kind, optional}, false, lengths.draw(workload.grad_accum)});
  };
  const int steps = workload.steps.value_or(most_steps);
  // An evaluation falls half-way through steps that the user counts, else after the steady ones.
  const int evaluate_after = workload.steps ? (steps + 1) / 2 : steps;
  for (int step = 1; step <= steps; ++step) {
    add_step(step == 1 && steps > 1 ? Kind::first_step : Kind::steady_step,
             !workload.steps && step > least_steps);
    if (workload.eval && step == evaluate_after) {
      parts.push_back({{Kind::other}, true, lengths.draw(evaluation_batches(workload, mesh))});
      if (!workload.steps) add_step(Kind::other, false);
    }
  }
  return parts;
}

double tokens_of(const Workload& workload, const model::Facts& facts, const Part& step) {
  Count tokens = std::ssize(step.lengths);
  if (workload.mode == Mode::generate) {
    tokens *= workload.new_tokens;
  } else if (facts.takes_tokens) {
    tokens = std::accumulate(step.lengths.begin(), step.lengths.end(), Count{0});
  }
  return static_cast<double>(tokens) * static_cast<double>(workload.micro_batch);
}

}  // namespace

model::TraceSettings trace_settings(const Scenario& scenario, const model::Model& model,
                                    int stage) {
  const Workload& workload = scenario.workload;
  const Dtypes dtypes = dtypes_of(scenario);
  return {.stage = stage,
          .mode = workload.mode,
          .micro_batch = workload.micro_batch,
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
  const std::vector<Part> parts = outline(workload, mesh);
  const auto steady = [](const Part& part) { return part.section.kind == Kind::steady_step; };
  const auto steady_steps = static_cast<double>(std::count_if(parts.begin(), parts.end(), steady));

  program::Builder out;
  program::Program& program = out.program();
  program.sections.push_back({Kind::setup});
  for (const Part& part : parts) program.sections.push_back(part.section);
  if (workload.save) program.sections.push_back({Kind::other});

  LoweredJob job{.data_parallel = mesh.replicas()};
  for (int rank = 0; rank < scenario.strategy.pp; ++rank) {
    Driver driver(script, platform, rank, out);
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

  for (const Part& part : parts) {
    if (steady(part)) job.tokens_per_step += tokens_of(workload, model.facts(), part);
  }
  job.tokens_per_step *= mesh.replicas() / steady_steps;
  job.model_flops_per_step /= steady_steps;
  job.program = std::move(program);
  return job;
}

}  // namespace shardsim::job
