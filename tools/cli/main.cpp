#include <algorithm>
#include <cstdio>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "sim/base/heap.hpp"
#include "sim/base/text.hpp"
#include "sim/base/version.hpp"
#include "sim/input/library.hpp"
#include "sim/store/atomic_file.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

constexpr const char* description =
    "Simulates a GPU cluster training a neural network: whether the job fits, where it fails,\n"
    "how long a step takes, and what to change.";
constexpr const char* first_example =
    "shardsim run --model llama-2-7b --cluster dgx-h100 --set strategy.framework=fsdp2";
constexpr const char* exit_statuses =
    "\n\nExit status: 0 simulated, 1 failure, 2 bad input, 3 does not fit (with --require-fit).";

std::string example_section(std::string_view lines) {
  return "Example:\n  " + joined(split(lines, '\n'), "\n  ");
}

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  if (command.takes_scenario) {
    options.insert(options.end(), scenario_options().begin(), scenario_options().end());
  }
  return options;
}

void declare(CLI::App& app, const Command& command) {
  CLI::App* parser = app.add_subcommand(command.name, command.summary);
  parser->footer(example_section(command.example));
  for (const Option& option : options_of(command)) {
    const bool positional = !option.names.starts_with('-');
    if (!positional && option.value.empty()) {
      parser->add_flag(option.names, option.help)->disable_flag_override();
      continue;
    }
    CLI::Option* added = parser->add_option(option.names, CLI::callback_t(), option.help);
    added->type_name(option.value)->required(option.required);
    if (option.repeats) added->take_all();
    if (option.repeats && (positional || option.takes_several))
      added->expected(1, -1)->allow_extra_args();
  }
}

/// CLI11 would only say that the word was not expected.
void refuse_extra(const CLI::App& parser, const std::vector<std::string>& known) {
  for (const std::string& extra : parser.remaining()) {
    if (extra == "--") continue;
    const std::string word =
        extra.substr(0, extra.starts_with('-') ? extra.find('=') : extra.size());
    const std::string_view nearest = nearest_name(word, {known.begin(), known.end()});
    throw InputError({}, "unexpected {}; {}", excerpt(word),
                     nearest.empty() ? "see --help" : fmt::format("did you mean '{}'?", nearest));
  }
}

Exit run(const Command& command, const CLI::App& parser) {
  Arguments::Words words;
  std::vector<std::string> names;
  for (const Option& option : options_of(command)) {
    names.push_back(option.name());
    words[option.name()] = parser.get_option(option.name())->results();
    if (!option.repeats && !option.value.empty() && words[option.name()].size() > 1) {
      throw InputError({}, "{} is given twice; keep one", option.name());
    }
  }
  refuse_extra(parser, names);
  const input::StandardLibrary library;
  return command.run(Arguments(std::move(words), library));
}

Exit dispatch(int argc, char** argv) {
  CLI::App app(description, "shardsim");
  app.allow_extras();
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", fmt::format("shardsim {}", version()));
  const std::vector<Command> all = commands();
  std::vector<std::string> names;
  for (const Command& command : all) {
    declare(app, command);
    names.push_back(command.name);
  }
  app.footer(example_section(first_example) + exit_statuses);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return Exit::success;
  } catch (const CLI::ParseError& error) {
    throw InputError({}, "{}; see --help", error.what());
  }
  refuse_extra(app, names);
  for (const Command& command : all) {
    if (app.got_subcommand(command.name)) return run(command, *app.get_subcommand(command.name));
  }
  std::fputs(app.help().c_str(), stderr);
  return Exit::bad_input;
}

int fail(std::string_view message, Exit status) {
  std::fputs("error: ", stderr);
  for (const std::string_view line : split(message, '\n'))
    std::fprintf(stderr, "%s\n", printable(line).c_str());
  return static_cast<int>(status);
}

}  // namespace
}  // namespace shardsim::cli

int main(int argc, char** argv) {
  using namespace shardsim::cli;
  shardsim::retain_freed_memory();
  shardsim::store::remove_temporaries_on_signals();
  try {
    return static_cast<int>(dispatch(argc, argv));
  } catch (const shardsim::InputError& error) {
    return fail(error.what(), Exit::bad_input);
  } catch (const std::bad_alloc&) {
    return fail(
        "shardsim itself ran out of memory, which says nothing about the job. Raise `ulimit -v`, "
        "leave out -o and --trace, or simulate fewer steps or tokens",
        Exit::failure);
  } catch (const std::exception& error) {
    return fail(error.what(), Exit::failure);
  }
}
