#include <csignal>

#include <unistd.h>

#include "sim/api/run_sweep.hpp"
#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/store/atomic_file.hpp"
#include "tools/cli/batch.hpp"

namespace shardsim::cli {
namespace {

constexpr Count most_jobs = 4096;

Value::Map varied_keys(const Arguments& arguments) {
  Value::Map vary;
  for (const std::string_view text : arguments.all("--vary")) {
    Where place = input::place_of("--vary");
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos) {
      throw InputError(place, "found {}; expected KEY=V1,V2, as in workload.micro_batch=1,2,4",
                       excerpt(text));
    }
    place.key = trimmed(text.substr(0, equals));
    vary.emplace_back(place.key, parse_list(text.substr(equals + 1), place));
  }
  return vary;
}

/// Every finished point is on disk already, so there is nothing to wait for.
void on_interrupt(int signal) {
  constexpr std::string_view message =
      "\ninterrupted; repeat the command with --resume to finish\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  store::remove_temporaries_and_raise(signal);
}

Exit sweep(const Arguments& arguments) {
  const study::Sweep points = arguments.job().sweep(
      varied_keys(arguments), {arguments.output("--output"), arguments.output("--csv")});
  print_warnings(points.warnings());
  const bool json = arguments.has("--json");
  ProgressBar bar("points");
  api::SweepOptions options{
      .files = {.hdf5 = arguments.text("--output"),
                .csv = arguments.text("--csv"),
                .timelines = arguments.has("--timelines"),
                .on_notice =
                    [&](const std::string& text) {
                      bar.clear();
                      fmt::print(stderr, "note: {}\n", text);
                    }},
      .resume = arguments.has("--resume"),
      .on_progress = [&](std::size_t finished) { bar.show(finished, points.size()); }};
  if (arguments.has("--jobs")) {
    options.jobs = static_cast<int>(arguments.value("--jobs").as_count(1, most_jobs));
  }
  if (json) {
    options.on_row = [&bar, shares_terminal = isatty(STDOUT_FILENO) != 0](const std::string& row) {
      if (shares_terminal) bar.clear();
      print(row + '\n');
    };
  }
  if (!options.journal().empty()) std::signal(SIGINT, on_interrupt);

  const api::SweepOutcome outcome = api::run_sweep(points, arguments.library(), options);
  bar.clear();
  if (!json) {
    print_warnings(outcome.warnings);
    print(outcome.table);
  }
  if (outcome.defects == 0) return Exit::success;
  fmt::print(stderr, "error: {} points ended in an internal error\n", outcome.defects);
  return Exit::failure;
}

}  // namespace

Command sweep_command() {
  return {
      .name = "sweep",
      .summary = "Simulate every combination of some values of some keys",
      .example =
          "shardsim sweep scenarios/world-size-and-offload.yaml -o sweep.h5\n"
          "shardsim sweep job.yaml --vary cluster.world_size=8..512:x2 --vary "
          "workload.checkpointing=none,full --csv sweep.csv",
      .takes_scenario = true,
      .options = {{.names = "--vary",
                   .value = "KEY=V1,V2",
                   .help =
                       "A key and its values: YAML, or ranges such as 1..8, 0..64:16, 8..512:x2",
                   .repeats = true},
                  {"-o,--output", "FILE.h5", "Write the points as HDF5"},
                  {"--csv", "FILE", "Write the points as CSV"},
                  {"--json", "", "Print each point's summary on a line instead of the table"},
                  {"--timelines", "", "Keep each point's ranks and timelines in the HDF5 file"},
                  {"--resume", "", "Complete an interrupted sweep into the same files"},
                  {"-j,--jobs", "N", "Threads to use; one for each core by default"}},
      .run = sweep};
}

}  // namespace shardsim::cli
