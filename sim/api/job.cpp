#include "sim/api/job.hpp"

#include "sim/store/atomic_file.hpp"
#include "sim/store/plan_files.hpp"
#include "sim/store/run_file.hpp"
#include "sim/store/trace.hpp"
#include "sim/study/evaluate.hpp"

namespace shardsim::api {

Job::Job(const importers::ScenarioSources& sources, const Library& library,
         std::set<std::string> input_paths)
    : library_(library),
      scenario_(sources, library),
      document_(scenario_.document()),
      settings_(sources.settings),
      input_paths_(std::move(input_paths)) {}

analysis::Setup Job::setup() const { return study::prepare(document_, library_); }

RunOutcome Job::run(const RunRequest& request) const {
  check_outputs({request.hdf5, request.trace});
  const std::string &hdf5 = request.hdf5.path, &trace = request.trace.path;
  analysis::Run run = analysis::simulate(
      setup(),
      {.fold = request.fold, .timelines = request.timelines || !hdf5.empty() || !trace.empty()});
  analysis::Summary summary = analysis::summarize(run);
  if (!hdf5.empty()) store::write_file(hdf5, store::run_image(run, summary));
  if (!trace.empty()) store::write_trace(trace, run);
  return {std::move(run), std::move(summary)};
}

study::Advice Job::advise(study::Effort effort) const { return study::advise(scenario_, effort); }

importers::Patch Job::patch(const study::Advice& advice, const Value& number) const {
  return study::patch_for(scenario_, advice, number);
}

study::Largest Job::largest(const Value& what) const {
  return study::largest(document_, what, library_);
}

study::LargestModels Job::largest_models() const {
  return study::largest_models(document_, library_);
}

study::Plan Job::plan(const Value& options, const Output& hdf5, const Output& csv,
                      const study::Progress& progress) const {
  const study::PlanRequest request = study::read_plan_request(options, settings_);
  check_outputs({hdf5, csv}, options);
  study::Plan plan = study::plan(document_, request, library_, progress);
  store::save_plan(plan, hdf5.path, csv.path);
  return plan;
}

study::Sweep Job::sweep(const Value::Map& vary, const std::vector<Output>& outputs) const {
  study::Sweep points(scenario_, vary, settings_);
  check_outputs(outputs, Value::map(vary));
  return points;
}

void Job::check_outputs(const std::vector<Output>& outputs, const Value& also_read) const {
  store::check_destinations(outputs, Value::list({document_, also_read}), input_paths_, library_);
}

}  // namespace shardsim::api
