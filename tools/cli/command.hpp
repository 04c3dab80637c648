// A command is plain data and a function, declared in its own file and listed in commands.cpp.
// Only main.cpp knows CLI11, which takes long to compile.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/api/job.hpp"
#include "sim/base/library.hpp"

namespace shardsim::cli {

/// InputError leaves with `bad_input`, and any other exception with `failure`.
enum class Exit : std::uint8_t { success = 0, failure = 1, bad_input = 2, does_not_fit = 3 };

struct Option {
  /// "--json", "-o,--output", or a word in capitals such as "FILE" for a positional argument.
  std::string names;
  std::string value;  ///< What `--help` calls its value. Empty for a switch or a positional.
  std::string help;
  bool required = false;
  bool repeats = false;
  bool takes_several = false;  ///< Values after one flag, as a shell's `*` gives them.

  /// The last of `names`, by which Arguments knows it.
  [[nodiscard]] std::string name() const { return names.substr(names.rfind(',') + 1); }
};

/// What the user typed. Options are asked for by their long name: "--output", "FILE".
class Arguments {
 public:
  using Words = std::map<std::string, std::vector<std::string>, std::less<>>;

  Arguments(Words words, const Library& library) : words_(std::move(words)), library_(library) {}

  [[nodiscard]] bool has(std::string_view name) const { return !all(name).empty(); }
  [[nodiscard]] const std::vector<std::string>& all(std::string_view name) const;
  /// Empty when the option is absent.
  [[nodiscard]] std::string text(std::string_view name) const;
  /// The text placed at its flag, for conversions such as `as_count`. Null when it is absent.
  [[nodiscard]] Value value(std::string_view name) const;
  /// The same for a flag that takes a name or a YAML mapping.
  [[nodiscard]] Value name_or_mapping(const std::string& flag) const;
  /// Each `--set`, in order.
  [[nodiscard]] Value::Map settings() const;

  /// A copy in which the option `name` is `word`.
  [[nodiscard]] Arguments with(const std::string& name, const std::string& word) const;

  /// Whether SCENARIO or any scenario flag was given.
  [[nodiscard]] bool has_scenario() const;
  /// SCENARIO with the scenario flags applied, and then `more`. It may read standard input, so
  /// call it once.
  [[nodiscard]] api::Job job(const Value::Map& more = {}, const Value& fallback_gpu = {}) const;
  /// The file that `flag` names, with an empty path when the flag is absent.
  [[nodiscard]] api::Output output(const std::string& flag) const { return {flag, text(flag)}; }
  [[nodiscard]] const Library& library() const { return library_; }

  /// Throws InputError if an output cannot be written, or would replace another output, a file
  /// that the command line gives as input, or one that is behind the documents in `read`.
  void check_outputs(const Value& read = {}) const;

 private:
  [[nodiscard]] std::set<std::string> input_paths() const;

  Words words_;
  const Library& library_;
};

struct Command {
  std::string name;
  std::string summary;  ///< One line.
  std::string example;  ///< Whole command lines, one a line.
  /// Adds `scenario_options` after the command's own.
  bool takes_scenario = false;
  std::vector<Option> options;
  Exit (*run)(const Arguments&) = nullptr;
};

/// SCENARIO, --model, --cluster, --accelerate, --deepspeed, --launch, --requirements and --set.
const std::vector<Option>& scenario_options();

/// In the order of `--help`.
std::vector<Command> commands();

/// Writes a result to standard output. Throws when it cannot, as on a full disk.
void print(std::string_view text);
/// Writes each to standard error as "warning: ...".
void print_warnings(const std::vector<std::string>& warnings);

}  // namespace shardsim::cli
