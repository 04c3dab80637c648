#include "sim/report/advice_report.hpp"
#include "sim/report/json.hpp"
#include "sim/report/run_report.hpp"
#include "tools/cli/batch.hpp"

namespace shardsim::cli {
namespace {

Exit advise(const Arguments& arguments) {
  if (arguments.has("--patch") && arguments.has("--json"))
    throw InputError({}, "--patch cannot be combined with --json; leave one of them out");
  const api::Job job = arguments.job();
  const study::Advice advice = with_elapsed_time("searching", [&] { return job.advise(); });
  print_warnings(advice.warnings);
  if (arguments.has("--patch")) {
    const importers::Patch patch = job.patch(advice, arguments.value("--patch"));
    print_warnings(advice.job.unmodelled);
    print(patch.diff);
    fmt::print(stderr, "{}", report::patch_note(patch));
  } else if (arguments.has("--json")) {
    print(report::to_json(to_value(advice), true) + '\n');
  } else {
    print_warnings(report::other_warnings(advice.job));
    print(report::advice_report(advice));
  }
  return Exit::success;
}

}  // namespace

Command advise_command() {
  return {
      .name = "advise",
      .summary = "Search for changes that make a job fit, or run faster",
      .example =
          "shardsim advise --model llama-2-7b --cluster dgx-a100\n"
          "shardsim advise my_recipe.yaml --cluster dgx-h100 --patch 1",
      .takes_scenario = true,
      .options = {{"--json", "", "Print the suggestions as a list of summaries, each with `set`"},
                  {"--patch", "N", "Print suggestion N as a diff of your files, for `patch -p0`"}},
      .run = advise};
}

}  // namespace shardsim::cli
