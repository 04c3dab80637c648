// Whether a job fits, and how surely.
#pragma once

#include "sim/analysis/simulate.hpp"
#include "sim/analysis/summary.hpp"

namespace shardsim::analysis {

/// The model's error in each device's peak, as a share of its capacity. A job with less headroom
/// than this is marginal.
struct Margins {
  double gpu = 0.05, host = 0.05, nvme = 0.05;
};

Margins margins(const Setup& setup);

/// What is left of a class's GPU at its peak, or of its share under per_process_memory_fraction.
Bytes headroom(const engine::ClassResult& ranks, const AllocatorSettings& allocator);

/// Sets the verdicts of a summary whose peaks, headroom, retries and failure are known.
void judge(Summary& summary, const Margins& margins);

}  // namespace shardsim::analysis
