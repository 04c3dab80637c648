#include "tools/cli/command.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "sim/base/text.hpp"
#include "sim/import/load.hpp"
#include "sim/input/file.hpp"
#include "sim/input/yaml.hpp"
#include "sim/store/destinations.hpp"

namespace shardsim::cli {

const std::vector<Option>& scenario_options() {
  static const std::vector<Option> options{
      {"SCENARIO", "",
       "A scenario, a recipe or a launch script, or - for standard input; optional if the flags "
       "say enough"},
      {"--model", "MODEL",
       "A preset, a config.json or its folder, a layer graph, or a cached org/name"},
      {"--cluster", "MACHINE", "A preset, a topology file, or a GPU for a typical node of them"},
      {"--accelerate", "FILE", "Import an accelerate configuration"},
      {"--deepspeed", "FILE", "Import a DeepSpeed configuration"},
      {"--launch", "COMMAND", "Import a launch command, which is never run"},
      {"--requirements", "FILE",
       "Read the libraries' versions from pip freeze, pip list or collect_env"},
      {.names = "--set",
       .value = "KEY=VALUE",
       .help = "Set a scenario key over everything else; VALUE is YAML",
       .repeats = true}};
  return options;
}

const std::vector<std::string>& Arguments::all(std::string_view name) const {
  const auto found = words_.find(name);
  ensure(found != words_.end(), "a command asks only for the options that it declares");
  return found->second;
}

std::string Arguments::text(std::string_view name) const {
  return has(name) ? all(name).back() : "";
}

Value Arguments::value(std::string_view name) const {
  return has(name) ? Value::text(text(name), input::place_of(std::string(name))) : Value();
}

Value Arguments::name_or_mapping(const std::string& flag) const {
  return text(flag).starts_with('{') ? input::parse_yaml_at(text(flag), input::place_of(flag))
                                     : value(flag);
}

Value::Map Arguments::settings() const {
  Value::Map given;
  for (const std::string& word : all("--set"))
    given.push_back(importers::parse_setting(word, "--set"));
  return given;
}

bool Arguments::has_scenario() const {
  return std::any_of(scenario_options().begin(), scenario_options().end(),
                     [this](const Option& option) { return has(option.name()); });
}

Arguments Arguments::with(const std::string& name, const std::string& word) const {
  Words words = words_;
  words[name] = {word};
  return {std::move(words), library_};
}

api::Job Arguments::job(const Value::Map& more, const Value& fallback_gpu) const {
  if (!has_scenario()) {
    throw InputError({}, "there is no scenario; name a file, or give --model and --cluster");
  }
  importers::ScenarioSources sources{.accelerate = name_or_mapping("--accelerate"),
                                     .deepspeed = name_or_mapping("--deepspeed"),
                                     .launch = value("--launch"),
                                     .model = name_or_mapping("--model"),
                                     .cluster = name_or_mapping("--cluster"),
                                     .requirements = value("--requirements"),
                                     .settings = settings(),
                                     .file = text("SCENARIO"),
                                     .fallback_gpu = fallback_gpu};
  sources.settings.insert(sources.settings.end(), more.begin(), more.end());
  return {sources, library_, input_paths()};
}

void Arguments::check_outputs(const Value& read) const {
  std::vector<store::Destination> destinations;
  for (const char* flag : {"--output", "--csv", "--trace", "--write-scenario"}) {
    if (words_.contains(flag) && has(flag)) destinations.push_back({flag, text(flag)});
  }
  store::check_destinations(destinations, read, input_paths(), library_);
}

std::set<std::string> Arguments::input_paths() const {
  std::set<std::string> paths;
  for (const char* flag : {"SCENARIO", "FILE", "--accelerate", "--deepspeed", "--requirements",
                           "--prices", "--nccl-tests", "--timings", "--runs", "--profile"}) {
    if (words_.contains(flag)) paths.insert(all(flag).begin(), all(flag).end());
  }
  return paths;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings)
    fmt::print(stderr, "warning: {}\n", printable(warning));
}

}  // namespace shardsim::cli
