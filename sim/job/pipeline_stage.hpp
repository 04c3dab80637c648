// Everything that a framework knows about the part of the model that it wraps.
#pragma once

#include <vector>

#include "sim/job/emitter.hpp"
#include "sim/job/precision.hpp"

namespace shardsim::job {

using model::ModuleId;
using model::ParamId;

inline constexpr ModuleId root_module{0};

class PipelineStage {
 public:
  /// `sample` is a tape of the job's own mode. It shows in which order weights are used.
  PipelineStage(const Scenario& resolved, const Platform& hardware, const model::Weights& held,
                const model::Tape& sample, program::Builder& builder, int own_gpu);

  const Scenario& scenario;
  const Options& options;
  const Behaviours& behaviours;
  const HostWork& host_work;
  const Platform& platform;
  const model::Weights& weights;
  const model::Tape& tape;
  const Mesh mesh;
  const Dtypes dtypes;
  Emitter emit;
  int gpu;                    ///< Which of its GPUs this is, in a process that has several.
  bool first_on_rank = true;  ///< Of its rank's virtual stages.

  std::vector<ParamId> parameters;      ///< All, in registration order.
  std::vector<ParamId> trained;         ///< Those that get a gradient, likewise.
  std::vector<ParamId> gradient_order;  ///< The same, as their gradients become ready.

  const model::Parameter& operator[](ParamId id) const { return weights.parameters[index(id)]; }
  [[nodiscard]] bool training() const { return scenario.workload.mode == Mode::train; }
  /// What a checkpoint of resident weights holds: peft saves the adapters alone.
  [[nodiscard]] const std::vector<ParamId>& saved() const {
    return scenario.workload.lora && training() ? trained : parameters;
  }
  /// The parameters that a module itself reads: its own, then tied ones.
  [[nodiscard]] const std::vector<ParamId>& read_by(ModuleId module) const {
    return read_by_[index(module)];
  }
  /// Whether a second module reads it.
  [[nodiscard]] bool tied(ParamId id) const { return tied_[index(id)]; }
  [[nodiscard]] Label label(ModuleId module, const char* name) const {
    return {program::ScopeId(first_scope_ + index(module)), name};
  }
  [[nodiscard]] Label label(ParamId id, const char* name) const {
    return label((*this)[id].module, name);
  }
  /// The dtype in which the gradients of `id` are reduced.
  [[nodiscard]] Dtype reduce_dtype(ParamId id) const;
  [[nodiscard]] Count elements(const std::vector<ParamId>& ids) const;
  /// What `bytes` of this rank's part of `id` come to with all tensor and expert ranks' parts.
  [[nodiscard]] Bytes unsplit(ParamId id, Bytes bytes) const;

 private:
  std::size_t first_scope_;
  std::vector<std::vector<ParamId>> read_by_;
  std::vector<bool> tied_;
};

/// A label outside any module.
constexpr Label unscoped(const char* name) { return {.name = name}; }

}  // namespace shardsim::job
