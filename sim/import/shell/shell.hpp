// Shell commands as people paste them. Nothing is executed, and the environment is never read.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/error.hpp"
#include "sim/base/units.hpp"
#include "sim/import/configuration_files.hpp"

namespace shardsim::importers {

/// Of the text, and of any one variable.
inline constexpr Bytes max_command_bytes = 256 * KiB;
/// Of all expansions together. A variable that grows by `A="$A --x"` is copied at every step.
inline constexpr Bytes max_expanded_bytes = 16 * MiB;

using ShellVariables = std::map<std::string, std::string, std::less<>>;

struct ShellCommand {
  std::vector<std::string> words;
  /// Assigned in front of this command, or on earlier lines of the same text.
  ShellVariables variables;
  /// The variables that a branch or loop leaves in doubt, and those of them that reach the words.
  std::set<std::string> guesses, guesses_used;
  ScriptContext workplace;
  std::size_t begin = 0, end = 0;  ///< Its place in the text.
  bool lacks_backslashes = false;  ///< Lines that the shell would run apart were read as its own.
};

/// The first few commands for which `wanted` holds, with quotes, continuations, comments, arrays
/// and `bash -c` resolved as Bash does. Variables that the text itself assigns are expanded, and so
/// is arithmetic on them. Any other `$` stays in its word. A branch is taken unless the text shows
/// that it is not. A line of options continues the command before it, with or without a backslash.
std::vector<ShellCommand> find_commands(std::string_view text, const Where& where,
                                        bool (*wanted)(const std::vector<std::string>& words));

}  // namespace shardsim::importers
