#include "sim/import/patch/edits.hpp"

#include <algorithm>
#include <filesystem>

#include "sim/base/text.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/job/framework_spec.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

using Kind = Edit::Kind;

std::string path_of(const Value& value) {
  return value.where().source ? *value.where().source : "";
}

class EditFinder {
 public:
  EditFinder(const std::string& key, const Value& value, const ChangedJob& job,
             const ScenarioSources& sources, const Origins& origins, const Library& library)
      : key_(key),
        value_(value),
        job_(job),
        strategy_(job.scenario.strategy),
        sources_(sources),
        origins_(origins),
        library_(library),
        framework_(strategy_.framework == nullptr ? "ddp" : strategy_.framework->name) {}

  std::optional<Edits> find() {
    // The batch may stand in several places, which must agree.
    const bool is_batch = key_ == keys::micro_batch || key_ == keys::grad_accum;
    const Tool deepspeed("deepspeed", library_), accelerate("accelerate", library_);
    const bool has_json = framework_ == "deepspeed" && is_editable(origins_.deepspeed);
    if (has_json && key_ == keys::framework) return Edits{};
    if (has_json && edit_document(origins_.deepspeed, deepspeed, is_batch) && !is_batch)
      return edits_;
    if (is_run_by_accelerate() && edit_document(origins_.accelerate, accelerate, is_batch) &&
        !is_batch)
      return edits_;
    if (origins_.tool.empty()) return edits_.empty() ? std::nullopt : std::optional(edits_);

    const Tool tool(origins_.tool, library_);
    const Value row = row_in(tool);
    if (!row.is_null()) {
      for (const auto& [name, value] : row.entries())
        if (!edit_option(tool, name, filled_in(value))) return std::nullopt;
    }
    const bool takes_json = is_on(tool.setting("takes_deepspeed_file"));
    const bool names_config = std::ranges::any_of(
        edits_, [](const Edit& edit) { return edit.name.ends_with("deepspeed"); });
    if (framework_ == "deepspeed" && takes_json && !has_json && !is_run_by_accelerate() &&
        !is_batch && !names_config && (key_ == keys::framework || !row_in(deepspeed).is_null()))
      return edit_new_deepspeed_file(tool, deepspeed) ? std::optional(edits_) : std::nullopt;
    return row.is_null() ? std::nullopt : std::optional(edits_);
  }

 private:
  [[nodiscard]] bool is_file(const std::string& path) const {
    return path != "-" && sources_.texts.contains(path);
  }

  /// A whole file, or a mapping that a file holds; not one that an option's word stands for.
  [[nodiscard]] bool is_editable(const Value& document) const {
    if (document.is_null() || !is_file(path_of(document))) return false;
    const std::string& key = document.where().key;
    const auto option = origins_.options.find(key);
    return key.empty() ||
           (!key.starts_with('-') && (option == origins_.options.end() || option->second.is_map()));
  }

  [[nodiscard]] bool is_run_by_accelerate() const {
    const Value type = origins_.accelerate.get("distributed_type");
    return is_editable(origins_.accelerate) && origins_.deepspeed.is_null() &&
           ((says(type, "DEEPSPEED") && framework_ == "deepspeed") ||
            (says(type, "FSDP") && framework_.starts_with("fsdp") &&
             !origins_.options.contains("fsdp")));
  }

  /// The options that the table writes for the setting; null if it has none.
  [[nodiscard]] Value row_in(const Tool& tool) const {
    const std::string text =
        value_.kind() == Value::Kind::text ? value_.as_text() : value_.to_string();
    for (const auto& [written, options] : tool.rows("writes")) {
      const std::vector<std::string_view> parts = split(written, ' '),
                                          setting = split(parts.back(), '=');
      if (setting[0] == key_ && (parts.size() == 1 || fits_pattern(framework_, parts[0])) &&
          (setting.size() == 1 || fits_pattern(text, setting[1])))
        return options;
    }
    for (const auto& [option, key] : tool.rows("reads"))
      if (key.as_text() == key_ && !value_.is_map())
        return Value::map({{option, Value::text("{}")}});
    return {};
  }

  [[nodiscard]] Value filled_in(const Value& written) const {
    if (written.kind() != Value::Kind::text) return written;
    const std::string text = written.as_text();
    if (text == "{}") return value_;
    if (text == "{global_batch}") return Value::integer(job_.global_batch);
    const bool offloads =
        strategy_.offload.optimizer != Tier::none || strategy_.offload.params != Tier::none;
    const std::string fsdp = fmt::format(
        "{} auto_wrap{}", strategy_.sharding == Sharding::grad_op ? "shard_grad_op" : "full_shard",
        offloads ? " offload" : "");
    return Value::text(
        fmt::format(fmt::runtime(text), value_.to_string(), fmt::arg("stage", strategy_.zero_stage),
                    fmt::arg("offload", offloads ? "_offload" : ""), fmt::arg("fsdp", fsdp)));
  }

  /// With `only_if_given`, a key that is absent or "auto" stays so.
  bool edit_document(const Value& document, const Tool& table, bool only_if_given) {
    const Value row = row_in(table);
    if (row.is_null()) return false;
    const std::string& prefix = document.where().key;
    for (const auto& [name, value] : row.entries()) {
      const Value old = document.get(name);
      if (old.is_null() && value.is_null()) continue;
      if (only_if_given && (old.is_null() || says(old, "auto"))) continue;
      edits_.push_back({Kind::document, path_of(document),
                        prefix.empty() ? name : fmt::format("{}.{}", prefix, name),
                        filled_in(value)});
    }
    return true;
  }

  /// Beside the recipe or the script. It starts as the configuration that the job has, if any.
  bool edit_new_deepspeed_file(const Tool& tool, const Tool& deepspeed) {
    const std::string neighbour =
        origins_.recipe.is_null() ? sources_.file : path_of(origins_.recipe);
    const std::string stem = neighbour.substr(0, neighbour.rfind('/') + 1) + "deepspeed";
    std::string path = stem + ".json";
    std::error_code ignored;
    for (int copy = 2; std::filesystem::exists(path, ignored); ++copy)
      path = fmt::format("{}_{}.json", stem, copy);
    const Value start =
        origins_.deepspeed.is_null() ? deepspeed.setting("new_file") : origins_.deepspeed;
    edits_.push_back({Kind::new_file, path, "", start});
    edit_document(start.placed({.source = std::make_shared<const std::string>(path)}), deepspeed,
                  false);
    return edit_option(tool, "deepspeed", Value::text(path));
  }

  /// The name under which an option is added: with the table's prefix, or in the newer spelling.
  [[nodiscard]] std::string name_to_add(const Tool& tool, const std::string& name) const {
    if (tool.lists("prefixed", option_name(name))) return tool.setting("prefix").as_text() + name;
    std::string chosen = name;
    const auto is_given = [&](std::string_view list, std::string_view start) {
      return std::ranges::any_of(origins_.options, [&](const auto& option) {
        const std::string& written = option.second.where().key;
        return written.starts_with(fmt::format("--{}", start)) &&
               tool.lists(list, option_name(written.substr(2)));
      });
    };
    for (const auto& [alias, meant] : tool.rows("aliases")) {
      if (meant.as_text() != name || !is_given("newer_names", "")) continue;
      if (chosen == name || is_given("newer_names", split(alias, '.').front())) chosen = alias;
    }
    return chosen;
  }

  /// How the command writes an option that it lacks, going by the others.
  [[nodiscard]] std::string flag_to_add(const std::string& name) const {
    std::string flag = "--" + name;
    for (const auto& [other, value] : origins_.options) {
      const std::string& written = value.where().key;
      if (!written.starts_with('-') && written.find('.') != std::string::npos) return name;
      if (written.find('-', 2) != std::string::npos) std::ranges::replace(flag, '_', '-');
    }
    return flag;
  }

  /// What the user wrote for an option, under any of its names; or null.
  [[nodiscard]] Value given_as(const Tool& tool, const std::string& name) const {
    std::string known = option_name(name);
    for (const auto& [alias, meant] : tool.rows("aliases"))
      if (alias == name) known = option_name(meant.as_text());
    const auto found = origins_.options.find(known);
    return found == origins_.options.end() ? Value() : found->second;
  }

  bool edit_option(const Tool& tool, std::string name, Value value) {
    if (name.starts_with('$')) {
      edits_.push_back({Kind::variable, "", name.substr(1), value});
      return true;
    }
    const bool appends = name.starts_with('+');
    if (appends) name.erase(0, 1);
    const Value old = given_as(tool, name);
    if (appends) {
      Value::List items = old.is_list() ? old.items() : Value::List();
      if (std::ranges::count(items, value) > 0) return true;
      items.push_back(value);
      value = Value::list(std::move(items));
    }
    const std::string& written = old.where().key;
    if (written.empty() && value.is_null()) return true;
    const std::string recipe = path_of(origins_.recipe), &prefix = origins_.recipe.where().key;
    const bool in_recipe = written.empty() ? !origins_.recipe.is_null()
                                           : path_of(old) == recipe && !written.starts_with('-');
    if (in_recipe) {
      const std::string added = (prefix.empty() ? "" : prefix + '.') + name_to_add(tool, name);
      edits_.push_back({Kind::document, recipe, written.empty() ? added : written, value});
      return true;
    }
    if (value.kind() == Value::Kind::boolean && is_on(tool.setting("bare_switches")))
      value = value.as_bool() ? Value::text("") : Value();
    if (!written.empty() || !value.is_null())
      edits_.push_back({Kind::option, "",
                        written.empty() ? flag_to_add(name_to_add(tool, name)) : written, value});
    return !value.is_list();
  }

  const std::string& key_;
  const Value& value_;
  const ChangedJob& job_;
  const Strategy& strategy_;
  const ScenarioSources& sources_;
  const Origins& origins_;
  const Library& library_;
  std::string_view framework_;
  Edits edits_;
};

}  // namespace

bool is_set_by_flag(std::string_view key, const ScenarioSources& sources) {
  if (key.starts_with("cluster.") && !sources.cluster.is_null() && key != keys::threads_per_rank)
    return true;
  const Value given = overlaid({}, with_settings(Value::map({}), sources.settings));
  return given.find_path(key) != nullptr;
}

std::optional<Edits> edits_for(const std::string& key, const Value& value, const ChangedJob& job,
                               const ScenarioSources& sources, const Translation* imports,
                               const Library& library) {
  Edits as_setting{{Kind::scenario, "", key, value}};
  if (imports == nullptr || is_set_by_flag(key, sources) ||
      overlaid({}, sources.document).find_path(key) ||
      (key.starts_with("cluster.") && key != keys::threads_per_rank))
    return as_setting;
  std::optional<Edits> edits =
      EditFinder(key, value, job, sources, imports->origins, library).find();
  return edits || !imports->origins.tool.empty() ? edits : as_setting;
}

}  // namespace shardsim::importers
