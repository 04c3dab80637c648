#include "sim/job/schedule.hpp"

#include <algorithm>

namespace shardsim::job {
namespace {

int warm_up_forwards(Schedule schedule, const PipelineShape& shape, int rank) {
  const int later = shape.stages - rank - 1;
  if (schedule == Schedule::gpipe) return shape.micro_batches * shape.chunks;
  if (shape.chunks == 1) return later;
  return 2 * later + (shape.chunks - 1) * shape.stages;
}

}  // namespace

// Groups of `stages` micro-batches pass through each chunk in turn.
std::vector<Task> forward_schedule(const PipelineShape& shape) {
  std::vector<Task> tasks;
  for (int first = 0; first < shape.micro_batches; first += shape.stages) {
    const int end = std::min(first + shape.stages, shape.micro_batches);
    for (int chunk = 0; chunk < shape.chunks; ++chunk) {
      for (int micro = first; micro < end; ++micro) tasks.push_back({chunk, micro});
    }
  }
  return tasks;
}

std::vector<Task> training_schedule(Schedule schedule, const PipelineShape& shape, int rank) {
  const std::vector<Task> forwards = forward_schedule(shape);
  const int total = static_cast<int>(forwards.size());
  const int warm_up = std::min(warm_up_forwards(schedule, shape, rank), total);
  std::vector<Task> tasks(forwards.begin(), forwards.begin() + warm_up);
  for (int i = 0; i < total; ++i) {
    if (warm_up + i < total) tasks.push_back(forwards[warm_up + i]);
    tasks.push_back({shape.chunks - 1 - forwards[i].chunk, forwards[i].micro_batch, true});
  }
  return tasks;
}

}  // namespace shardsim::job
