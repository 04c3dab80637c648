// The whole pipeline, wired in one place.
#pragma once

#include "sim/analysis/ranges.hpp"
#include "sim/analysis/shared_work.hpp"
#include "sim/engine/result.hpp"
#include "sim/job/framework_spec.hpp"
#include "sim/job/lower.hpp"
#include "sim/model/model.hpp"
#include "sim/topology/cluster.hpp"

namespace shardsim::analysis {

/// A scenario checked against its cluster and its model.
struct Setup {
  Scenario scenario;  ///< With every default filled in and every warning collected.
  topology::Cluster cluster;
  model::Model model;
  Ranges ranges;

  [[nodiscard]] job::Platform platform() const;
};

/// Throws InputError.
Setup prepare(Scenario scenario, const Library& library, SharedWork* shared = nullptr);

struct RunOptions {
  bool fold = true;
  bool timelines = false;
  SharedWork* shared = nullptr;
};

struct Run {
  Setup setup;
  job::LoweredJob job;
  engine::Result result;
};

Run simulate(Setup setup, const RunOptions& options = {});

}  // namespace shardsim::analysis
