#include "sim/job/parallel_sizes.hpp"

#include <algorithm>

#include "sim/job/mesh.hpp"
#include "sim/scenario/axis_error.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/scenario/nearest_sizes.hpp"

namespace shardsim::job {
namespace {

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
  const auto check = [&](const char* name, int size, Count ranks) {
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

void resolve_batch(Scenario& scenario, int replicas) {
  Workload& workload = scenario.workload;
  if (!workload.global_batch) return;
  const Count at_once = workload.micro_batch * replicas;
  const Where where = scenario.where(keys::global_batch);
  if (*workload.global_batch % at_once != 0) {
    throw InputError(where,
                     "{} is no multiple of micro_batch {} x {} data-parallel replicas; try {}",
                     *workload.global_batch, workload.micro_batch, replicas,
                     nearest_multiples(at_once, *workload.global_batch));
  }
  const Count steps = *workload.global_batch / at_once;
  if (scenario.given.contains(keys::grad_accum) && workload.grad_accum != steps) {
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

void resolve_pipeline(Scenario& scenario) {
  Strategy& strategy = scenario.strategy;
  const Workload& workload = scenario.workload;
  if (strategy.virtual_stages > 1) {
    if (strategy.pp == 1) {
      throw InputError(scenario.where(keys::virtual_stages),
                       "{} virtual stages need a pipeline; raise strategy.pp or set it to 1",
                       strategy.virtual_stages);
    }
    if (strategy.pipeline_schedule != Schedule::interleaved) {
      if (scenario.given.contains(keys::pipeline_schedule)) {
        throw InputError(scenario.where(keys::pipeline_schedule),
                         "{} virtual stages need the interleaved schedule; choose it or set "
                         "strategy.virtual_stages to 1",
                         strategy.virtual_stages);
      }
      strategy.pipeline_schedule = Schedule::interleaved;
    }
    if (workload.mode == Mode::train && workload.grad_accum % strategy.pp != 0) {
      throw InputError(
          scenario.where(workload.global_batch ? keys::global_batch : keys::grad_accum),
          "the interleaved schedule needs a multiple of pp={} micro-batches, not {}; try {}",
          strategy.pp, workload.grad_accum, nearest_multiples(strategy.pp, workload.grad_accum));
    }
  }
  if (strategy.pp == 1) return;
  if (workload.mode == Mode::generate) {
    throw InputError(
        scenario.where(keys::pp),
        "generation through a pipeline is not modelled; use pp=1, with tp or sharding");
  }
}

}  // namespace

void check_subgroup(const Scenario& scenario, std::string_view key, int size, int ranks,
                    const char* one) {
  if (size <= 1 || ranks % size == 0) return;
  std::string sizes = nearest_divisors(ranks, size);
  if (sizes == "1" || sizes.starts_with("1 ")) sizes.replace(0, 1, one);
  throw InputError(scenario.where(key),
                   "{} does not divide the {} ranks that share the parameters; try {}", size, ranks,
                   sizes);
}

void resolve_parallel_sizes(Scenario& scenario, const Platform& platform) {
  check_sizes(scenario, platform.world_size);
  const Strategy& strategy = scenario.strategy;
  const Mesh mesh(strategy, platform);
  resolve_batch(scenario, mesh.replicas());
  resolve_pipeline(scenario);
  check_subgroup(scenario, keys::shard_size, strategy.shard_size.value_or(1), mesh.data().size);
}

}  // namespace shardsim::job
