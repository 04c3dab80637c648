// A Hugging Face config or a layer graph.
#include "sim/model/model.hpp"

#include "sim/input/yaml.hpp"
#include "sim/scenario/parse.hpp"
#include "tools/fuzz/fuzz.hpp"
#include "tools/fuzz/presets_only.hpp"

void shardsim::fuzz::read(const std::string& text) {
  Scenario scenario = parse_scenario(Value().with("model", input::parse_yaml(text)), PresetsOnly());
  scenario.strategy.framework = Framework::single;
  ensure(model::Model(scenario).facts().parameters >= 0, "no count overflows");
}
