#include "sim/import/messages/oom_message.hpp"
#include "sim/input/file.hpp"
#include "sim/report/advice_report.hpp"
#include "sim/report/diagnosis_report.hpp"
#include "sim/report/json.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

Exit diagnose(const Arguments& arguments) {
  const std::string path = arguments.text("ERROR");
  if (path == "-" && arguments.text("SCENARIO") == "-") {
    throw InputError({}, "standard input cannot hold both the error and the scenario; name a file");
  }
  const analysis::OomMessage message = importers::parse_oom_message(
      input::read_text(path), input::place_of(input::source_name(path)));
  analysis::Diagnosis diagnosis = analysis::diagnose(message, arguments.library());
  const Value gpu =
      diagnosis.likely_gpus.empty()
          ? Value()
          : Value::text(diagnosis.likely_gpus.front(), input::place_of("the message's capacity"));
  const auto job = arguments.has_scenario() ? std::optional(arguments.job({}, gpu)) : std::nullopt;
  if (job) compare_with(job->run().run, diagnosis);
  if (arguments.has("--json")) {
    print(report::to_json(to_value(diagnosis), true) + '\n');
    return Exit::success;
  }
  if (diagnosis.simulated) print_warnings(diagnosis.simulated->warnings);
  print(report::diagnosis_report(diagnosis));
  if (job && diagnosis.simulated && !diagnosis.simulated->fits()) {
    print(report::advice_digest(job->advise(study::Effort::quick)));
  }
  return Exit::success;
}

}  // namespace

Command diagnose_command() {
  return {.name = "diagnose",
          .summary =
              "Explain an out-of-memory error or a killed job, and with a scenario name the tensor",
          .example = "shardsim diagnose error.txt\nshardsim diagnose error.txt job.yaml",
          .takes_scenario = true,
          .options = {{.names = "ERROR",
                       .help = "A file that holds the message or a whole log, or - to paste it",
                       .required = true},
                      {"--json", "", "Print JSON instead"}},
          .run = diagnose};
}

}  // namespace shardsim::cli
