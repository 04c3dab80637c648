#include "sim/engine/memory_trace.hpp"

#include <algorithm>
#include <cstdlib>

namespace shardsim::engine {

/// The samples kept are never further from the truth than the highest so far over this.
constexpr Bytes resolution = 256;

void MemoryTrace::keep(const MemorySample& sample) {
  if (result_.memory.empty() || result_.memory.back() != sample) result_.memory.push_back(sample);
}

void MemoryTrace::open_span(Phase phase, const MemorySample& now) {
  span_ = {phase, now.time, now.time};
  keep(now);
  peak_ = now;
  peak_place_ = result_.memory.size() - 1;
}

void MemoryTrace::observe(const MemorySample& now) {
  highest_ = std::max(highest_, now.allocated);
  const MemorySample& kept = result_.memory.back();
  const bool moved = now.reserved != kept.reserved ||
                     std::abs(now.allocated - kept.allocated) > highest_ / resolution;
  if (now.allocated > peak_.allocated) {
    peak_ = now;
    peak_place_ = result_.memory.size();
  }
  if (moved) keep(now);
}

void MemoryTrace::close_span(const MemorySample& now) {
  keep(now);
  std::vector<MemorySample>& samples = result_.memory;
  if (peak_place_ == samples.size() || samples[peak_place_] != peak_) {
    samples.insert(samples.begin() + std::ptrdiff_t(peak_place_), peak_);
  }
  span_.end = now.time;
  if (span_.end > span_.start || peak_.allocated > now.allocated) {
    result_.phase_spans.push_back(span_);
  }
}

}  // namespace shardsim::engine
