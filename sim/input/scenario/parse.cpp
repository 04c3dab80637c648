#include "sim/input/scenario/parse.hpp"

#include <tuple>

#include "sim/base/text.hpp"
#include "sim/frameworks/registry.hpp"
#include "sim/input/scenario/key_table.hpp"
#include "sim/input/scenario/model_defaults.hpp"
#include "sim/input/scenario/model_reference.hpp"
#include "sim/input/scenario/objective_keys.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim {
namespace {

bool is_flag(const Value& value) {
  try {
    std::ignore = value.as_bool();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

class Reader final : public KeyVisitor {
 public:
  Reader(const Value& document, Scenario& scenario)
      : settings_(settings_in(document)), scenario_(scenario) {}

  [[nodiscard]] const Value* find(std::string_view name) const {
    for (const auto& [key, value] : settings_) {
      if (key == name) return &value;
    }
    return nullptr;
  }

  void warn_of_ignored_keys() const {
    for (const auto& [condition, names] : ignored_) {
      scenario_.warnings.push_back(fmt::format("{} {} only {}; ignored", joined(names),
                                               names.size() == 1 ? "applies" : "apply", condition));
    }
  }

 private:
  void visit(const KeyRow& key, const Field& field) override {
    const Value* value = find(key.name);
    if (!value) return;
    // Release 0.1.0 accepted any value for these keys.
    const bool lenient =
        key.name == keys::round_robin_gradients || key.name == keys::memory_efficient_linear;
    if (lenient && !is_flag(*value)) {
      return scenario_.warnings.push_back(
          fmt::format("{} is neither true nor false; ignored", key.name));
    }
    if (key.applies.holds) {
      field.read(*value);
      Where& place = scenario_.given.emplace(key.name, value->where()).first->second;
      if (place.key.empty()) place.key = key.name;
      return;
    }
    field.check(*value);
    // Other tools' files are full of keys that those tools ignore too.
    if (!value->where().imported) ignored_[key.applies.text].push_back(key.name);
  }

  Value::Map settings_;
  Scenario& scenario_;
  std::map<std::string_view, std::vector<std::string_view>> ignored_;
};

class Writer final : public KeyVisitor {
 public:
  explicit Writer(const Scenario& scenario) : scenario_(scenario) {}

  Value document;

 private:
  void visit(const KeyRow& key, const Field& field) override {
    const Value value = key.applies.holds ? field.show() : Value();
    if (!value.is_null())
      document = document.with(key.name, value.placed(scenario_.where(key.name)));
  }

  const Scenario& scenario_;
};

void read_warnings(const Reader& reader, Scenario& scenario) {
  if (const Value* warnings = reader.find("warnings")) {
    for (const Value& warning : warnings->items()) scenario.warnings.push_back(warning.as_text());
  }
  if (const Value* parts = reader.find(keys::unmodelled)) {
    for (const Value& part : parts->items()) scenario.unmodelled.push_back(part.as_text());
  }
  reader.warn_of_ignored_keys();
  for (const UnmodelledKey& key : unmodelled_keys()) {
    const Value* value = reader.find(key.name);
    if (!value || key.harmless == "any") continue;
    if (!value->is_list() && !value->is_map() && same_name(value->as_text(), key.harmless))
      continue;
    const std::string name =
        value->where().imported ? value->where().describe() : std::string(key.name);
    scenario.warnings.push_back(
        key.instead.empty() ? fmt::format("{} is not modelled; ignored", name)
                            : fmt::format("{} is ignored; set {} instead", name, key.instead));
  }
}

void resolve_cluster(Scenario& scenario, const Library& library) {
  ClusterSettings& cluster = scenario.cluster;
  // `cluster: H100-SXM-80GB` is a typical node of those.
  if (cluster.machine.kind() == Value::Kind::text && cluster.gpu.is_null() &&
      library.preset(PresetKind::gpu, cluster.machine.as_text())) {
    std::swap(cluster.machine, cluster.gpu);
    scenario.given[keys::gpu] = scenario.given.extract(keys::machine).mapped();
  }
  // Faults of the cluster as a whole are laid at its size, or else at its hardware.
  for (const Key key : {keys::nodes, keys::world_size, keys::machine, keys::gpu}) {
    if (scenario.given.contains(key)) scenario.given.emplace("cluster", scenario.where(key));
  }
  if (!cluster.machine.is_null())
    cluster.machine = library.resolve(PresetKind::topology, cluster.machine);
  if (!cluster.gpu.is_null()) cluster.gpu = library.resolve(PresetKind::gpu, cluster.gpu);
}

/// transformers 5.17, `HfTrainerDeepSpeedConfig.trainer_config_finalize`.
void resolve_auto_sizes(const Reader& reader, Scenario& scenario) {
  const auto resolve = [&](std::string_view key, Count& size, Count (*rule)(Count)) {
    if (!scenario.given.contains(key) || !form::AutoSize::is_auto(*reader.find(key))) return;
    if (const std::optional<Count> hidden = hidden_size_of(scenario.model.document)) {
      size = rule(*hidden);
    } else {
      scenario.warnings.push_back(fmt::format(
          "{} is \"auto\" and the model has no hidden size; using DeepSpeed's default, {}", key,
          size));
    }
  };
  Options& options = scenario.strategy.options;
  resolve(keys::reduce_bucket_size, options.reduce_bucket_size, [](Count h) { return h * h; });
  resolve(keys::stage3_prefetch_bucket_size, options.stage3_prefetch_bucket_size,
          [](Count h) { return 9 * h * h / 10; });
  resolve(keys::stage3_param_persistence_threshold, options.stage3_param_persistence_threshold,
          [](Count h) { return 10 * h; });
}

/// The software's behaviours, then the framework's, then what keys say.
void resolve_behaviours(Scenario& scenario, const Library& library) {
  Behaviours& behaviours = scenario.behaviours = behaviours_of(scenario.software, library);
  if (const FrameworkSpec* spec = scenario.strategy.framework; spec && spec->set_behaviours) {
    spec->set_behaviours(scenario, behaviours);
  }
  const Workload& workload = scenario.workload;
  const Value config_caches = scenario.model.document.get("use_cache");
  behaviours.builds_cache_in_training = workload.use_cache.value_or(
      behaviours.builds_cache_in_training && (config_caches.is_null() || config_caches.as_bool()));
  behaviours.keeps_outputs = workload.keep_outputs.value_or(behaviours.keeps_outputs);
  behaviours.reentrant_checkpointing =
      workload.reentrant.value_or(behaviours.reentrant_checkpointing);
  if (workload.checkpointing.kind != Checkpointing::Kind::selective) return;
  // Only the non-reentrant kind can save some operators' results and recompute others.
  behaviours.reentrant_checkpointing = false;
  if (workload.reentrant.value_or(false)) {
    scenario.warnings.emplace_back(
        "workload.reentrant: selective checkpointing is never reentrant, so it runs as false");
  }
}

void check_workload(const Scenario& scenario) {
  const Workload& w = scenario.workload;
  if (w.mode == Mode::generate && w.new_tokens == 0) {
    throw InputError(scenario.where(keys::mode),
                     "generating needs a length; add workload.new_tokens");
  }
  const Count samples =
      w.sequences_per_sample() * std::max(w.micro_batch, w.eval ? w.eval->micro_batch : 0);
  const Count length = std::max(w.seq_len.max + w.new_tokens, w.target_len.value_or(0));
  if (samples * length > limits::micro_batch_tokens) {
    throw InputError(scenario.where(keys::micro_batch),
                     "{} samples of {} tokens are over the limit of {} tokens in a micro-batch; "
                     "lower either",
                     samples, length, limits::micro_batch_tokens);
  }
}

void check_allocator(const Scenario& scenario) {
  const int divisions = scenario.allocator.roundup_power2_divisions;
  if ((divisions & (divisions - 1)) != 0) {
    throw InputError(scenario.where(keys::roundup_power2_divisions),
                     "found {}; expected a power of two, or 0", divisions);
  }
}

}  // namespace

Scenario parse_scenario(const Value& document, const Library& library) {
  Scenario scenario;
  Reader reader(document, scenario);
  visit_keys(scenario, reader);
  for (const std::string_view key : import_keys) {
    if (const Value* import = reader.find(key)) {
      throw InputError(import->where(),
                       "'{}' is imported once, as the scenario is loaded; vary the "
                       "settings that it gives instead",
                       key);
    }
  }
  const Where whole{.source = document.where().source};
  if (scenario.model.document.is_null()) {
    throw InputError(whole,
                     "there is no model; add one, as in `model: llama-2-7b`, or use --model");
  }
  scenario.model = resolve_model(scenario.model.document, library);
  resolve_cluster(scenario, library);
  if (const Value* sweep = reader.find("sweep")) scenario.sweep = *sweep;
  read_warnings(reader, scenario);
  complete_model(scenario, library);
  resolve_auto_sizes(reader, scenario);
  if (!scenario.given.contains(keys::overlap_comm)) {
    scenario.strategy.options.overlap_comm = scenario.strategy.zero_stage == 3;
  }
  for (std::string& warning : resolve_versions(scenario.software, library))
    scenario.warnings.push_back(std::move(warning));
  resolve_behaviours(scenario, library);
  if (!scenario.given.contains(keys::use_multi_rank_bucket_allreduce)) {
    scenario.strategy.options.use_multi_rank_bucket_allreduce =
        !scenario.behaviours.zero_reduces_to_owners;
  }
  complete_objective(scenario, library);
  check_workload(scenario);
  check_allocator(scenario);
  return scenario;
}

Value scenario_document(const Scenario& scenario) {
  Scenario shown = scenario;
  shown.model.document = named_document(scenario.model);
  Value& teacher = shown.workload.teacher.model.document;
  if (!teacher.is_null()) teacher = named_document(scenario.workload.teacher.model);
  Writer writer(scenario);
  visit_keys(shown, writer);
  Value document = writer.document;
  Value::List parts;
  for (const std::string& part : scenario.unmodelled) parts.push_back(Value::text(part));
  if (!parts.empty()) document = document.with(keys::unmodelled, Value::list(std::move(parts)));
  if (scenario.workload.global_batch) document = document.without(keys::grad_accum);
  if (scenario.cluster.world_size) {
    const bool by_nodes = scenario.cluster.nodes && !scenario.given.contains(keys::world_size);
    document = document.without(by_nodes ? keys::world_size : keys::nodes);
  }
  return document;
}

Value shown_document(const Scenario& scenario) {
  const Value document = scenario_document(scenario);
  return scenario.sweep.is_null() ? document : document.with("sweep", scenario.sweep);
}

}  // namespace shardsim
