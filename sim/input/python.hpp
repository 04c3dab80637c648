// The command that runs a module of shardsim's Python package.
#pragma once

#include <string>
#include <vector>

namespace shardsim::input {

/// The exit status of such a command when the interpreter lacks `needs`.
inline constexpr int python_lacks_module = 69;

struct PythonModule {
  std::string name;         ///< As for `python -m`.
  std::string needs;        ///< A package without which it cannot start; or empty.
  std::string environment;  ///< The folder beside the executable that tools/shardsim sets up.
};

/// The interpreter is the one in SHARDSIM_PYTHON, that of `environment`, or the first on the path.
/// Nothing is imported from the working folder.
std::vector<std::string> python_command(const PythonModule& module);

/// For exec and spawn. It points into `words`.
std::vector<char*> argument_vector(std::vector<std::string>& words);

}  // namespace shardsim::input
