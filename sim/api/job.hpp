// What the command line and the Python package both call: a job, and all that can be done with it.
//
//   api::Job job({.document = input::read_yaml("job.yaml")}, library);
//   job.run({.hdf5 = "out.h5"}).summary.fits();
//
// Each function checks its outputs before it does any work, and throws InputError for bad input.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "sim/analysis/simulate.hpp"
#include "sim/analysis/summary.hpp"
#include "sim/api/run_sweep.hpp"
#include "sim/import/load.hpp"
#include "sim/store/destinations.hpp"
#include "sim/study/advise/advise.hpp"
#include "sim/study/plan/largest.hpp"
#include "sim/study/plan/largest_model.hpp"
#include "sim/study/plan/plan.hpp"

namespace shardsim::api {

/// A file to write, and the flag or argument that names it. An empty path asks for nothing.
using Output = store::Destination;

struct RunRequest {
  bool fold = true;
  bool timelines = false;  ///< Records them even though no file needs them.
  Output hdf5, trace;
};

struct RunOutcome {
  analysis::Run run;
  analysis::Summary summary;
};

class Job {
 public:
  /// `library` must outlive the job. No output may replace one of `input_paths`, nor a file that
  /// the sources lead to.
  Job(const importers::ScenarioSources& sources, const Library& library,
      std::set<std::string> input_paths = {});

  [[nodiscard]] const Value& document() const { return document_; }
  /// The scenario with its defaults, its cluster and its model.
  [[nodiscard]] analysis::Setup setup() const;

  [[nodiscard]] RunOutcome run(const RunRequest& request = {}) const;
  [[nodiscard]] study::Advice advise(study::Effort effort = study::Effort::full) const;
  /// Suggestion `number` of `advice` as changes to the job's own files.
  [[nodiscard]] importers::Patch patch(const study::Advice& advice, const Value& number) const;
  [[nodiscard]] study::Largest largest(const Value& what) const;
  [[nodiscard]] study::LargestModels largest_models() const;
  /// `options` are those of `study::read_plan_request`.
  [[nodiscard]] study::Plan plan(const Value& options, const Output& hdf5, const Output& csv,
                                 const study::Progress& progress) const;
  /// The points of the scenario's `sweep` block and of `vary`, for `run_sweep` to simulate into
  /// `outputs`.
  [[nodiscard]] study::Sweep sweep(const Value::Map& vary,
                                   const std::vector<Output>& outputs) const;

  /// Throws InputError if an output cannot be written, or would replace another output or an input.
  /// `also_read` holds the inputs beside the scenario.
  void check_outputs(const std::vector<Output>& outputs, const Value& also_read = {}) const;

 private:
  const Library& library_;
  importers::LoadedScenario scenario_;
  Value document_;
  Value::Map settings_;
  std::set<std::string> input_paths_;
};

}  // namespace shardsim::api
