// `nvidia-smi topo -m` output or NCCL's XML, and the cluster that is made of it.
#include "sim/input/survey.hpp"

#include "sim/input/file.hpp"
#include "sim/topology/cluster.hpp"
#include "tools/fuzz/fuzz.hpp"
#include "tools/fuzz/presets_only.hpp"

void shardsim::fuzz::read(const std::string& text) {
  const PresetsOnly library;
  Scenario scenario;
  scenario.cluster.machine =
      input::import_topology(input::decode_text(text, {}), "text", {}, library).document;
  ensure(topology::Cluster(scenario, library).world_size() > 0, "a cluster has a GPU");
}
