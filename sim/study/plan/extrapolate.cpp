#include "sim/study/plan/extrapolate.hpp"

#include <algorithm>
#include <cmath>

namespace shardsim::study {

analysis::Summary extrapolate(const analysis::Summary& shorter, const analysis::Summary& longer,
                              double strides) {
  analysis::Summary whole = longer;
  const auto extend = [strides](double& figure, double before) {
    figure = std::max(0.0, figure + strides * (figure - before));
  };
  extend(whole.step_time_s, shorter.step_time_s);
  extend(whole.tokens_per_step, shorter.tokens_per_step);
  extend(whole.samples_per_step, shorter.samples_per_step);
  for (std::size_t phase = 0; phase < phase_count; ++phase)
    extend(whole.time.phases[phase], shorter.time.phases[phase]);
  if (whole.run_time_s)
    *whole.run_time_s *= whole.seconds_per_sample() / longer.seconds_per_sample();
  whole.flops_per_step +=
      std::llround(strides * static_cast<double>(longer.flops_per_step - shorter.flops_per_step));
  whole.tokens_per_s_per_gpu = whole.tokens_per_step / whole.step_time_s / whole.world_size;
  whole.mfu *= whole.tokens_per_s_per_gpu / longer.tokens_per_s_per_gpu;

  extend(whole.time.compute, shorter.time.compute);
  extend(whole.time.launch, shorter.time.launch);
  extend(whole.time.waiting, shorter.time.waiting);
  for (std::size_t kind = 0; kind < whole.time.exposed.size(); ++kind) {
    extend(whole.time.exposed[kind], shorter.time.exposed[kind]);
  }
  if (!whole.pipeline) return whole;
  extend(whole.pipeline->bubble_s, shorter.pipeline->bubble_s);
  for (std::size_t stage = 0; stage < whole.pipeline->stages.size(); ++stage) {
    extend(whole.pipeline->stages[stage].compute_s, shorter.pipeline->stages[stage].compute_s);
  }
  return whole;
}

}  // namespace shardsim::study
