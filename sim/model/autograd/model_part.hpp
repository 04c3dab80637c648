#pragma once

#include <vector>

#include "sim/model/tape.hpp"

namespace shardsim::model {

/// Layers that need not be traced. Alike layers are grouped in units of `period`; the unit that
/// starts at layer `pattern` is traced, and stands also for the `copies` units after it.
struct Repeat {
  int pattern = 0, period = 1, copies = 0;
  /// In the stage's numbering: the pattern's first module and parameter, and how many it has.
  std::uint32_t first_module = 0, modules = 0, first_parameter = 0, parameters = 0;
};

/// The part of a blueprint that one pipeline stage runs.
struct ModelPart {
  int first_layer = 0, end_layer = 0;
  bool first = false, last = false;
  Weights weights;
  Repeat repeat;

  // Indexed by the blueprint's ids; `no<>` where the stage lacks it.
  std::vector<ModuleId> modules;
  std::vector<ParamId> parameters;
  /// Whether the tape brackets a module: it reads parameters at or below it, or all have hooks.
  std::vector<bool> bracketed;
};

}  // namespace shardsim::model
