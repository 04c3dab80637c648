#include "tools/cli/command.hpp"

namespace shardsim::cli {

// One simulation
Command run_command();
Command diagnose_command();
Command plot_command();
Command report_command();

// Many simulations
Command advise_command();
Command sweep_command();
Command plan_command();

// Hardware
Command import_topology_command();
Command calibrate_command();
Command compare_command();
Command validate_command();

// Input
Command show_command();
Command list_command();
Command trace_command();

std::vector<Command> commands() {
  std::vector<Command> all;
  // One simulation
  all.push_back(run_command());
  all.push_back(diagnose_command());
  all.push_back(plot_command());
  all.push_back(report_command());

  // Many simulations
  all.push_back(advise_command());
  all.push_back(sweep_command());
  all.push_back(plan_command());

  // Hardware
  all.push_back(import_topology_command());
  all.push_back(calibrate_command());
  all.push_back(compare_command());
  all.push_back(validate_command());

  // Input
  all.push_back(show_command());
  all.push_back(list_command());
  all.push_back(trace_command());
  return all;
}

}  // namespace shardsim::cli
