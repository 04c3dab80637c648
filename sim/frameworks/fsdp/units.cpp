#include "sim/frameworks/fsdp/units.hpp"

#include <algorithm>

namespace shardsim::frameworks {
namespace {

/// Which modules are wrapped. The size policy counts the parameters that no wrapped descendant has
/// claimed (fsdp/wrap.py, _recursive_wrap), and passes over containers, which have no forward.
std::vector<bool> wrapped_modules(const PipelineStage& stage, bool adapters_apart) {
  const Wrap& wrap = stage.scenario.strategy.wrap;
  const std::vector<model::Module>& modules = stage.weights.modules;
  std::vector<bool> wrapped(modules.size()), runs(modules.size());
  std::vector<Count> unclaimed(modules.size());
  for (const model::Event& event : stage.tape.forward) {
    if (event.action == model::Action::enter) runs[event.subject] = true;
  }
  for (const ParamId id : stage.parameters) {
    const std::size_t module = index(stage[id].module);
    if (!stage.tied(id)) unclaimed[module] += stage[id].elements;
    if (stage[id].expert || (stage[id].adapter && adapters_apart)) wrapped[module] = runs[module];
  }
  for (std::size_t i = modules.size() - 1; i > 0; --i) {
    const bool chosen = (wrap.kind != Wrap::Kind::none && modules[i].own_unit) ||
                        (wrap.kind == Wrap::Kind::layer && modules[i].layer) ||
                        (wrap.kind == Wrap::Kind::min_params && unclaimed[i] >= wrap.min_params);
    if (chosen && runs[i]) wrapped[i] = true;
    if (!wrapped[i]) unclaimed[index(modules[i].parent)] += unclaimed[i];
  }
  wrapped[0] = true;
  return wrapped;
}

struct Ends {
  ModuleId embedding, head;
};

/// The modules of the first and the last weight. accelerate's last unit also has the final norm,
/// which is left in the root here. Tied ends are gathered for the whole pass, as the root is.
std::optional<Ends> untied_ends(const PipelineStage& stage) {
  const ParamId first = stage.parameters.front(), last = stage.parameters.back();
  if (stage.tied(first) || stage.scenario.strategy.wrap.kind == Wrap::Kind::none)
    return std::nullopt;
  return Ends{stage[first].module, stage[last].module};
}

}  // namespace

Units::Units(const PipelineStage& stage, bool adapters_apart, bool wraps_ends)
    : of_module_(stage.weights.modules.size()), of_parameter_(stage.parameters.size()) {
  const std::vector<model::Module>& modules = stage.weights.modules;
  std::vector<bool> wrapped = wrapped_modules(stage, adapters_apart);
  const std::optional<Ends> ends = wraps_ends ? untied_ends(stage) : std::nullopt;
  if (ends) wrapped[index(ends->embedding)] = wrapped[index(ends->head)] = true;

  // Tied weights stay in the root, which is gathered round both of their uses.
  const auto unit_for = [&](ParamId id) -> Unit& {
    ModuleId module = stage.tied(id) ? root_module : stage[id].module;
    while (!wrapped[index(module)]) module = modules[index(module)].parent;
    for (const int unit : of_module_[index(module)]) {
      if (units_[unit].expert == stage[id].expert) return units_[unit];
    }
    of_module_[index(module)].push_back(static_cast<int>(units_.size()));
    return units_.emplace_back(Unit{module, stage[id].expert});
  };
  for (const ParamId id : stage.parameters) unit_for(id).parameters.push_back(id);
  for (const ParamId id : stage.trained) unit_for(id).trained.push_back(id);
  for (Unit& unit : units_) unit.is_last = ends && unit.module == ends->head;

  const auto depth = [&](const Unit& unit) {
    int levels = 0;
    for (ModuleId m = unit.module; m != root_module; m = modules[index(m)].parent) {
      levels += wrapped[index(m)];
    }
    return levels;
  };
  std::stable_sort(units_.begin(), units_.end(),
                   [&](const Unit& a, const Unit& b) { return depth(a) > depth(b); });
  for (const Unit& unit : units_) of_module_[index(unit.module)].clear();
  for (int i = 0; i < std::ssize(units_); ++i) {
    of_module_[index(units_[i].module)].push_back(i);
    for (const ParamId id : units_[i].parameters) of_parameter_[index(id)] = i;
  }
  record_order(stage.tape);
}

void Units::record_order(const model::Tape& tape) {
  next_forward_.assign(units_.size(), -1);
  next_backward_.assign(units_.size(), -1);
  int started = -1, ended = -1;
  for (const model::Event& event : tape.forward) {
    if (event.action == model::Action::enter) {
      for (const int unit : of_module_[event.subject]) {
        if (started >= 0) next_forward_[started] = unit;
        started = unit;
      }
    } else if (event.action == model::Action::exit) {
      for (const int unit : of_module_[event.subject]) {
        next_backward_[unit] = std::exchange(ended, unit);
      }
      if (ModuleId{event.subject} == root_module) return;
    }
  }
}

}  // namespace shardsim::frameworks
