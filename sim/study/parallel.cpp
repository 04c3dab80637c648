#include "sim/study/parallel.hpp"

#include <algorithm>
#include <atomic>

#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

namespace shardsim::study {

// Tasks differ in length a thousandfold, so each thread takes the next one as it comes free.
void in_parallel(std::size_t count, int jobs, const std::function<void(std::size_t)>& task) {
  const int cores = tbb::this_task_arena::max_concurrency();
  const auto threads = std::min<std::size_t>(count, jobs > 0 ? std::min(jobs, cores) : cores);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    try {
      for (std::size_t index = next++; index < count; index = next++) task(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  if (threads <= 1) return work();
  tbb::task_group group;
  for (std::size_t thread = 1; thread < threads; ++thread) group.run(work);
  group.run_and_wait(work);
}

}  // namespace shardsim::study
