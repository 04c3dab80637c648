// One step by kind of work, as a profiler measured it and as the simulator predicts it.
#pragma once

#include <array>
#include <optional>

#include "sim/analysis/simulate.hpp"
#include "sim/import/profiles/profile.hpp"

namespace shardsim::study {

enum class Work : std::uint8_t { matmul, attention, communication, copy, other };
inline constexpr std::array<std::string_view, 5> work_names{"matmul", "attention", "communication",
                                                            "copy", "other"};

/// Streams run side by side, so the kinds need not add up to the step.
struct StepWork {
  double step_time_s = 0;
  std::array<double, work_names.size()> seconds{};  ///< By Work.
  double kernels = 0;
  double busy_s = 0;  ///< For which any stream had work.
};

struct Comparison {
  StepWork measured;
  std::size_t steps = 0;     ///< Of the first trace.
  std::vector<Count> ranks;  ///< Of each trace; 0 where it does not say.
  std::optional<Count> world_size;
  std::optional<StepWork> simulated;
  std::vector<std::string> warnings;
};

/// The kind of each of the profile's `names` if it is a kernel's, by tables/kernel-names.yaml.
std::vector<Work> kernel_kinds(const importers::Profile& profile, const Library& library);

/// Medians over each trace's steps, and their mean over the traces. Throws InputError.
Comparison measure(const std::vector<std::string>& paths, const Library& library);

/// Adds the reported step of the same ranks. `run` must have timelines.
void add_simulation(Comparison& comparison, const analysis::Run& run);

/// What `compare --json` prints.
Value to_value(const Comparison& comparison);

}  // namespace shardsim::study
