#include "sim/input/tracer.hpp"

#include <array>
#include <cerrno>
#include <cfloat>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>

#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/base/library.hpp"
#include "sim/base/text.hpp"
#include "sim/base/version.hpp"
#include "sim/input/file.hpp"
#include "sim/input/python.hpp"
#include "sim/input/yaml.hpp"

namespace shardsim::input {
namespace {

/// Unlike `Value::to_string` it keeps 7.0 apart from 7, as transformers' configs demand.
nlohmann::json typed_json(const Value& value) {
  if (value.kind() == Value::Kind::real) return value.as_real(-DBL_MAX, DBL_MAX);
  if (!value.is_list() && !value.is_map()) return nlohmann::json::parse(value.to_string());
  nlohmann::json json = value.is_list() ? nlohmann::json::array() : nlohmann::json::object();
  if (value.is_list()) {
    for (const Value& item : value.items()) json.push_back(typed_json(item));
  } else {
    for (const auto& [key, item] : value.entries()) json[key] = typed_json(item);
  }
  return json;
}

using TemporaryFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

TemporaryFile temporary_file(const std::string& text) {
  TemporaryFile file(std::tmpfile(), std::fclose);
  if (!file || std::fputs(text.c_str(), file.get()) < 0 || std::fseek(file.get(), 0, SEEK_SET) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write a temporary file");
  return file;
}

/// The last line, where the tracer gives its reason, without control characters.
std::string last_line(std::FILE* file) {
  std::array<char, 1024> line{};
  std::string last;
  if (std::fseek(file, 0, SEEK_SET) != 0) return last;
  while (std::fgets(line.data(), line.size(), file) != nullptr)
    if (!trimmed(line.data()).empty()) last = trimmed(line.data());
  std::erase_if(last, [](unsigned char c) { return c < ' '; });
  return last;
}

/// Its exit status, with its output in `said`.
int run_process(std::vector<std::string> words, std::FILE* given, std::FILE* said) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, fileno(given), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, fileno(said), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, fileno(said), STDERR_FILENO);
  const std::vector<char*> argv = argument_vector(words);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, argv[0], &files, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (failure != 0) return python_lacks_module;
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/// The id or the file that the config came from, as a word of a shell command.
std::string model_argument(const Value& subject) {
  const std::string source = subject.where().source ? *subject.where().source : "";
  if (source.starts_with(catalogue_source)) return source.substr(catalogue_source.size());
  std::error_code ignored;
  const bool is_config =
      source.ends_with(".json") && subject.where().key.find('.') == std::string::npos;
  if (!is_config || !std::filesystem::exists(source, ignored)) return "MODEL";
  return shell_word(std::filesystem::absolute(source, ignored).string());
}

std::filesystem::path graph_cache() {
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  return std::filesystem::path(path_from({}, chosen && *chosen ? chosen : "~/.cache")) /
         "shardsim/graphs";
}

}  // namespace

void run_tracer(const Value& request, const std::string& path, const Value& subject) {
  const std::vector<std::string> command =
      python_command({.name = "shardsim.tracing", .needs = "torch", .environment = "trace-venv"});
  const TemporaryFile given =
      temporary_file(typed_json(request.with("output", Value::text(path))).dump());
  const TemporaryFile said = temporary_file("");
  const int status = run_process(command, given.get(), said.get());
  if (status == python_lacks_module)
    throw InputError(subject.where(),
                     "{}: tracing needs PyTorch, which {} lacks. In shardsim's checkout, run "
                     "`tools/shardsim trace {} -o graph.json`, which installs it, and give that "
                     "file as the model; or name a "
                     "Python that has it in SHARDSIM_PYTHON",
                     subject.as_text(), excerpt(command[0]), model_argument(subject));
  if (status != EXIT_SUCCESS) {
    const std::string reason = last_line(said.get());
    throw InputError(
        subject.where(), "{}: {}", subject.as_text(),
        reason.empty() ? "the tracer was stopped, perhaps for lack of memory" : reason);
  }
}

Value cached_trace(const Value& request, const Value& subject) {
  const std::filesystem::path folder = graph_cache();
  const std::size_t digest = std::hash<std::string>()(version() + request.to_string());
  const std::string path = folder / fmt::format("{:016x}.json", digest);
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) run_tracer(request, path, subject);
  return read_yaml(path, subject.where());
}

}  // namespace shardsim::input
