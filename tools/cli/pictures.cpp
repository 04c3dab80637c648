// `plot` and `report` read their command line here, and hand over to the Python package.
#include <cerrno>
#include <system_error>

#include <unistd.h>

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/python.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

[[noreturn]] void hand_over(const std::vector<std::string>& arguments) {
  std::vector<std::string> words =
      input::python_command({.name = "shardsim.pictures", .environment = "venv"});
  words.insert(words.end(), arguments.begin(), arguments.end());
  const std::vector<char*> argv = input::argument_vector(words);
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
  hand_over(words);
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
