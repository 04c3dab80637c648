#include "sim/strategy/precision.hpp"

namespace shardsim::strategy {

Dtypes dtypes_of(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  const Framework framework = *scenario.strategy.framework;
  const Dtype low = compute_dtype(workload.precision);
  const Dtype adapters = workload.lora ? workload.lora->dtype : Dtype::fp32;
  const WeightDtypes all_low{low, low, low};

  Dtypes dtypes;
  // These two cast the whole module and keep fp32 masters of their own.
  const bool casts = framework == Framework::deepspeed || framework == Framework::megatron;
  const bool mixed = is_mixed(workload.precision) && !casts;
  const Dtype loaded = scenario.strategy.load_dtype.value_or(mixed ? Dtype::fp32 : low);
  dtypes.loaded = {loaded, loaded, adapters};
  if (casts) {
    dtypes.kept = all_low;
  } else if (mixed) {
    dtypes.kept = {Dtype::fp32, loaded, adapters};  // Only what is trained needs a master.
  } else {
    dtypes.kept = {low, low, adapters};
  }

  dtypes.compute = dtypes.kept;
  if (mixed && (framework == Framework::fsdp1 || framework == Framework::fsdp2)) {
    dtypes.compute = all_low;  // MixedPrecision.param_dtype replaces autocast.
  } else if (mixed) {
    dtypes.autocast = low;
  }
  return dtypes;
}

}  // namespace shardsim::strategy
