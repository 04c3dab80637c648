#include "sim/model/pipeline.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "sim/model/autograd/layer_runner.hpp"
#include "sim/scenario/axis_error.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::model {
namespace {

/// Units of alike layers that are traced although they repeat, and the longest unit looked for.
constexpr int traced_units = 5;
constexpr int longest_period = 8;

std::vector<int> listed_layer_counts(const Blueprint& blueprint, int stages) {
  const std::vector<int>& counts = blueprint.scenario.strategy.stage_layers;
  const Where where = blueprint.scenario.where(keys::stage_layers);
  if (std::ssize(counts) != stages)
    throw InputError(where, "{} entries for {} stages (pp x virtual_stages); give one for each",
                     counts.size(), stages);
  const Count listed = std::accumulate(counts.begin(), counts.end(), Count{0});
  if (listed != blueprint.facts.layers)
    throw InputError(where, "the stages hold {} layers; make them add up to the model's {}", listed,
                     blueprint.facts.layers);
  if (stages > 2 && std::count(counts.begin() + 1, counts.end() - 1, 0) > 0)
    throw InputError(where, "only the first and the last stage may have 0 layers");
  return counts;
}

/// Where the layers do not divide evenly, the last stage, which computes the loss, goes short
/// first, and then the earliest, which hold the most micro-batches.
std::vector<int> layer_counts(const Blueprint& blueprint) {
  const Scenario& scenario = blueprint.scenario;
  const Strategy& strategy = scenario.strategy;
  const int stages = strategy.pp * strategy.virtual_stages, layers = blueprint.facts.layers;
  if (stages > 1 && !blueprint.can_pipeline)
    throw InputError(
        scenario.where(keys::pp),
        "this model's layers pass on more than one tensor, so a pipeline of them is not "
        "simulated; set pp to 1");
  if (!strategy.stage_layers.empty()) return listed_layer_counts(blueprint, stages);
  if (stages > std::max(layers, 1))
    throw AxisError(
        scenario, "pp",
        fmt::format("{} stages (pp x virtual_stages) are more than the model's {} layers", stages,
                    layers),
        fmt::format("pp={}", std::max(layers / strategy.virtual_stages, 1)),
        stages <= layers + 2 ? "strategy.stage_layers with no layers at the ends" : "");
  std::vector<int> counts(stages, ceil_div(layers, stages));
  const int excess = counts[0] * stages - layers;
  for (int i = 0; i < excess; ++i) --counts[(i + stages - 1) % stages];
  return counts;
}

/// For each module outside the layers, how many layers come before it. A tower comes before all.
std::vector<int> positions_of_modules(const Blueprint& blueprint, const Net& net) {
  const std::size_t modules = blueprint.modules.size();
  const ModelPart nowhere{.first_layer = -1,
                          .end_layer = -1,
                          .modules = std::vector(modules, no<ModuleId>),
                          .bracketed = std::vector(modules, false)};
  Trace trace(blueprint, nowhere, {.mode = Mode::eval, .seq_len = blueprint.facts.seq_len}, false);
  trace.layers().begin_pass();
  net.forward(trace);

  std::vector<int> positions(modules, static_cast<int>(blueprint.layers.size()));
  for (std::size_t i = 0; i < modules; ++i)
    if (blueprint.modules[i].in_tower) positions[i] = 0;
  int done = 0;
  for (const ModuleId module : trace.called_modules()) {
    positions[index(module)] = std::min(positions[index(module)], done);
    const ModuleSpec& spec = blueprint.modules[index(module)];
    if (spec.module.layer) done = spec.layer + 1;
  }
  return positions;
}

/// Which modules run in the stage: its layers, what runs between them, and their ancestors.
std::vector<bool> members(const Blueprint& blueprint, const ModelPart& stage,
                          const std::vector<int>& positions) {
  std::vector<bool> member(blueprint.modules.size(), positions.empty());
  if (positions.empty()) return member;
  for (std::size_t i = member.size() - 1; i > 0; --i) {
    const ModuleSpec& spec = blueprint.modules[i];
    const int layer = spec.layer >= 0 ? spec.layer : positions[i] - 1;
    const bool runs_here = spec.layer < 0 && positions[i] == std::ssize(blueprint.layers)
                               ? stage.last
                           : layer < 0 ? stage.first
                                       : layer >= stage.first_layer && layer < stage.end_layer;
    if (runs_here || member[i]) member[i] = member[index(spec.module.parent)] = true;
  }
  member[0] = true;
  return member;
}

void add_parameter(ModelPart& stage, const Blueprint& blueprint, ParamId id, ModuleId owner) {
  Parameter parameter = blueprint.parameters[index(id)].parameter;
  parameter.module = stage.modules[index(owner)];
  stage.parameters[index(id)] = append<ParamId>(stage.weights.parameters, std::move(parameter));
}

void fill_weights(ModelPart& stage, const Blueprint& blueprint, const std::vector<bool>& member) {
  const auto here = [&](ModuleId module) { return member[index(module)]; };
  Weights& weights = stage.weights;
  weights.model_elements = blueprint.facts.parameters;
  stage.modules.assign(member.size(), no<ModuleId>);
  stage.parameters.assign(blueprint.parameters.size(), no<ParamId>);
  stage.bracketed =
      blueprint.scenario.behaviours.hooks_every_module ? member : std::vector(member.size(), false);
  weights.modules.reserve(std::count(member.begin(), member.end(), true));

  for (std::size_t i = 0; i < member.size(); ++i) {
    if (!member[i]) continue;
    Module module = blueprint.modules[i].module;
    if (i > 0) module.parent = stage.modules[index(module.parent)];
    stage.modules[i] = append<ModuleId>(weights.modules, std::move(module));
  }
  for (std::size_t i = 0; i < blueprint.parameters.size(); ++i) {
    const ModuleId owner = blueprint.parameters[i].parameter.module;
    if (!here(owner)) continue;
    add_parameter(stage, blueprint, ParamId(i), owner);
    stage.bracketed[index(owner)] = true;
  }
  for (std::size_t i = 0; i < member.size(); ++i) {
    const ParamId borrowed = blueprint.modules[i].borrowed;
    if (borrowed == no<ParamId>) continue;
    const bool owned = here(blueprint.parameters[index(borrowed)].parameter.module);
    if (member[i]) stage.bracketed[i] = true;
    if (member[i])
      weights.modules[index(stage.modules[i])].tied_to =
          stage.modules[index(blueprint.parameters[index(borrowed)].parameter.module)];
    if (member[i] == owned) continue;
    if (!owned) add_parameter(stage, blueprint, borrowed, ModuleId(i));
    weights.parameters[index(stage.parameters[index(borrowed)])].tied_across_stages = true;
  }
  for (std::size_t i = member.size() - 1; i > 0; --i)
    if (stage.bracketed[i]) stage.bracketed[index(blueprint.modules[i].module.parent)] = true;
  std::set<std::pair<Count, Bytes>> shared;
  for (const ModuleBuffer& buffer : blueprint.buffers)
    if (here(buffer.module) &&
        (buffer.shared_width == 0 || shared.emplace(buffer.shared_width, buffer.bytes).second))
      weights.buffers.push_back({stage.modules[index(buffer.module)], buffer.bytes});
}

/// The run of alike layers, at any period, that saves the most tracing.
Repeat find_repeat(const Blueprint& blueprint, const ModelPart& stage) {
  const auto& layers = blueprint.layers;
  const auto size = [&](int i) {
    return i + 1 < std::ssize(layers) ? index(layers[i + 1].module) - index(layers[i].module) : 0;
  };
  // The last layer has no size to compare, and is traced in any case.
  const auto alike = [&](int a, int b) {
    return layers[a].variant != unique_layer && layers[a].variant == layers[b].variant &&
           layers[a].checkpointed == layers[b].checkpointed && (size(a) == size(b) || size(b) == 0);
  };
  Repeat best;
  for (int period = 1; period <= longest_period; ++period)
    for (int start = stage.first_layer, end = 0; start < stage.end_layer;
         start = end - period + 1) {
      end = start + period;
      while (end < stage.end_layer && alike(end - period, end)) ++end;
      const int copies = (std::min(end, stage.end_layer) - start) / period - traced_units;
      if (copies * period > best.copies * best.period) best = {start + 2 * period, period, copies};
    }
  if (best.copies == 0) return best;

  const auto first_module = [&](int layer) { return stage.modules[index(layers[layer].module)]; };
  const auto first_parameter = [&](int layer) -> std::uint32_t {
    const auto& all = stage.weights.parameters;
    return std::find_if(all.begin(), all.end(),
                        [&](const Parameter& p) { return p.module >= first_module(layer); }) -
           all.begin();
  };
  best.first_module = index(first_module(best.pattern));
  best.modules = index(first_module(best.pattern + best.period)) - best.first_module;
  best.first_parameter = first_parameter(best.pattern);
  best.parameters = first_parameter(best.pattern + best.period) - best.first_parameter;
  return best;
}

}  // namespace

std::vector<ModelPart> divide_into_stages(const Blueprint& blueprint, const Net& net) {
  std::vector<int> counts = layer_counts(blueprint);
  counts.front() += blueprint.tower_layers;
  const std::vector<int> positions =
      counts.size() > 1 ? positions_of_modules(blueprint, net) : std::vector<int>();
  std::vector<ModelPart> stages;
  stages.reserve(counts.size());
  int done = 0;
  for (const int count : counts) {
    ModelPart& stage = stages.emplace_back(ModelPart{.first_layer = done,
                                                     .end_layer = done + count,
                                                     .first = stages.empty(),
                                                     .last = stages.size() + 1 == counts.size()});
    done += count;
    fill_weights(stage, blueprint, members(blueprint, stage, positions));
    stage.repeat = find_repeat(blueprint, stage);
  }
  return stages;
}

}  // namespace shardsim::model
