// The `cluster` of a scenario, with any topology and GPU documents inside it.
#include "sim/input/yaml.hpp"
#include "sim/scenario/parse.hpp"
#include "sim/topology/cluster.hpp"
#include "tools/fuzz/fuzz.hpp"
#include "tools/fuzz/presets_only.hpp"

void shardsim::fuzz::read(const std::string& text) {
  const PresetsOnly library;
  const Value document =
      Value::map({{"model", Value::text("gpt2")}, {"cluster", input::parse_yaml(text)}});
  ensure(topology::Cluster(parse_scenario(document, library), library).world_size() > 0,
         "a cluster has a GPU");
}
