#pragma once

#include <string>

#include "sim/base/error.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// Refuses the size of `tp`, `cp`, `pp` or `ep`. Each check knows only its own rule, so a caller
/// that can try other sizes against all the rules replaces `sizes`.
class AxisError : public InputError {
 public:
  /// "{problem}; try {sizes}, or {alternative}"
  AxisError(const Scenario& scenario, const std::string& axis, const std::string& problem,
            const std::string& sizes, const std::string& alternative = "")
      : InputError(scenario.where("strategy." + axis), "{}; try {}{}{}", problem, sizes,
                   alternative.empty() ? "" : ", or ", alternative),
        parts_(std::make_shared<const Parts>(Parts{axis, problem, alternative})) {}

  [[nodiscard]] const std::string& axis() const { return parts_->axis; }
  [[nodiscard]] AxisError with_sizes(const Scenario& scenario, const std::string& sizes) const {
    return {scenario, parts_->axis, parts_->problem, sizes, parts_->alternative};
  }

 private:
  struct Parts {
    std::string axis, problem, alternative;
  };
  std::shared_ptr<const Parts> parts_;  ///< Shared, so that copying the exception cannot throw.
};

}  // namespace shardsim
