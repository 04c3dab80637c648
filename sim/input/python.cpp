#include "sim/input/python.hpp"

#include <cstdlib>
#include <filesystem>

namespace shardsim::input {
namespace {

constexpr const char* start_module = R"(
import sys
module, needs, status, folder = sys.argv[1:5]
del sys.argv[1:5]
sys.path[:] = [path for path in (folder, *sys.path) if path]
import importlib.util, runpy
if needs and not importlib.util.find_spec(needs):
    sys.exit(int(status))
package = importlib.util.find_spec("shardsim")
if package is None or package.origin is None:
    sys.exit(
        f"error: this needs the Python package shardsim, which {sys.executable} lacks. In a "
        "checkout, use tools/shardsim or run `pip install .`; or name a Python that has the "
        "package in SHARDSIM_PYTHON"
    )
runpy.run_module(module, run_name="__main__", alter_sys=True)
)";

std::filesystem::path executable_folder() {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
}

std::string interpreter(const std::string& environment) {
  if (const char* named = std::getenv("SHARDSIM_PYTHON"); named && *named) return named;
  const std::filesystem::path beside = executable_folder() / environment / "bin/python";
  return std::filesystem::exists(beside) ? beside.string() : "python3";
}

/// The package lies beside the executable in a build folder, and under share/ once installed. In
/// a wheel the interpreter already has it.
std::string package_folder() {
  for (const char* place : {"python", "../share/shardsim/python"}) {
    const std::filesystem::path folder = executable_folder() / place;
    if (std::filesystem::exists(folder / "shardsim")) return folder.string();
  }
  return {};
}

}  // namespace

std::vector<std::string> python_command(const PythonModule& module) {
  return {interpreter(module.environment),
          "-c",
          start_module,
          module.name,
          module.needs,
          std::to_string(python_lacks_module),
          package_folder()};
}

std::vector<char*> argument_vector(std::vector<std::string>& words) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  return argv;
}

}  // namespace shardsim::input
