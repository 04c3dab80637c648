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
  megatron_swift,
  axolotl,
  trl,
  torchtune,
  torchtitan,
  litgpt,
  python,
  none  ///< A recipe came without a command.
};

struct Launch {
  Launcher launcher = Launcher::python;
  /// Mappings of text. Options lose their dashes; a switch is "true"; a repeated one keeps its
  /// last.
  Value variables, options, arguments;
  Value script;           ///< Its path, or the name of its module.
  Value::List operands;   ///< The script's arguments that belong to no option.
  Value overrides;        ///< Those of the form `key=value`, as a mapping.
  std::string scheduler;  ///< `srun` or `mpirun`, if one of them starts the command.
  Value::List guesses;    ///< The variables that matter and that a branch or loop leaves in doubt.
  ScriptContext workplace;
  bool has_other_commands = false;  ///< The text holds other launch commands too.
  bool lacks_backslashes = false;
  std::size_t begin = 0, end = 0;  ///< Of the command in the text.

  /// Whether the script's path or module matches a shell pattern.
  [[nodiscard]] bool runs(std::string_view pattern) const {
    return fits_pattern(script.as_text(), pattern);
  }
};

/// Finds the launcher in a command or a short script. Nothing is executed.
Launch parse_launch(const Value& command);

/// Whether the text is a script with a command that `parse_launch` would find.
bool holds_launch(std::string_view text, const Where& place);

}  // namespace shardsim::importers
