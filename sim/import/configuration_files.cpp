#include "sim/import/configuration_files.hpp"

#include <filesystem>

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/toml.hpp"
#include "sim/input/yaml.hpp"

namespace shardsim::importers {
namespace {

bool is_inline(const Value& reference) {
  return reference.is_map() || trimmed(reference.as_text()).starts_with('{');
}

std::string source_of(const Where& place) { return place.source ? *place.source : ""; }

}  // namespace

bool names_configuration(std::string_view path) {
  return path.ends_with(".json") || path.ends_with(".yaml") || path.ends_with(".yml") ||
         path.ends_with(".toml");
}

bool is_toml(std::string_view text, std::string_view source) {
  if (names_configuration(source)) return source.ends_with(".toml");
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view content = trimmed(line.substr(0, line.find('#')));
    if (content.empty()) continue;
    return content.starts_with('[') && content.ends_with(']') &&
           content.find_first_of(" ,") == std::string_view::npos;
  }
  return false;
}

const std::string& text_of_file(FileTexts& texts, const std::string& path, const Where& named_at) {
  const auto known = texts.find(path);
  if (known != texts.end()) return known->second;
  return texts.emplace(path, input::read_text(path, named_at)).first->second;
}

std::optional<std::string> ConfigurationFiles::if_present(const std::string& path) const {
  std::error_code ignored;
  const bool exists = texts.contains(path) || std::filesystem::exists(path, ignored);
  return exists ? std::optional(path) : std::nullopt;
}

/// A tool's recipes name paths from the top of its repository, which is some folder above them.
std::optional<std::string> ConfigurationFiles::find_file(const Where& named_at,
                                                         const std::string& path) const {
  if (auto beside = if_present(input::path_from(named_at, path))) return beside;
  if (auto here = if_present(input::path_from({}, path))) return here;
  if (path.find('/') == std::string::npos) return std::nullopt;
  for (auto folder = std::filesystem::path(source_of(named_at)).parent_path();
       folder.has_relative_path(); folder = folder.parent_path()) {
    if (auto above = if_present(folder / path)) return above;
  }
  return std::nullopt;
}

Value ConfigurationFiles::parse(const std::string& text, const std::string& source) {
  if (is_toml(text, source)) return input::parse_toml(text, source);
  std::vector<Where> repeated;
  Value config = input::parse_yaml(text, source, &repeated);
  repeated_keys.insert(repeated_keys.end(), repeated.begin(), repeated.end());
  return config;
}

void ConfigurationFiles::enter(ScriptContext workplace, const Where& place) {
  workplace_ = std::move(workplace);
  script_ = place;
  // A script that was copied from a cluster names folders that are not here.
  std::string& directory = workplace_.directory;
  if (!directory.empty()) directory = find_file(place, directory + '/').value_or("");
}

Value ConfigurationFiles::read(const Value& reference) {
  if (reference.is_map()) return reference;
  const std::string text = reference.as_text();
  const Where& place = reference.where();
  if (is_inline(reference)) return named_by(reference, input::parse_yaml_at(text, place));
  const std::string path =
      text == "-" ? text : find_file(place, text).value_or(input::path_from(place, text));
  return named_by(reference, parse(text_of_file(texts, path, place), input::source_name(path)));
}

Value ConfigurationFiles::follow(const Value& reference, std::string_view flag) {
  if (is_inline(reference)) return read(reference);
  if (const std::string* text = document(reference))
    return named_by(reference, parse(*text, reference.as_text()));
  if (const std::optional<std::string> path = locate(reference))
    return named_by(reference, parse(text_of_file(texts, *path, reference.where()), *path));
  const std::string& directory = workplace_.directory;
  throw InputError(reference.where(), "the file {} is missing{}; correct the path{}",
                   json_string(reference.as_text()),
                   directory.empty() ? "" : " from " + json_string(directory),
                   flag.empty() ? "" : fmt::format(", or give the file with {}", flag));
}

bool ConfigurationFiles::can_follow(const Value& reference) const {
  return document(reference) || locate(reference);
}

std::string ConfigurationFiles::origin(const Where& place) const {
  const auto found = origins_.find(source_of(place));
  return found == origins_.end() ? source_of(place) : found->second;
}

const std::string* ConfigurationFiles::document(const Value& reference) const {
  const auto plain = [](const std::string& path) {
    return std::filesystem::path(path).lexically_normal();
  };
  for (const auto& [path, text] : workplace_.documents) {
    if (plain(path) == plain(reference.as_text())) return &text;
  }
  return nullptr;
}

std::optional<std::string> ConfigurationFiles::locate(const Value& reference) const {
  const std::string path = reference.as_text();
  if (workplace_.directory.empty()) return find_file(reference.where(), path);
  if (source_of(reference.where()) != source_of(script_)) {
    if (auto beside = if_present(input::path_from(reference.where(), path))) return beside;
  }
  return if_present(input::path_from(input::place_of(workplace_.directory), path));
}

Value ConfigurationFiles::named_by(const Value& reference, Value config) {
  if (!config.is_map()) {
    throw InputError(reference.where(), "{} holds {}; expected a mapping of settings",
                     json_string(reference.as_text()),
                     config.is_null() ? "nothing" : excerpt(config.to_string()));
  }
  origins_.emplace(source_of(config.where()), origin(reference.where()));
  return config;
}

}  // namespace shardsim::importers
