#include "tools/cli/command.hpp"

namespace shardsim::cli {

// One simulation

// Many simulations

// Hardware

// Input
Command show_command();
Command list_command();

std::vector<Command> commands() {
  std::vector<Command> all;
  // One simulation

  // Many simulations

  // Hardware

  // Input
  all.push_back(show_command());
  all.push_back(list_command());
  return all;
}

}  // namespace shardsim::cli
