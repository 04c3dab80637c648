#include "sim/job/precision.hpp"

#include "sim/job/framework_spec.hpp"

namespace shardsim::job {

Dtypes dtypes_of(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  const Traits& traits = traits_of(scenario.strategy);
  const Dtype low = compute_dtype(workload.precision);
  const Dtype adapters = workload.lora ? workload.lora->dtype : Dtype::fp32;
  const WeightDtypes all_low{low, low, low};

  Dtypes dtypes;
  const bool casts = traits.casts_model();
  const bool mixed = is_mixed(workload.precision) && !casts;
  const Dtype loaded = scenario.strategy.load_dtype.value_or(mixed ? Dtype::fp32 : low);
  dtypes.loaded = {loaded, loaded, adapters};
  if (casts) {
    dtypes.kept = {low, low, scenario.behaviours.casts_adapters ? low : adapters};
  } else if (mixed) {
    // Only what is trained needs a master.
    dtypes.kept = {Dtype::fp32, scenario.behaviours.upcasts_frozen_weights ? Dtype::fp32 : loaded,
                   adapters};
  } else {
    dtypes.kept = {low, low, adapters};
  }

  dtypes.compute = dtypes.kept;
  if (mixed && traits.mixed_precision == MixedPrecision::cast_when_gathered) {
    dtypes.compute = all_low;  // MixedPrecision.param_dtype needs no autocast.
    if (scenario.behaviours.autocasts_gathered_weights) dtypes.autocast = low;
  } else if (mixed) {
    dtypes.autocast = low;
  }
  if (workload.autocast == Autocast::none) {
    dtypes.autocast.reset();
  } else if (workload.autocast) {
    dtypes.autocast = workload.autocast == Autocast::bf16 ? Dtype::bf16 : Dtype::fp16;
    // accelerate makes FSDP's mixed-precision policy of the same flag.
    if (traits.mixed_precision == MixedPrecision::cast_when_gathered &&
        scenario.behaviours.autocasts_gathered_weights) {
      dtypes.compute = {*dtypes.autocast, *dtypes.autocast, *dtypes.autocast};
      // It then gives what is trained fp32 masters.
      if (workload.mode == Mode::train) dtypes.kept.trainable = Dtype::fp32;
      if (workload.lora && scenario.behaviours.upcasts_frozen_weights)
        dtypes.kept.frozen = Dtype::fp32;
    }
  }
  if (traits.mixed_precision == MixedPrecision::cast_when_gathered &&
      scenario.behaviours.skips_autocast)
    dtypes.autocast.reset();
  return dtypes;
}

Dtype gradient_dtype(const Scenario& scenario) {
  const WeightDtypes compute = dtypes_of(scenario).compute;
  return scenario.workload.lora ? compute.adapters : compute.trainable;
}

}  // namespace shardsim::job
