#pragma once

#include "sim/engine/result.hpp"

namespace shardsim::engine {

/// Fills a ClassResult's phase spans and its thinned memory over time.
class MemoryTrace {
 public:
  explicit MemoryTrace(ClassResult& result) : result_(result) {}

  void open_span(Phase phase, const MemorySample& now);
  void observe(const MemorySample& now);
  void close_span(const MemorySample& now);

 private:
  void keep(const MemorySample& sample);

  ClassResult& result_;
  PhaseSpan span_;
  MemorySample peak_;
  Bytes highest_ = 0;
  std::size_t peak_place_ = 0;  ///< Where the span's peak belongs among the samples kept.
};

}  // namespace shardsim::engine
