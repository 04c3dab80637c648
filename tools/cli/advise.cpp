
#include "sim/report/advice_report.hpp"
#include "sim/report/json.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

Exit advise(const Arguments& arguments) {
  const study::Advice advice = arguments.job().advise();
  print_warnings(advice.warnings);
  if (arguments.has("--json")) {
    print(report::to_json(to_value(advice), true) + '\n');
  } else {
    print_warnings(advice.job.warnings);
    print(report::advice_report(advice));
  }
  return Exit::success;
}

}  // namespace

Command advise_command() {
  return {
      .name = "advise",
      .summary = "Search for changes that make a job fit, or run faster",
      .example = "shardsim advise --model llama-2-7b --cluster dgx-a100",
      .takes_scenario = true,
      .options = {{"--json", "", "Print the suggestions as a list of summaries, each with `set`"}},
      .run = advise};
}

}  // namespace shardsim::cli
