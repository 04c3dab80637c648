// Shell commands as people paste them. Nothing is executed, and the environment is never read.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/error.hpp"
#include "sim/base/units.hpp"

namespace shardsim::input {

/// Of the text, and of its words once variables are expanded.
inline constexpr Bytes max_command_bytes = 256 * KiB;

struct ShellCommand {
  std::vector<std::string> words;
  /// Assigned in front of this command, or on earlier lines of the same text.
  std::map<std::string, std::string> variables;
};

/// The first command for which `wanted` holds, with quotes, continuations and comments resolved as
/// a POSIX shell does; without words when there is none. Variables that the text itself assigns
/// are expanded, and any other `$` stays as it is.
ShellCommand find_command(std::string_view text, const Where& where,
                          bool (*wanted)(const std::vector<std::string>& words));

}  // namespace shardsim::input
