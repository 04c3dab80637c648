// A run's recorded operations in the words of the files that hold them.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sim/analysis/simulate.hpp"

namespace shardsim::analysis {

/// Recording and writing one takes about 100 bytes.
inline constexpr double max_recorded_spans = 5e7;

/// Throws InputError for a job that is certain to record more than `max_recorded_spans`.
void check_recordable(const Scenario& scenario, const program::Program& program, bool fold);

class SpanNames {
 public:
  explicit SpanNames(const Run& run);

  /// "model.layers.3.mlp gate". It lives as long as this object.
  std::string_view name(const engine::Span& span);
  /// The class of a kernel, the kind of a transfer, or "receive".
  [[nodiscard]] const char* kind(const engine::Span& span) const;
  /// The step that a section is, counted from 1; 0 for loading, evaluation and saving.
  [[nodiscard]] int step(std::size_t section) const { return steps_[section]; }

 private:
  const program::Program& program_;
  std::vector<int> steps_;
  std::unordered_map<std::uint64_t, std::string> names_;
};

}  // namespace shardsim::analysis
