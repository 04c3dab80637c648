#include "sim/analysis/summary.hpp"
#include "sim/output/advice_report.hpp"
#include "sim/output/atomic_file.hpp"
#include "sim/output/json.hpp"
#include "sim/output/run_file.hpp"
#include "sim/output/run_report.hpp"
#include "sim/output/trace.hpp"
#include "sim/study/evaluate.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

Exit run(const Arguments& arguments) {
  const bool writes_file = arguments.has("--output"), writes_trace = arguments.has("--trace");
  const Value document = arguments.scenario();
  arguments.check_outputs(document);
  const analysis::Run result = study::evaluate(
      document, arguments.library(),
      {.fold = !arguments.has("--no-fold"), .timelines = writes_file || writes_trace});
  const analysis::Summary summary = analysis::summarize(result);
  if (writes_file)
    output::write_file(arguments.text("--output"), output::run_image(result, summary));
  if (writes_trace) output::write_trace(arguments.text("--trace"), result);

  if (arguments.has("--json")) {
    print(output::to_json(to_value(summary), true) + '\n');
  } else {
    print_warnings(summary.warnings);
    print(output::run_report(result.setup, summary));
    if (!summary.fits()) {
      const study::Advice advice =
          study::advise(document, arguments.library(), study::Effort::quick);
      print_warnings(advice.warnings);
      print(output::advice_digest(advice));
    }
  }
  return arguments.has("--require-fit") && !summary.fits() ? Exit::does_not_fit : Exit::success;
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
                      {"--require-fit", "", "Exit with status 3 if the job does not fit"}},
          .run = run};
}

}  // namespace shardsim::cli
