// A launch command, taken apart.
#pragma once

#include "sim/import/translation.hpp"

namespace shardsim::importers {

enum class Launcher : std::uint8_t {
  accelerate,
  torchrun,
  deepspeed,
  llamafactory,
  swift,
  axolotl,
  python
};

struct Launch {
  Launcher launcher = Launcher::python;
  /// Mappings of text. Options lose their dashes; a switch is "true"; a repeated one keeps its
  /// last.
  Value variables, options, arguments;
  Value script;           ///< Its path, or the name of its module.
  Value::List operands;   ///< The script's arguments that belong to no option.
  std::string scheduler;  ///< `srun` or `mpirun`, if one of them starts the command.
  Value::List guesses;    ///< The variables that matter and that a branch or loop leaves in doubt.
  Workplace workplace;
  bool has_rivals = false;  ///< The text holds other launch commands too.
};

/// Finds the launcher in a command or a short script. Nothing is executed.
Launch parse_launch(const Value& command);

/// The world size that a launcher other than accelerate asks for, and the environment's settings.
void import_launcher(const Launch& launch, Translation& into);

}  // namespace shardsim::importers
