#pragma once

#include "sim/base/text.hpp"
#include "sim/import/load.hpp"
#include "sim/import/rules.hpp"
#include "sim/input/library.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/input/yaml.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

namespace shardsim::test {

using input::parse_yaml;

inline Scenario load(importers::ScenarioSources sources,
                     const std::vector<std::string>& settings = {}) {
  sources.model = Value::text("llama-2-7b");
  if (!sources.document.find("cluster")) sources.cluster = Value::text("dgx-a100");
  for (const std::string& text : settings)
    sources.settings.push_back(importers::parse_setting(text, "--set"));
  const input::StandardLibrary library;
  return importers::read_scenario(importers::load_scenario(sources, library), library);
}

inline Scenario deepspeed(const std::string& config,
                          const std::vector<std::string>& settings = {}) {
  return load({.deepspeed = parse_yaml(config, "ds.json")}, settings);
}
inline Scenario accelerate(const std::string& config,
                           const std::vector<std::string>& settings = {}) {
  return load({.accelerate = parse_yaml(config, "acc.yaml")}, settings);
}
inline Scenario fsdp(const std::string& keys) {
  return accelerate("distributed_type: FSDP\nfsdp_config: {" + keys + "}");
}
inline Scenario launch(const std::string& command) {
  return load({.launch = Value::text(command)});
}

/// Checks the keys of `expected`, a flow mapping of dotted keys, against what `show` would print.
inline void expect(const Scenario& scenario, const std::string& expected) {
  const Value shown = scenario_document(scenario), wanted = parse_yaml('{' + expected + '}');
  for (const auto& [key, value] : wanted.entries()) {
    const Value* found = nullptr;
    for (const char* group :
         {"cluster.", "workload.", "strategy.", "strategy.options.", "allocator."}) {
      if (!found) found = shown.find_path(group + key);
    }
    INFO(key);
    CHECK((found ? *found : Value()).to_string() == value.to_string());
  }
}

inline std::string warnings(const Scenario& scenario) {
  return joined({scenario.warnings.begin(), scenario.warnings.end()}, "\n");
}

}  // namespace shardsim::test
