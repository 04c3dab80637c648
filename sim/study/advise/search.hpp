// The searches behind `advise`. Each gives the trials that it would stand by, in no order of merit.
#pragma once

#include <vector>

#include "sim/study/advise/trials.hpp"

namespace shardsim::study {

using Found = std::vector<TrialPtr>;

inline double seconds(const TrialPtr& trial) { return trial->summary.seconds_per_sample(); }

inline void append(Found& found, const Found& more) {
  found.insert(found.end(), more.begin(), more.end());
}

/// A change that shortens the step by less than this share is not worth making.
inline constexpr double least_gain = 0.015;
/// The same for one that alters the numerics.
inline constexpr double least_inexact_gain = 0.1;

/// How far `find_fixes` looks.
struct Reach {
  bool just_one = false;  ///< It ends at the first fix.
  bool rewrites = true;   ///< It tries layouts that take changes to the model's code.
};

/// Ways to make a job fit that fails or is marginal, each including `seed`.
Found find_fixes(Trials& trials, const Changes& seed = {}, Reach reach = {});

/// Single changes that make it fit.
Found find_simple_fixes(Trials& trials, const Trial& job);

/// Ways to make it fit with lower precision. `desperate` tries them together and with offload.
Found find_approximate_fixes(Trials& trials, const Trial& job, bool desperate);

/// Layouts that split the model, each replica taking its samples in one batch. Inference pays for
/// every pass over the weights, so they are slow with the job's own micro-batch.
Found find_inference_layouts(Trials& trials, const Trial& job);

/// Ways to speed up a job that fits: single changes, with whatever they need to fit.
Found find_speedups(Trials& trials, const Trial& job);

/// `trial` with every change that makes it faster still, and without any that it does not need.
TrialPtr tune(Trials& trials, TrialPtr trial, bool may_approximate);

}  // namespace shardsim::study
