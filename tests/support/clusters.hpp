#pragma once

#include <string>

#include "sim/input/library.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/input/yaml.hpp"
#include "sim/topology/cluster.hpp"

namespace shardsim::test {

/// A scenario whose `cluster` is this YAML, followed by any further top-level keys.
inline Scenario scenario_on(const std::string& cluster) {
  return parse_scenario(input::parse_yaml("model: gpt2\ncluster: " + cluster, "job.yaml"),
                        input::standard_library());
}

inline topology::Cluster cluster_of(const std::string& cluster) {
  return {scenario_on(cluster), input::standard_library()};
}

/// The cluster of a topology file with this text.
inline topology::Cluster cluster_from_file(const std::string& text) {
  Scenario scenario;
  scenario.cluster.machine = input::parse_yaml(text, "machine.yaml");
  return {scenario, input::standard_library()};
}

}  // namespace shardsim::test
