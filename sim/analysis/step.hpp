// The reported step of a run, and what it waited for.
#pragma once

#include <vector>

#include "sim/analysis/simulate.hpp"
#include "sim/analysis/summary.hpp"

namespace shardsim::analysis {

std::vector<std::size_t> sections_that_ran(const Run& run, program::Section::Kind kind);

/// The sections that stand for a steady step, in order and never none: the last steady step that
/// ran, or all of them when lengths vary. A job without one reports its first step.
std::vector<std::size_t> reported_sections(const Run& run);

/// The mean time of `sections`, from their start until the last rank has finished.
double step_seconds(const engine::Result& result, const std::vector<std::size_t>& sections);

/// How the ranks of one class spent the mean of `sections`.
StepTime step_time(const engine::Result& result, const engine::ClassResult& ranks,
                   const std::vector<std::size_t>& sections);

/// The same for the ranks that compute longest; of equals, the lowest.
StepTime busiest_step_time(const engine::Result& result, const std::vector<std::size_t>& sections);

/// One thing that a step waited for.
struct Stall {
  const char* part = "";  ///< As the JSON summary names it.
  const char* words = "";
  double seconds = 0;
};

/// The parts of a step that take any time, longest first.
std::vector<Stall> critical_path(const StepTime& time);

/// Each stage's peaks and the bubble; nothing without a pipeline.
std::optional<Pipeline> summarize_pipeline(const Run& run,
                                           const std::vector<std::size_t>& sections);

}  // namespace shardsim::analysis
