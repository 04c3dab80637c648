// What the points of a sweep or a search leave to one another. Those that differ only in the
// cluster or the offload share their model and its tapes, and those on one cluster its routes.
#pragma once

#include <list>
#include <mutex>

#include "sim/engine/engine.hpp"
#include "sim/model/model.hpp"
#include "sim/topology/cluster.hpp"

namespace shardsim::analysis {

/// For the scenarios of one Library, on any number of threads. It changes no result.
class SharedWork {
 public:
  /// `scenario` is resolved. Throws InputError.
  model::Model model_of(const Scenario& scenario);
  engine::Result run(const program::Program& program, const topology::Cluster& cluster,
                     const engine::Options& options);

 private:
  struct BoundCluster {
    topology::Cluster cluster;
    std::unique_ptr<cost::Costs> costs;
    engine::KnownRoutes routes;
  };

  std::mutex mutex_;
  // The latest first. A cluster is out of its list while a thread runs on it.
  std::list<model::Model> models_;
  std::list<BoundCluster> clusters_;
};

}  // namespace shardsim::analysis
