#include "sim/report/comparison_report.hpp"
#include "sim/report/json.hpp"
#include "sim/report/run_report.hpp"
#include "tools/cli/batch.hpp"

namespace shardsim::cli {
namespace {

Exit compare(const Arguments& given) {
  std::vector<std::string> paths = given.all("PROFILE");
  const bool ends_in_scenario =
      paths.size() > 1 && !paths.back().ends_with(".gz") && !importers::holds_profile(paths.back());
  const Arguments arguments = ends_in_scenario ? given.with("SCENARIO", paths.back()) : given;
  if (ends_in_scenario) paths.pop_back();
  study::Comparison comparison =
      with_elapsed_time("reading", [&] { return study::measure(paths, arguments.library()); });
  std::string headline;
  if (arguments.has_scenario()) {
    const api::RunOutcome outcome = arguments.job().run({.timelines = true});
    add_simulation(comparison, outcome.run);
    headline = report::unmodelled_headline(outcome.summary.unmodelled);
  }
  print_warnings(comparison.warnings);
  print(arguments.has("--json") ? report::to_json(to_value(comparison), true) + '\n'
                                : headline + report::comparison_report(comparison));
  return Exit::success;
}

}  // namespace

Command compare_command() {
  return {.name = "compare",
          .summary = "Put a PyTorch profiler trace beside the simulation, by kind of kernel",
          .example = "shardsim compare rank0.json.gz rank1.json.gz job.yaml",
          .takes_scenario = true,
          .options = {{.names = "PROFILE",
                       .help = "A trace of torch.profiler, plain or gzipped; one for each rank",
                       .required = true,
                       .repeats = true},
                      {"--json", "", "Print JSON instead"}},
          .run = compare};
}

}  // namespace shardsim::cli
