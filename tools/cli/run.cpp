#include "sim/analysis/summary.hpp"
#include "sim/report/advice_report.hpp"
#include "sim/report/json.hpp"
#include "sim/report/run_report.hpp"
#include "tools/cli/batch.hpp"

namespace shardsim::cli {
namespace {

Exit run(const Arguments& arguments) {
  const api::Job job = arguments.job();
  const auto [result, summary] = with_elapsed_time("simulating", [&] {
    return job.run({.fold = !arguments.has("--no-fold"),
                    .hdf5 = arguments.output("--output"),
                    .trace = arguments.output("--trace")});
  });
  if (arguments.has("--json")) {
    print(report::to_json(to_value(summary), true) + '\n');
  } else {
    print_warnings(report::other_warnings(summary));
    print(report::run_report(result.setup, summary));
    if (!summary.fits()) {
      const study::Advice advice =
          with_elapsed_time("searching", [&] { return job.advise(study::Effort::quick); });
      print_warnings(advice.warnings);
      print(report::advice_digest(advice));
    }
  }
  const bool is_sure = summary.fits() && summary.unmodelled.empty();
  return arguments.has("--require-fit") && !is_sure ? Exit::does_not_fit : Exit::success;
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .summary = "Simulate one job: whether it fits, where it fails, and how long a step takes",
          .example =
              "shardsim run scenarios/llama-2-7b-fsdp.yaml -o out.h5\n"
              "shardsim run --model llama-3-8b --cluster dgx-h100 --set strategy.framework=fsdp2",
          .takes_scenario = true,
          .options = {{"-o,--output", "FILE.h5", "Write each rank's peaks and timelines as HDF5"},
                      {"--json", "", "Print the summary as JSON instead of the report"},
                      {"--trace", "FILE", "Write a trace that Perfetto opens"},
                      {"--no-fold", "", "Simulate every rank, even those that are alike"},
                      {"--require-fit", "",
                       "Exit with status 3 if the job does not fit, or was not read whole"}},
          .run = run};
}

}  // namespace shardsim::cli
