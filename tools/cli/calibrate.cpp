#include "sim/study/calibrate/calibrate.hpp"

#include "sim/import/rules.hpp"
#include "sim/input/file.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/report/json.hpp"
#include "sim/report/topology_yaml.hpp"
#include "sim/store/atomic_file.hpp"
#include "sim/study/calibrate/measurements.hpp"
#include "sim/study/calibrate/profile_timings.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

std::vector<study::Experiment> read_experiments(const Arguments& arguments) {
  const std::vector<study::Case> cases =
      study::read_cases(arguments.all("--runs"), arguments.library());
  print_warnings(study::warnings_of(cases));
  std::vector<study::Experiment> all = study::step_experiments(cases, arguments.library());
  for (const auto& [flag, parse] : {std::pair{"--nccl-tests", &study::parse_nccl_tests},
                                    {"--timings", &study::parse_timings}}) {
    for (const std::string& path : arguments.all(flag)) {
      const std::vector<study::Experiment> own =
          parse(input::read_text(path), input::source_name(path));
      all.insert(all.end(), own.begin(), own.end());
    }
  }
  std::vector<std::string> warnings;
  const std::vector<study::Experiment> traced =
      study::profile_experiments(arguments.all("--profile"), arguments.library(), warnings);
  all.insert(all.end(), traced.begin(), traced.end());
  print_warnings(warnings);
  if (all.empty())
    throw InputError({},
                     "nothing was measured; give --nccl-tests, --timings, --profile, or --runs "
                     "with a step_time_s");
  return all;
}

/// Only its cluster matters, so it need name no model.
Scenario cluster_to_fit(const Value& given, const Library& library) {
  const Value* cluster = given.find("cluster");
  if (cluster == nullptr)
    throw InputError({}, "name the cluster to start from, as in --cluster dgx-h100");
  return importers::read_scenario(
      Value::map({{"model", Value::text("gpt2")}, {"cluster", *cluster}}), library);
}

std::string error_table(const study::Calibration& calibration) {
  std::string text =
      fmt::format("{:<26}{:>9}{:>9}{:>9}\n", "median error", "timings", "before", "after");
  for (const study::Calibration::Error& error : calibration.errors) {
    text += fmt::format("{:<26}{:>9}{:>8.1f}%{:>8.1f}%\n", error.kind, error.count,
                        100 * error.before, 100 * error.after);
  }
  return text;
}

std::string change_table(const study::Calibration& calibration) {
  std::string text = fmt::format("{:<35}{:>9}{:>9}\n", "constant", "before", "after");
  for (const study::Calibration::Change& change : calibration.changes) {
    if (change.after == change.before) continue;
    text += fmt::format("{:<35}{:>9.3g}{:>9.3g}\n", change.constant, change.before, change.after);
  }
  return text;
}

Value to_value(const study::Calibration& calibration) {
  Value::Map errors, constants;
  for (const study::Calibration::Error& error : calibration.errors) {
    errors.emplace_back(error.kind, Value::map({{"count", Value::integer(error.count)},
                                                {"before", Value::real(error.before)},
                                                {"after", Value::real(error.after)}}));
  }
  for (const study::Calibration::Change& change : calibration.changes) {
    constants.emplace_back(change.constant, Value::map({{"before", Value::real(change.before)},
                                                        {"after", Value::real(change.after)}}));
  }
  return Value::map(
      {{"errors", Value::map(std::move(errors))}, {"constants", Value::map(std::move(constants))}});
}

Exit calibrate(const Arguments& arguments) {
  const std::string path = arguments.text("--output");
  const Value given = arguments.job().document();
  arguments.check_outputs(given.without("cluster"));  // A topology may be refined in place.
  const Scenario cluster = cluster_to_fit(given, arguments.library());
  const study::Calibration calibration =
      study::calibrate(cluster, read_experiments(arguments), arguments.library());
  store::write_file(
      path, report::topology_yaml(calibration.topology, "Written by `shardsim calibrate`.\n\n" +
                                                            error_table(calibration)));
  print_warnings(calibration.warnings);
  print(arguments.has("--json")
            ? report::to_json(to_value(calibration), true) + '\n'
            : fmt::format("{}\n{}\nThe errors are on the timings that were fitted. Name {} as a "
                          "scenario's cluster.\n",
                          change_table(calibration), error_table(calibration), path));
  return Exit::success;
}

}  // namespace

Command calibrate_command() {
  return {
      .name = "calibrate",
      .summary = "Fit a cluster to your own measurements, and write it as a topology file",
      .example =
          "shardsim calibrate --cluster dgx-h100 --nccl-tests all_reduce.txt --timings timings.csv "
          "-o mine.yaml\n"
          "shardsim run --model llama-2-7b --cluster mine.yaml",
      .takes_scenario = true,
      .options = {{"-o,--output", "FILE.yaml", "Where to write the fitted topology", true},
                  {"--nccl-tests", "FILE", "The output of nccl-tests", false, true},
                  {"--timings", "FILE.csv",
                   "Kernel, copy and collective timings, as tools/measure.py writes", false, true},
                  {.names = "--profile",
                   .value = "TRACE",
                   .help = "PyTorch profiler traces, one for each rank",
                   .repeats = true,
                   .takes_several = true},
                  {"--runs", "CASES.jsonl", "Measured runs, as `validate` reads", false, true},
                  {"--json", "", "Print JSON instead"}},
      .run = calibrate};
}

}  // namespace shardsim::cli
