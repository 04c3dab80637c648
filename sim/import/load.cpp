#include "sim/import/load.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "sim/base/text.hpp"
#include "sim/import/job_file.hpp"
#include "sim/import/messages/requirements.hpp"
#include "sim/import/rules.hpp"
#include "sim/import/translate.hpp"
#include "sim/input/file.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/input/yaml.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {

namespace {

/// A file that `cluster` names may hold that mapping instead of a topology, and may name another.
Value with_cluster_files(Value document, const Library& library) {
  constexpr int longest_chain = 16;
  for (int files = 0;; ++files) {
    const Value path = document.get(keys::machine);
    if (path.kind() != Value::Kind::text || library.preset(PresetKind::gpu, path.as_text()))
      return document;
    const Value file = library.resolve(PresetKind::topology, path);
    if (!file.find("machine") && !file.find("gpu")) return document;
    if (files == longest_chain) {
      throw InputError(
          path.where(),
          "more than {} clusters build on one another, which suggests a cycle; break it",
          longest_chain);
    }
    document =
        overlaid(overlaid({}, Value().with("cluster", file)), document.without(keys::machine));
  }
}

/// Settings that name whole files come before the imports, which they choose or which refine them.
bool names_a_file(const std::pair<std::string, Value>& setting) {
  const std::string key = canonical_key(setting.first);
  return is_import_key(split(key, '.').front()) ||
         (key == "cluster" && setting.second.kind() == Value::Kind::text);
}

/// Trainer's defaults hold for its own choices, and not for others that a setting makes.
Value applicable(Value assumed, const Value& given) {
  const Value framework = given.get(keys::framework);
  if (says(framework, "deepspeed")) assumed = assumed.without(keys::no_sync);
  if (given.find_path(keys::precision) && !given.get(keys::precision).where().imported)
    assumed = assumed.without(keys::autocast);
  const Value optimizer = given.get(keys::optimizer);
  if (!optimizer.is_null() && !says(optimizer, "adamw"))
    assumed = assumed.without(keys::optimizer_impl);
  return assumed;
}

/// The settings in `group` for which `wanted` holds; null when there are none.
template <typename Predicate>
Value settings_where(const Value& group, const Predicate& wanted) {
  if (!group.is_map()) return wanted(group) ? group : Value();
  Value::Map kept;
  for (const auto& [key, value] : group.entries()) {
    if (Value part = settings_where(value, wanted); !part.is_null())
      kept.emplace_back(key, std::move(part));
  }
  return kept.empty() ? Value() : Value::map(std::move(kept), group.where());
}

/// The scenario's keys refine what it imports itself, and give way to what flags import. `written`
/// is the scenario before any flag.
Value with_imports(Value document, const Value& written, const Translation& imports) {
  std::set<std::string> own_origins;
  for (const std::string_view key : import_keys) {
    const Value* import = document.find(key);
    if (import && *import == written.get(key))
      own_origins.insert(imports.files.origin(import->where()));
    document = document.without(key);
  }
  const auto is_own = [&](const Value& setting) {
    return own_origins.contains(imports.files.origin(setting.where()));
  };
  return overlaid(overlaid(settings_where(imports.stated, is_own), document),
                  settings_where(imports.stated, std::not_fn(is_own)));
}

Value with_warnings(const Value& document, const std::vector<std::string>& warnings) {
  if (warnings.empty()) return document;
  const Value earlier = document.get("warnings");
  Value::List all = earlier.is_null() ? Value::List() : earlier.items();
  for (const std::string& warning : warnings) all.push_back(Value::text(warning));
  return document.with("warnings", Value::list(std::move(all)));
}

bool names_hardware(const Value& document) {
  const Value cluster = overlaid({}, document).get("cluster");
  return cluster.is_map() && (cluster.find("machine") || cluster.find("gpu"));
}

/// The versions that a document asks for, which decide the tools' defaults.
Software software_in(const Value& document, const Library& library) {
  if (!document.find("software")) return {};
  const Value alone = Value().with("software", document.at("software"));
  return parse_scenario(alone.with("model", Value::text("gpt2")), library).software;
}

Value with_requirements(const Value& document, const Value& path) {
  if (path.is_null()) return document;
  const Value found = read_requirements(input::read_text(path.as_text(), path.where()),
                                        input::source_name(path.as_text()));
  std::vector<std::string> warnings;
  if (const Value* list = found.find("warnings")) {
    for (const Value& warning : list->items()) warnings.push_back(warning.as_text());
  }
  return with_warnings(overlaid(document, found.without("warnings")), warnings);
}

}  // namespace

LoadedScenario::LoadedScenario(const ScenarioSources& sources, const Library& library)
    : library_(&library), sources_(sources) {
  if (!sources.file.empty()) {
    sources_.document =
        scenario_in_file(text_of_file(sources_.texts, sources.file, {}), sources.file, library);
  }
  Value::Map early{{"model", sources.model},
                   {"cluster", sources.cluster},
                   {keys::accelerate, sources.accelerate},
                   {keys::deepspeed, sources.deepspeed},
                   {keys::launch, sources.launch}};
  std::erase_if(early, [](const auto& setting) { return setting.second.is_null(); });
  Value::Map late;
  for (const auto& setting : sources.settings) {
    (names_a_file(setting) ? early : late).push_back(setting);
  }
  const Value written = with_requirements(overlaid({}, sources_.document), sources.requirements);
  merged_ = with_cluster_files(overlaid({}, with_settings(written, early)), library);
  if (const Value& gpu = sources.fallback_gpu;
      !gpu.is_null() && !names_hardware(with_settings(merged_, late))) {
    merged_ = with_warnings(
        merged_.with(keys::gpu, gpu),
        {fmt::format("no cluster is given, so {} is taken from {}; --cluster names another",
                     gpu.as_text(), gpu.where().describe())});
  }
  if (std::ranges::none_of(import_keys, [&](std::string_view key) { return merged_.find(key); })) {
    merged_ = with_settings(merged_, late);
    return;
  }
  imports_ = std::make_shared<const Translation>(
      translate({merged_.get(keys::accelerate), merged_.get(keys::deepspeed),
                 merged_.get(keys::launch), merged_.get(keys::recipe),
                 software_in(with_settings(merged_, late), library), sources_.texts},
                library));
  sources_.texts = imports_->files.texts;
  merged_ = with_imports(merged_, written, *imports_);
  settings_ = std::move(late);
}

Value LoadedScenario::document(const Value::Map& point) const {
  if (!imports_) return with_settings(merged_, point);
  Translation imports = *imports_;
  const auto set_over = [&](const Value& base) {
    return with_settings(with_settings(base, settings_), point);
  };
  const Value given = set_over(merged_);
  Value document = set_over(overlaid(applicable(imports.assumed, given), merged_));
  const Value save = document.get(keys::save);
  if (!imports.state_dict.is_null() && (save.is_map() || !is_off(save)) &&
      !document.find_path(keys::save_state_dict)) {
    document = document.with(keys::save_state_dict, imports.state_dict);
  }
  if (!imports.head.is_null() && !document.find_path(keys::head)) {
    imports.warn(
        imports.head,
        fmt::format(
            "suggests a {0} head, but the model's usual one is simulated; set workload.head to {0}",
            imports.head.as_text()));
  }
  if (!imports.model_shape.is_null() && merged_.find("model")) {
    imports.warnings.push_back(
        fmt::format("the model's shape comes from `model`, not from the script's {} and the like; "
                    "check that they agree",
                    imports.model_shape.where().key));
    std::erase_if(imports.unset_keys,
                  [](std::string_view key) { return key.starts_with("model."); });
  }
  document = fit_to_cluster(document, given, imports, *library_);
  return with_warnings(document, imports.warnings);
}

std::pair<std::string, Value> parse_setting(std::string_view text, const std::string& flag) {
  Where place = input::place_of(flag);
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos || trimmed(text.substr(equals + 1)).empty()) {
    throw InputError(place, "found {}; expected KEY=VALUE, as in workload.seq_len=4096",
                     excerpt(text));
  }
  place.key = input::decode_text(trimmed(text.substr(0, equals)), place);
  return {place.key, input::parse_yaml_at(text.substr(equals + 1), place)};
}

}  // namespace shardsim::importers
