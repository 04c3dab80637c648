// Whether a job fits, and how surely.
#pragma once

#include "sim/analysis/simulate.hpp"
#include "sim/analysis/summary.hpp"

namespace shardsim::analysis {

/// The model's error in each device's peak, as a share of its capacity. A job with less to spare
/// than this is marginal.
struct Margins {
  double gpu = 0.05, host = 0.05, nvme = 0.05;
};

Margins margins(const Setup& setup);

/// What is left of a class's GPU at its peak, or of its share under per_process_memory_fraction.
Bytes headroom(const engine::ClassResult& ranks, const AllocatorSettings& allocator);

/// The least memory with which a class's GPU would do, and what that leaves of it or of its share.
Bytes required_bytes(const engine::ClassResult& ranks);
Bytes spare_bytes(const engine::ClassResult& ranks, const AllocatorSettings& allocator);

/// Sets the verdicts and the `fit_probability` of a summary whose peaks, spare memory and failure
/// are known.
void judge(Summary& summary, const Margins& margins);

}  // namespace shardsim::analysis
