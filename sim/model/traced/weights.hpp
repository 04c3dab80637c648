// Registers the modules and parameters of a graph file. Its linear layers become `Linear`s, so that
// LoRA, quantisation and FP8 act on them.
#pragma once

#include <optional>
#include <vector>

#include "sim/model/nn/head.hpp"

namespace shardsim::model::traced {

struct TracedModule {
  ModuleId id{};
  int first_parameter = 0;
  bool is_block = false;
  Linear linear;
  Count in_features = 0;
  std::optional<TaskHead> head;  ///< Of a causal language model; `linear` is its projection.
};

/// Both lists are in the file's numbering.
struct TracedWeights {
  std::vector<TracedModule> modules;
  std::vector<ParamId> parameters;
};

/// Throws InputError.
TracedWeights register_weights(const Scope& root, const Value& graph);

}  // namespace shardsim::model::traced
