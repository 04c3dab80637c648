// The files that imports name, and those that they point to in their turn.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "sim/base/value.hpp"

namespace shardsim::importers {

/// What a launch script has done to its surroundings by the time that it starts the job.
struct ScriptContext {
  std::string directory;  ///< Where `cd` led; empty when nowhere, or nowhere that is known.
  std::map<std::string, std::string> documents;  ///< The texts of here-documents, by path.
};

/// Texts by path. Each file is read once, so that a patch can stand in for it.
using FileTexts = std::map<std::string, std::string>;
const std::string& text_of_file(FileTexts& texts, const std::string& path, const Where& named_at);

/// Whether the path ends as a JSON, YAML or TOML file's does.
bool names_configuration(std::string_view path);

/// By the name of its file, or else by a first line such as `[training]`.
bool is_toml(std::string_view text, std::string_view source);

class ConfigurationFiles {
 public:
  FileTexts texts;
  std::vector<Where> repeated_keys;  ///< Given twice in a file, which gave them the last value.

  /// Files that are pointed to are from now on looked for as the script at `place` would.
  void enter(ScriptContext workplace, const Where& place);

  /// What the user names: a mapping, the text of one, or the file at a path. Launchers take paths
  /// from the working directory, so that is tried after the folder of the file that holds the path.
  Value read(const Value& reference);
  /// The same for what a command or another file names, which is often not copied with it. `flag`,
  /// if any, is another way to give it.
  Value follow(const Value& reference, std::string_view flag = {});
  [[nodiscard]] bool can_follow(const Value& reference) const;
  /// The path at which `follow` would find a file or folder.
  [[nodiscard]] std::optional<std::string> locate(const Value& reference) const;

  /// The flag or scenario from which a chain of files led to `place`.
  [[nodiscard]] std::string origin(const Where& place) const;

 private:
  [[nodiscard]] const std::string* document(const Value& reference) const;
  [[nodiscard]] std::optional<std::string> if_present(const std::string& path) const;
  [[nodiscard]] std::optional<std::string> find_file(const Where& named_at,
                                                     const std::string& path) const;
  Value parse(const std::string& text, const std::string& source);
  Value named_by(const Value& reference, Value config);

  ScriptContext workplace_;
  Where script_;
  std::map<std::string, std::string> origins_;
};

}  // namespace shardsim::importers
