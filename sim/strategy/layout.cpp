#include "sim/strategy/layout.hpp"

#include <algorithm>

#include "sim/scenario/axis_error.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/scenario/nearest_sizes.hpp"
#include "sim/strategy/mesh.hpp"

namespace shardsim::strategy {
namespace {

constexpr double padding_worth_a_warning = 1.25;

/// "4 or 8": the divisors of `whole` on either side of `wanted`.
std::string nearest_divisors(Count whole, Count wanted) {
  return nearest_sizes(wanted, whole, [whole](Count size) { return whole % size == 0; });
}

/// "8 or 16": the multiples of `unit` on either side of `wanted`.
std::string nearest_multiples(Count unit, Count wanted) {
  const Count above = round_up(wanted, unit);
  return above > unit ? fmt::format("{} or {}", above - unit, above) : fmt::format("{}", above);
}

void check_sizes(const Scenario& scenario, int world) {
  const Strategy& strategy = scenario.strategy;
  const Framework framework = *strategy.framework;
  const bool composes = framework == Framework::fsdp2 || framework == Framework::deepspeed ||
                        framework == Framework::megatron;
  const auto check = [&](const char* name, int size, Count ranks) {
    const Where where = scenario.where(fmt::format("strategy.{}", name));
    if (size > 1 && !composes) {
      throw InputError(where,
                       "{}={} needs a framework with model parallelism; set strategy.framework to "
                       "fsdp2, deepspeed or megatron",
                       name, size);
    }
    if (ranks % size == 0) return;
    const std::string among =
        ranks == world ? fmt::format("the world size of {}", world)
                       : fmt::format("the {} ranks that the other axes leave of {}", ranks, world);
    throw AxisError(scenario, name, fmt::format("{}={} does not divide {}", name, size, among),
                    fmt::format("{}={}", name, nearest_divisors(ranks, size)),
                    "a world size of " + nearest_multiples(world / ranks * size, world));
  };
  check("tp", strategy.tp, world);
  check("cp", strategy.cp, world / strategy.tp);
  check("pp", strategy.pp, world / strategy.tp / strategy.cp);
  check("ep", strategy.ep, world / strategy.pp);
}

void settle_batch(Scenario& scenario, int replicas) {
  Workload& workload = scenario.workload;
  if (!workload.global_batch) return;
  const Count at_once = workload.micro_batch * replicas;
  const Where where = scenario.where("workload.global_batch");
  if (*workload.global_batch % at_once != 0) {
    throw InputError(where,
                     "{} is no multiple of micro_batch {} x {} data-parallel replicas; try {}",
                     *workload.global_batch, workload.micro_batch, replicas,
                     nearest_multiples(at_once, *workload.global_batch));
  }
  const Count steps = *workload.global_batch / at_once;
  if (scenario.given.contains("workload.grad_accum") && workload.grad_accum != steps) {
    throw InputError(where, "{} needs a grad_accum of {}, not {}; give only one of the two",
                     *workload.global_batch, steps, workload.grad_accum);
  }
  workload.grad_accum = steps;
  if (workload.grad_accum > limits::micro_batches) {
    throw InputError(where,
                     "{} makes {} micro-batches a step, and the limit is {}; raise micro_batch",
                     *workload.global_batch, workload.grad_accum, limits::micro_batches);
  }
}

void settle_pipeline(Scenario& scenario) {
  Strategy& strategy = scenario.strategy;
  const Workload& workload = scenario.workload;
  if (strategy.virtual_stages > 1) {
    if (strategy.pp == 1) {
      throw InputError(scenario.where("strategy.virtual_stages"),
                       "{} virtual stages need a pipeline; raise strategy.pp or set it to 1",
                       strategy.virtual_stages);
    }
    if (strategy.pipeline_schedule != Schedule::interleaved) {
      if (scenario.given.contains("strategy.pipeline_schedule")) {
        throw InputError(scenario.where("strategy.pipeline_schedule"),
                         "{} virtual stages need the interleaved schedule; choose it or set "
                         "strategy.virtual_stages to 1",
                         strategy.virtual_stages);
      }
      strategy.pipeline_schedule = Schedule::interleaved;
    }
    if (workload.mode == Mode::train && workload.grad_accum % strategy.pp != 0) {
      throw InputError(
          scenario.where(workload.global_batch ? "workload.global_batch" : "workload.grad_accum"),
          "the interleaved schedule needs a multiple of pp={} micro-batches, not {}; try {}",
          strategy.pp, workload.grad_accum, nearest_multiples(strategy.pp, workload.grad_accum));
    }
  }
  if (strategy.pp == 1) return;
  if (strategy.framework == Framework::deepspeed && strategy.zero_stage > 1) {
    throw InputError(scenario.where("strategy.pp"),
                     "DeepSpeed's pipeline engine rejects stage {}, which would reduce every "
                     "micro-batch; use zero_stage 0 or 1, or pp=1",
                     strategy.zero_stage);
  }
  if (workload.mode == Mode::generate) {
    throw InputError(
        scenario.where("strategy.pp"),
        "generation through a pipeline is not modelled; use pp=1, with tp or sharding");
  }
}

/// `one` is how the key spells a group of one rank.
void check_subgroup(const Scenario& scenario, const char* key, int size, int ranks,
                    const char* one = "1") {
  if (size <= 1 || ranks % size == 0) return;
  std::string sizes = nearest_divisors(ranks, size);
  if (sizes == "1" || sizes.starts_with("1 ")) sizes.replace(0, 1, one);
  throw InputError(scenario.where(key),
                   "{} does not divide the {} ranks that share the parameters; try {}", size, ranks,
                   sizes);
}

}  // namespace

// Rows, except that torchtitan shards experts by features when they are fewer than the ranks
// (distributed/fsdp.py).
Count sharded_slices(const model::Parameter& parameter, int ranks) {
  return parameter.expert && parameter.rows < ranks ? parameter.elements : parameter.rows;
}

void warn_of_padding(Scenario& scenario, const model::Model& model, const Platform& platform) {
  if (scenario.strategy.framework != Framework::fsdp2) return;
  const Mesh mesh(scenario.strategy, platform);
  double real = 0, padded = 0;
  for (const model::Parameter& parameter : model.weights(0).parameters) {
    const int ranks = mesh.shard(parameter.expert).size;
    const Count slices = sharded_slices(parameter, ranks);
    const auto elements = static_cast<double>(parameter.elements);
    real += elements;
    padded += elements * static_cast<double>(round_up(slices, ranks)) / static_cast<double>(slices);
  }
  if (padded <= padding_worth_a_warning * real) return;
  scenario.warnings.push_back(fmt::format(
      "strategy.framework: fsdp2 pads each weight's first dimension to a multiple of the {} ranks, "
      "which makes this model {:.1f} times as large; shard among fewer ranks{}",
      mesh.shard(false).size, padded / real,
      model.facts().experts > 0 ? ", or set strategy.ep" : ""));
}

void settle_layout(Scenario& scenario, const Platform& platform) {
  check_sizes(scenario, platform.world_size);
  const Strategy& strategy = scenario.strategy;
  const Mesh mesh(strategy, platform);
  settle_batch(scenario, mesh.replicas());
  settle_pipeline(scenario);
  check_subgroup(scenario, "strategy.shard_size", strategy.shard_size.value_or(1),
                 mesh.data().size);
  if (strategy.framework == Framework::fsdp2) {
    check_subgroup(scenario, "strategy.options.reshard_after_forward", strategy.options.reshard_to,
                   mesh.shard(false).size, "false");
  }
  if (strategy.framework == Framework::deepspeed && strategy.zero_stage == 3) {
    check_subgroup(scenario, "strategy.options.zero_hpz_partition_size",
                   strategy.options.zero_hpz_partition_size, mesh.data().size);
  }
}

}  // namespace shardsim::strategy
