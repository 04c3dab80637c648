#include "sim/import/patch/writer.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/import/patch/commands.hpp"
#include "sim/import/patch/diff.hpp"
#include "sim/import/patch/documents.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/input/yaml.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

std::string json_lines(const Value& value, const std::string& indent = "") {
  if (!value.is_map()) return value.to_string();
  std::string text;
  for (const auto& [key, item] : value.entries()) {
    text += fmt::format("{}\n{}  {}: {}", text.empty() ? "" : ",", indent, json_string(key),
                        json_lines(item, indent + "  "));
  }
  return fmt::format("{{{}\n{}}}", text, indent);
}

/// Changes `text`, which holds `before` at `path`, in as few places as make it `after`.
void write_difference(std::string& text, const std::string& path, const Value& before,
                      const Value& after) {
  if (before == after) return;
  if (!before.is_map() || !after.is_map() || after.entries().empty()) {
    text = with_yaml_value(text, path, after);
    return;
  }
  const std::string prefix = path.empty() ? "" : path + '.';
  for (const auto& [key, value] : after.entries())
    write_difference(text, prefix + key, before.find(key) ? before.at(key) : Value(), value);
  for (const auto& [key, value] : before.entries()) {
    const std::string name = prefix + key;
    if (!after.find(key)) text = with_yaml_value(text, name, Value());
  }
}

/// Applies edits to a copy of the sources.
class SourceEditor {
 public:
  explicit SourceEditor(const ScenarioSources& sources) : sources_(sources) {
    const bool has_file = !sources.file.empty() && sources.file != "-";
    const Value launch = sources.document.get(keys::launch);
    is_script_ = has_file && !launch.is_null() && launch.where().key.empty();
    is_scenario_ = has_file && !is_script_ && sources.document.where().line > 0;
    command_ = sources.launch.is_null() ? launch : sources.launch;
  }

  ScenarioSources take() { return std::move(sources_); }

  void apply(const Edit& edit, const Value::Map::value_type& setting) {
    switch (edit.kind) {
      case Edit::Kind::new_file:
        sources_.texts.try_emplace(edit.path, json_lines(edit.value) + '\n');
        return;
      case Edit::Kind::document:
        return edit_file(edit, setting);
      case Edit::Kind::option:
        return set_command(
            with_option(command_.as_text(), edit.name,
                        edit.value.is_null() ? std::nullopt : std::optional(edit.value.as_text())));
      case Edit::Kind::variable:
        if (command_.is_null()) return set_in_scenario(setting.first, setting.second);
        return set_command(with_variable(command_.as_text(), edit.name, edit.value.as_text()));
      case Edit::Kind::scenario:
        return set_in_scenario(edit.name, edit.value);
    }
  }

 private:
  void edit_file(const Edit& edit, const Value::Map::value_type& setting) {
    const auto file = sources_.texts.find(edit.path);
    if (file == sources_.texts.end()) {  // It came on standard input, or as a mapping.
      sources_.settings.push_back(setting);
      return;
    }
    std::string& text = file->second;
    text =
        (is_toml(text, edit.path) ? with_toml_value : with_yaml_value)(text, edit.name, edit.value);
  }

  void set_command(const std::string& text) {
    command_ = Value::text(text, command_.where());
    if (!sources_.launch.is_null() || (!is_script_ && !is_scenario_)) {
      sources_.launch = command_;
    } else {
      std::string& file = sources_.texts.at(sources_.file);
      file = is_script_ ? text : with_yaml_value(file, keys::launch, command_);
    }
  }

  void set_in_scenario(const std::string& key, const Value& value) {
    if (!is_scenario_ || is_set_by_flag(key, sources_)) {
      sources_.settings.emplace_back(key, value);
      return;
    }
    std::string& text = sources_.texts.at(sources_.file);
    const Value before = input::parse_yaml(text, sources_.file);
    if (before.find(key)) {  // It is written with its dots.
      text = with_yaml_value(text, key, value);
    } else {
      write_difference(text, "", before, with_setting(before, key, value));
    }
  }

  ScenarioSources sources_;
  Value command_;
  bool is_script_ = false, is_scenario_ = false;
};

std::string words_of_edit(const Edit& edit) {
  if (edit.value.is_null()) return "no " + edit.name;
  if (edit.kind == Edit::Kind::document)
    return fmt::format("{}: {}", edit.name, yaml_words(edit.value));
  const std::string value = edit.value.is_map() ? yaml_words(edit.value) : edit.value.as_text();
  if (edit.kind == Edit::Kind::scenario) return fmt::format("{}: {}", edit.name, value);
  return value.empty() ? edit.name
                       : edit.name + (edit.name.starts_with('-') ? ' ' : '=') + shell_word(value);
}

}  // namespace

bool JobWriter::has_tool() const {
  return job_->has_imports() && !job_->imports()->origins.tool.empty();
}

JobWriter JobWriter::with_flags(const Value::Map& settings) const {
  JobWriter other = *this;
  other.sources_.settings.insert(other.sources_.settings.end(), settings.begin(), settings.end());
  return other;
}

Edits JobWriter::edits(const Value::Map& settings, const ChangedJob& job) const {
  Edits all;
  for (const auto& [key, value] : settings) {
    for (const Edit& edit :
         edits_for(key, value, job, sources_, job_->imports(), job_->library()).value_or(Edits()))
      if (std::ranges::count(all, edit) == 0) all.push_back(edit);
  }
  return all;
}

ScenarioSources JobWriter::written(const Value::Map& settings, const ChangedJob& job) const {
  SourceEditor editor(sources_);
  Edits done;
  for (const auto& setting : settings) {
    for (const Edit& edit : edits({setting}, job)) {
      if (std::ranges::count(done, edit) == 0) editor.apply(done.emplace_back(edit), setting);
    }
  }
  return editor.take();
}

std::string JobWriter::words(const Value::Map& settings, const ChangedJob& job) const {
  Edits all = edits(settings, job);
  std::erase_if(all, [](const Edit& edit) { return edit.kind == Edit::Kind::new_file; });
  const Where recipe = job_->has_imports() ? job_->imports()->origins.recipe.where() : Where();
  std::string text;
  for (std::size_t i = 0; i < all.size(); ++i) {
    text += (i == 0 ? "" : ", ") + words_of_edit(all[i]);
    const std::string& path = all[i].path;
    const bool ends_run = i + 1 == all.size() || all[i + 1].path != path;
    if (ends_run && !path.empty() && (!recipe.source || *recipe.source != path))
      text += " in " + path;
  }
  return text;
}

bool JobWriter::is_all_in_files(const ScenarioSources& changed) const {
  return changed.settings.size() == sources_.settings.size() && changed.launch == sources_.launch;
}

Patch JobWriter::patch(const ScenarioSources& changed) const {
  Patch patch{.settings = {changed.settings.begin() + std::ssize(sources_.settings),
                           changed.settings.end()}};
  if (changed.launch != sources_.launch) patch.command = changed.launch.as_text();
  for (const auto& [path, text] : changed.texts) {
    const auto old = sources_.texts.find(path);
    if (old == sources_.texts.end()) {
      patch.diff += unified_diff(path, std::nullopt, text);
    } else if (old->second != text) {
      patch.diff += unified_diff(path, old->second, text);
    }
  }
  return patch;
}

}  // namespace shardsim::importers
