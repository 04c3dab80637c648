#include "sim/input/load.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/import/import.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/input/yaml.hpp"
#include "sim/job/framework_spec.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/topology/cluster.hpp"

namespace shardsim::input {

namespace {

Value value_at(const Value& document, std::string_view path) {
  const Value* value = document.find_path(path);
  return value ? *value : Value();
}

Value with_settings(Value document, const Value::Map& settings) {
  for (const auto& [key, value] : settings) document = with_setting(document, key, value);
  return document;
}

/// A file that `cluster` names may hold that mapping instead of a topology, and may name another.
Value with_cluster_files(Value document, const Library& library) {
  constexpr int longest_chain = 16;
  for (int files = 0;; ++files) {
    const Value path = value_at(document, keys::machine);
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

Where fitted(Where place, Where::Fit fit) {
  place.fitted_to = fit;
  return place;
}

/// DeepSpeed's `_set_batch_related_parameters`, rounding up where DeepSpeed would stop. `given` is
/// the document without the tools' defaults, which this batch size replaces.
Value with_train_batch(const Value& document, const Value& given, Count replicas,
                       Translation& imports) {
  const Value& batch = imports.train_batch;
  if (given.find_path(keys::global_batch)) return document;
  const Value micro = value_at(given, keys::micro_batch), accum = value_at(given, keys::grad_accum);
  const auto count = [](const Value& value, Count most) {
    return value.is_null() ? 1 : value.as_count(1, most);
  };
  const Count wanted = count(batch, limits::samples), each = count(micro, limits::micro_batch),
              steps = count(accum, limits::micro_batches), unit = each * steps * replicas;
  Where place = batch.where();
  place.imported = true;
  if (!micro.is_null() && !accum.is_null()) {
    if (unit != wanted) {
      imports.warn(batch,
                   fmt::format("is {}, but {} x {} micro-batches x {} replicas is {}; using that",
                               wanted, each, steps, replicas, unit));
    }
    return document;
  }
  const Count rounded = round_up(wanted, unit);
  if (rounded != wanted) {
    imports.warn(batch, fmt::format("{} does not divide among {} data-parallel ranks in whole "
                                    "micro-batches; rounded up to {}",
                                    wanted, replicas, rounded));
  }
  return micro.is_null()
             ? with_setting(document, keys::micro_batch,
                            Value::integer(rounded / unit, fitted(place, Where::Fit::ranks)))
             : with_setting(document, keys::global_batch, Value::integer(rounded, place));
}

/// What can be translated only once the cluster is known.
Value fitted_to_cluster(Value document, const Value& given, Translation& imports,
                        const Library& library) {
  if (!imports.per_node.is_null() && document.find_path(keys::nodes) &&
      !document.find_path(keys::gpus_per_node)) {
    document = document.with(keys::gpus_per_node, imports.per_node);
  }
  const Scenario scenario = parse_scenario(document, library);
  const topology::Cluster cluster(scenario, library);
  if (!imports.one_machine.is_null() && scenario.where(keys::world_size).imported &&
      cluster.nodes() > 1) {
    imports.warn(imports.one_machine,
                 fmt::format("is for one machine, and this one has {} GPUs; using {} nodes",
                             cluster.gpus_per_node(), cluster.nodes()));
  }
  const Strategy& layout = scenario.strategy;
  if (layout.framework != nullptr && traits_of(layout).ranks == Ranks::one &&
      cluster.world_size() > 1 && scenario.where(keys::framework).imported) {
    imports.warn(value_at(document, keys::framework),
                 fmt::format("is for one GPU; using DDP on {}", cluster.world_size()));
    document = document.without(keys::framework);
  }
  if (imports.either_half && !given.find_path(keys::precision)) {
    const bool lacks_bf16 = cluster.peak_flops(Dtype::bf16) < cluster.peak_flops(Dtype::fp16);
    for (const Key key : {keys::precision, keys::load_dtype}) {
      const Value half = value_at(document, key);
      if (half.is_null() || given.find_path(key) || !half.as_text().starts_with("bf16")) continue;
      const std::string word = (lacks_bf16 ? "fp" : "bf") + half.as_text().substr(2);
      document = document.with(key, Value::text(word, fitted(half.where(), Where::Fit::gpu)));
    }
  }
  // DeepSpeed's `_create_zero_param_parallel_group`.
  constexpr std::string_view secondary = keys::zero_hpz_partition_size;
  if (const Where place = scenario.where(secondary);
      place.imported && layout.options.zero_hpz_partition_size > cluster.world_size()) {
    document = document.with(
        secondary, Value::integer(cluster.world_size(), fitted(place, Where::Fit::ranks)));
  }
  if (imports.train_batch.is_null()) return document;
  const Count replicas = std::max(1, cluster.world_size() / layout.tp / layout.pp / layout.cp);
  return with_train_batch(document, given, replicas, imports);
}

/// Trainer's defaults hold for its own choices, and not for others that a setting makes.
Value applicable(Value assumed, const Value& given) {
  const Value framework = value_at(given, keys::framework);
  if (says(framework, "deepspeed")) assumed = assumed.without(keys::no_sync);
  const Value optimizer = value_at(given, keys::optimizer);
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
    if (import && *import == value_at(written, key))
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
  const Value earlier = value_at(document, "warnings");
  Value::List all = earlier.is_null() ? Value::List() : earlier.items();
  for (const std::string& warning : warnings) all.push_back(Value::text(warning));
  return document.with("warnings", Value::list(std::move(all)));
}

}  // namespace

Value load_scenario(const ScenarioSources& sources, const Library& library) {
  Value::Map early{{"model", sources.model},
                   {"cluster", sources.cluster},
                   {"accelerate", sources.accelerate},
                   {"deepspeed", sources.deepspeed},
                   {"launch", sources.launch}};
  std::erase_if(early, [](const auto& setting) { return setting.second.is_null(); });
  Value::Map late;
  for (const auto& setting : sources.settings) {
    (names_a_file(setting) ? early : late).push_back(setting);
  }
  const Value written = overlaid({}, sources.document);
  Value document = with_cluster_files(overlaid({}, with_settings(written, early)), library);

  if (std::ranges::none_of(import_keys, [&](std::string_view key) { return document.find(key); }))
    return with_settings(document, late);
  Translation imports = translate(value_at(document, "accelerate"), value_at(document, "deepspeed"),
                                  value_at(document, "launch"));
  const Value merged = with_imports(document, written, imports);
  const Value given = with_settings(merged, late);
  document = with_settings(overlaid(applicable(imports.assumed, given), merged), late);

  const Value save = value_at(document, keys::save);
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
  document = fitted_to_cluster(document, given, imports, library);
  return with_warnings(document, imports.warnings);
}

std::pair<std::string, Value> parse_setting(std::string_view text, const std::string& flag) {
  Where place = place_of(flag);
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos || trimmed(text.substr(equals + 1)).empty()) {
    throw InputError(place, "found {}; expected KEY=VALUE, as in workload.seq_len=4096",
                     excerpt(text));
  }
  place.key = decode_text(trimmed(text.substr(0, equals)), place);
  return {place.key, parse_yaml_at(text.substr(equals + 1), place)};
}

}  // namespace shardsim::input
