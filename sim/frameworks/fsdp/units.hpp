// FSDP's units: the groups of parameters that are gathered and reduced together.
#pragma once

#include <vector>

#include "sim/frameworks/common.hpp"
#include "sim/job/pipeline_stage.hpp"

namespace shardsim::frameworks {

struct Unit {
  ModuleId module{};
  bool expert = false;
  std::vector<ParamId> parameters;
  bool is_last = false;          ///< It runs last in forward, and stays gathered for backward.
  std::vector<ParamId> trained;  ///< Those of them that get a gradient.
};

class Units {
 public:
  /// Applies `strategy.wrap`. With `adapters_apart` each LoRA matrix is a unit of its own, as in
  /// peft's fsdp_auto_wrap_policy.
  /// With `wraps_ends`, what runs before the first layer and what runs after the last are units
  /// too.
  Units(const PipelineStage& stage, bool adapters_apart, bool wraps_ends = false);

  /// Children come before their parents, the order in which they are wrapped.
  [[nodiscard]] const std::vector<Unit>& all() const { return units_; }
  /// The indices of the units that a module's hooks manage.
  [[nodiscard]] const std::vector<int>& of(ModuleId module) const {
    return of_module_[index(module)];
  }
  [[nodiscard]] int of(ParamId id) const { return of_parameter_[index(id)]; }
  /// The unit whose forward starts next, or -1.
  [[nodiscard]] int next_in_forward(int unit) const { return next_forward_[unit]; }
  /// The unit whose forward ended just before this one's, or -1.
  [[nodiscard]] int next_in_backward(int unit) const { return next_backward_[unit]; }

 private:
  void record_order(const model::Tape& tape);

  std::vector<Unit> units_;
  std::vector<std::vector<int>> of_module_;
  std::vector<int> of_parameter_, next_forward_, next_backward_;
};

}  // namespace shardsim::frameworks
