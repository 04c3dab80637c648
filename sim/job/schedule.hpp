// The order in which one pipeline rank runs its micro-batches. Gradient accumulation is the case
// of one stage. Source: Megatron's pipeline_parallel/schedules.py.
#pragma once

#include <vector>

#include "sim/scenario/scenario.hpp"

namespace shardsim::job {

struct Task {
  int chunk = 0;  ///< The virtual stage on this rank.
  int micro_batch = 0;
  bool backward = false;

  bool operator==(const Task&) const = default;
};

struct PipelineShape {
  int stages = 1, chunks = 1, micro_batches = 1;
};

std::vector<Task> forward_schedule(const PipelineShape& shape);
std::vector<Task> training_schedule(Schedule schedule, const PipelineShape& shape, int rank);

}  // namespace shardsim::job
