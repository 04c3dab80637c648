// `plot` and `report` read their command line here, and hand over to the Python package.
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include <unistd.h>

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

namespace fs = std::filesystem;

/// `python -m shardsim.pictures`, with a remedy where the package is absent.
constexpr const char* start_pictures = R"(
import importlib.util, runpy, sys
package = importlib.util.find_spec("shardsim")
if package is None or package.origin is None:
    sys.exit(
        f"error: pictures need the Python package shardsim, which {sys.executable} lacks. In a "
        "checkout, use tools/shardsim or run `pip install .`; or name a Python that has the "
        "package in SHARDSIM_PYTHON"
    )
runpy.run_module("shardsim.pictures", run_name="__main__", alter_sys=True)
)";

fs::path own_folder() {
  std::error_code unknown;
  return fs::read_symlink("/proc/self/exe", unknown).parent_path();
}

/// The one that the user or the Python package names, the one that tools/shardsim sets up beside
/// the executable, or the first on the path.
std::string interpreter() {
  if (const char* named = std::getenv("SHARDSIM_PYTHON"); named && *named) return named;
  const fs::path beside = own_folder() / "venv/bin/python";
  return fs::exists(beside) ? beside.string() : "python3";
}

/// The package lies beside the executable in a build folder, and under share/ once installed. In
/// a wheel the interpreter already has it.
void put_package_on_path() {
  for (const char* place : {"python", "../share/shardsim/python"}) {
    std::string path = own_folder() / place;
    if (!fs::exists(fs::path(path) / "shardsim")) continue;
    if (const char* rest = std::getenv("PYTHONPATH"); rest && *rest)
      path += fmt::format(":{}", rest);
    setenv("PYTHONPATH", path.c_str(), 1);
    return;
  }
}

[[noreturn]] void hand_over(std::vector<std::string> words) {
  put_package_on_path();
  setenv("PYTHONSAFEPATH", "1", 1);  // Nothing is imported from the working folder.
  words.insert(words.begin(), {interpreter(), "-c", start_pictures});
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  const int cause = errno;
  throw std::system_error(
      cause, std::generic_category(),
      fmt::format("pictures need Python; use tools/shardsim, or name one in SHARDSIM_PYTHON. "
                  "Cannot run '{}'",
                  words[0]));
}

Exit plot(const Arguments& arguments) {
  const std::vector<std::string_view> formats{"png", "svg", "pdf"};
  std::vector<std::string> words{"plot", arguments.text("FILE"), arguments.text("--output")};
  for (const std::string& list : arguments.all("--format")) {
    for (const std::string_view format : split(list, ',')) {
      const Value given = Value::text(std::string(format), input::place_of("--format"));
      words.emplace_back(formats[given.as_choice(formats)]);
    }
  }
  if (!arguments.has("--format")) words.emplace_back(formats.front());
  hand_over(std::move(words));
}

Exit report(const Arguments& arguments) {
  arguments.check_outputs();
  hand_over({"report", arguments.text("FILE"), arguments.text("--output")});
}

Option result_file() {
  return {.names = "FILE", .help = "The HDF5 file of a run, a sweep or a plan", .required = true};
}

}  // namespace

Command plot_command() {
  return {.name = "plot",
          .summary = "Draw a result as picture files",
          .example = "shardsim plot out.h5 -o pictures --format png,svg",
          .options = {result_file(),
                      {"-o,--output", "FOLDER", "Where the pictures go; made if absent", true},
                      {.names = "--format",
                       .value = "KINDS",
                       .help = "Any of png (the default), svg and pdf",
                       .repeats = true}},
          .run = plot};
}

Command report_command() {
  return {.name = "report",
          .summary = "Write a result as one interactive page that works offline",
          .example = "shardsim report out.h5 -o out.html",
          .options = {result_file(), {"-o,--output", "FILE.html", "The page to write", true}},
          .run = report};
}

}  // namespace shardsim::cli
