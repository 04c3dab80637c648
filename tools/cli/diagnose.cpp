#include "sim/input/file.hpp"
#include "sim/input/oom_message.hpp"
#include "sim/output/advice_report.hpp"
#include "sim/output/diagnosis_report.hpp"
#include "sim/output/json.hpp"
#include "sim/study/evaluate.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

Exit diagnose(const Arguments& arguments) {
  const std::string path = arguments.text("ERROR");
  if (path == "-" && arguments.text("SCENARIO") == "-") {
    throw InputError({}, "standard input cannot hold both the error and the scenario; name a file");
  }
  const analysis::OomMessage message =
      input::parse_oom_message(input::read_text(path), input::place_of(input::source_name(path)));
  const Value document = arguments.has_scenario() ? arguments.scenario() : Value();
  const analysis::Diagnosis diagnosis =
      arguments.has_scenario()
          ? analysis::diagnose(message, study::evaluate(document, arguments.library()))
          : analysis::diagnose(message);
  if (arguments.has("--json")) {
    print(output::to_json(to_value(diagnosis), true) + '\n');
    return Exit::success;
  }
  if (diagnosis.simulated) print_warnings(diagnosis.simulated->warnings);
  print(output::diagnosis_report(diagnosis));
  if (diagnosis.simulated && !diagnosis.simulated->fits()) {
    print(
        output::advice_digest(study::advise(document, arguments.library(), study::Effort::quick)));
  }
  return Exit::success;
}

}  // namespace

Command diagnose_command() {
  return {.name = "diagnose",
          .summary = "Explain a PyTorch out-of-memory message, and with a scenario name the tensor",
          .example = "shardsim diagnose error.txt\nshardsim diagnose error.txt job.yaml",
          .takes_scenario = true,
          .options = {{.names = "ERROR",
                       .help = "A file that holds the message or a whole log, or - to paste it",
                       .required = true},
                      {"--json", "", "Print JSON instead"}},
          .run = diagnose};
}

}  // namespace shardsim::cli
