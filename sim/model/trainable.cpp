#include "sim/model/trainable.hpp"

#include <algorithm>
#include <map>

#include "sim/base/text.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::model {
namespace {

/// Layers count as alike only if the same of their parameters train.
void tell_layers_apart(Blueprint& blueprint) {
  std::vector<std::vector<bool>> trains(blueprint.layers.size());
  for (const ParameterSpec& spec : blueprint.parameters) {
    const int layer = blueprint.modules[index(spec.parameter.module)].layer;
    if (layer >= 0) trains[layer].push_back(spec.parameter.trainable);
  }
  std::map<std::tuple<int, bool, std::vector<bool>>, int> variants;
  bool after_trained = false;
  for (std::size_t i = 0; i < trains.size(); ++i) {
    int& variant = blueprint.layers[i].variant;
    if (variant != unique_layer)
      variant =
          variants.try_emplace({variant, after_trained, trains[i]}, variants.size()).first->second;
    after_trained = after_trained || std::ranges::count(trains[i], true) > 0;
  }
}

}  // namespace

void freeze_the_rest(Blueprint& blueprint) {
  const std::optional<Trainable>& part = blueprint.scenario.workload.trainable;
  if (!part) return;
  const auto first_layer =
      std::max<Count>(std::ssize(blueprint.layers) - part->last_layers, blueprint.tower_layers);
  std::vector<bool> chosen(blueprint.parameters.size());
  for (std::size_t i = 0; i < chosen.size(); ++i)
    chosen[i] =
        blueprint.modules[index(blueprint.parameters[i].parameter.module)].layer >= first_layer;
  for (const std::string& name : part->modules) {
    bool found = false;
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      const Parameter& parameter = blueprint.parameters[i].parameter;
      const std::string& module = blueprint.modules[index(parameter.module)].module.name;
      if (has_components(module + '.' + parameter.name, name)) chosen[i] = found = true;
    }
    for (const ModuleSpec& spec : blueprint.modules)  // A tied head trains the embedding.
      if (spec.borrowed != no<ParamId> && has_components(spec.module.name, name))
        chosen[index(spec.borrowed)] = found = true;
    if (!found)
      throw InputError(blueprint.scenario.where(keys::trainable_modules),
                       "no module is named {}; `shardsim show --layers` lists the names",
                       excerpt(name));
  }

  bool any = false;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    ParameterSpec& spec = blueprint.parameters[i];
    spec.unused = spec.unused && chosen[i];
    spec.parameter.trainable = spec.parameter.trainable && chosen[i];
    any = any || spec.parameter.trainable;
  }
  if (!any)
    throw InputError(
        blueprint.scenario.where(keys::trainable),
        "leaves nothing to train; name other modules, or set workload.freeze_vision to false");
  tell_layers_apart(blueprint);
}

}  // namespace shardsim::model
