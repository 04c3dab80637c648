#include "sim/model/autograd/blueprint.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "sim/base/text.hpp"

namespace shardsim::model {

Blueprint::Blueprint(Scenario job)
    : scenario(std::move(job)), quantization(quantization_of(scenario)), modules(1) {
  if (const std::optional<Lora>& lora = scenario.workload.lora) {
    lora_target_found.resize(lora->targets.size());
    saved_module_found.resize(lora->modules_to_save.size());
  }
}

bool has_components(std::string_view name, std::string_view part) {
  return lower_case(fmt::format(".{}.", name)).find(lower_case(fmt::format(".{}.", part))) !=
         std::string::npos;
}

bool Scope::is_saved() const {
  bool found = false;
  for (std::size_t i = 0; i < blueprint_->saved_module_found.size(); ++i)
    if (has_components(name(), workload().lora->modules_to_save[i]))
      blueprint_->saved_module_found[i] = found = true;
  return found;
}

const std::string& Scope::name() const { return blueprint_->modules[index(id_)].module.name; }

Scope Scope::child(std::string_view name) const {
  const ModuleSpec& parent = blueprint_->modules[index(id_)];
  ModuleSpec spec{.module = {.parent = id_},
                  .layer = parent.layer,
                  .in_tower = parent.in_tower,
                  .frozen = parent.frozen};
  std::string& path = spec.module.name;
  path.reserve(parent.module.name.size() + 1 + name.size());
  if (!parent.module.name.empty()) path.append(parent.module.name).push_back('.');
  path.append(name);
  return {*blueprint_, append<ModuleId>(blueprint_->modules, std::move(spec))};
}

Scope Scope::layer(std::string_view name, int variant) const {
  const Scope scope = child(name);
  ModuleSpec& spec = blueprint_->modules.back();
  ensure(spec.layer < 0, "layers do not nest");
  spec.module.layer = true;
  spec.layer = static_cast<int>(blueprint_->layers.size());
  blueprint_->layers.push_back({.module = scope.id(), .variant = variant});
  blueprint_->tower_layers += spec.in_tower;
  return scope;
}

Scope Scope::tower(std::string_view name, bool frozen) const {
  const Scope scope = child(name);
  blueprint_->modules.back().in_tower = true;
  blueprint_->modules.back().frozen = frozen;
  return scope;
}

void Scope::leave_unused(ParamId first) const {
  for (ParameterSpec& spec : std::span(blueprint_->parameters).subspan(index(first)))
    spec.unused = std::exchange(spec.parameter.trainable, false) || spec.unused;
}

void Scope::leave_unused(ModuleId first) const {
  const std::vector<ParameterSpec>& all = blueprint_->parameters;
  const auto inside = [&](const ParameterSpec& spec) { return spec.parameter.module >= first; };
  leave_unused(ParamId(std::ranges::find_if(all, inside) - all.begin()));
}

ParamId Scope::parameter(std::string_view name, const Shape& shape) const {
  return parameter(name, shape, shape.elements());
}

ParamId Scope::parameter(std::string_view name, const Shape& shape, Count total) const {
  Parameter parameter{.name = std::string(name),
                      .module = id_,
                      .elements = shape.elements(),
                      .whole_elements = std::max(total, shape.elements()),
                      .rows = shape.rank() > 0 ? shape[0] : 1,
                      .trainable = !workload().lora && !frozen()};
  ParameterSpec spec{std::move(parameter), shape, total};
  if (is_saved()) {  // peft's ModulesToSaveWrapper keeps the original too.
    blueprint_->parameters.push_back(spec);
    spec.parameter.trainable = spec.is_copy = true;
  }
  return append<ParamId>(blueprint_->parameters, std::move(spec));
}

void Scope::borrow(ParamId parameter) const {
  blueprint_->modules[index(id_)].borrowed = parameter;
}

void Scope::buffer(Bytes bytes) const { blueprint_->buffers.push_back({id_, bytes}); }

Count Scope::local(Count count, Count unit) const {
  const int tp = scenario().strategy.tp;
  return tp == 1 || in_tower() ? count : ceil_div(count, unit * tp) * unit;
}

Head Scope::choose_head(Head usual) const {
  return facts().head = workload().head == Head::usual ? usual : workload().head;
}

}  // namespace shardsim::model
