// The cross product of some values of some keys of a scenario.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sim/analysis/shared_work.hpp"
#include "sim/base/library.hpp"
#include "sim/import/load.hpp"

namespace shardsim::study {

inline constexpr std::size_t max_sweep_points = 1'000'000;

/// Begins the `error` of a point that failed through a defect of the simulator.
inline constexpr std::string_view internal_error = "internal error: ";

/// The values that `written` stands for: a list, a range such as `1..8`, `0..64:16` or `8..512:x2`,
/// a list that has ranges among its items, or one value. Throws InputError.
Value::List expand_values(const Value& written);

class Sweep {
 public:
  struct Axis {
    std::string key;
    Value::List values;
  };

  /// Varies the keys of the scenario's `sweep` block, then those of `vary`, which replace the
  /// block's of the same name. `settings`, those of `--set`, win over the block but not over
  /// `vary`. Throws InputError.
  explicit Sweep(importers::LoadedScenario scenario, const Value::Map& vary = {},
                 const Value::Map& settings = {});

  [[nodiscard]] const Value& base() const { return base_; }
  [[nodiscard]] const std::vector<Axis>& axes() const { return axes_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  /// A mapping from each varied key to its value. The last key varies fastest.
  [[nodiscard]] Value point(std::size_t index) const;
  /// The scenario at a point, with its imports fitted to that point. Throws InputError.
  [[nodiscard]] Value document(const Value& point) const;
  [[nodiscard]] bool has_imports() const { return scenario_.has_imports(); }

 private:
  void hold(const Value::Map& settings, const Value::Map& vary);

  importers::LoadedScenario scenario_;
  Value base_;
  std::vector<Axis> axes_;
  std::size_t size_ = 1;
  std::vector<std::string> warnings_;
};

/// What the points of a sweep have in common, for headings.
struct Topic {
  std::string model, gpu;  ///< Empty where it varies, or where the first points are all invalid.
  bool takes_tokens = true;
};
Topic topic_of(const Sweep& sweep, const Library& library);

/// A line of `sweep --json`: `point` and the summary, or `point` and `error`.
/// `document` gives the point's scenario, and may throw InputError.
Value simulate_point(const Value& point, const std::function<Value()>& document,
                     const Library& library, analysis::SharedWork& shared);

}  // namespace shardsim::study
