#include "sim/input/scenario/shorthand.hpp"

#include "sim/base/text.hpp"
#include "sim/frameworks/registry.hpp"

namespace shardsim {
namespace {

struct NamedStrategy {
  std::string name;
  std::vector<std::pair<std::string_view, std::string_view>> settings;
};

/// Lightning 2.6, `register_strategies` in pytorch/strategies/{ddp,fsdp,deepspeed}.py.
std::vector<NamedStrategy> named_strategies() {
  std::vector<NamedStrategy> all{{"auto", {}}, {"single_device", {{"framework", "single"}}}};
  for (const std::string name : {"ddp", "ddp_spawn", "ddp_fork", "ddp_notebook"}) {
    all.push_back({name, {{"framework", "ddp"}}});
    for (const char* find : {"true", "false"}) {
      all.push_back({name + "_find_unused_parameters_" + find,
                     {{"framework", "ddp"}, {"options.find_unused_parameters", find}}});
    }
  }
  // The module is built on the host, and FSDPStrategy has no wrap policy.
  for (const auto& [name, tier] : {std::pair{"fsdp", "none"}, {"fsdp_cpu_offload", "cpu"}}) {
    all.push_back({name,
                   {{"framework", "fsdp1"},
                    {"wrap", "none"},
                    {"init", "full"},
                    {"options.use_orig_params", "true"},
                    {"offload.params", tier},
                    {"offload.optimizer", tier}}});
  }
  // Trainer enters zero.Init only for `configure_model`. DeepSpeedStrategy has its own defaults.
  const auto deepspeed = [&all](const char* name, const char* stage, const char* optimizer,
                                const char* params) {
    all.push_back({name,
                   {{"framework", "deepspeed"},
                    {"zero_stage", stage},
                    {"offload.optimizer", optimizer},
                    {"offload.params", params},
                    {"init", "full"},
                    {"options.reduce_bucket_size", "2e8"},
                    {"options.allgather_bucket_size", "2e8"},
                    {"options.overlap_comm", "true"},
                    {"options.sub_group_size", "1e12"},
                    {"options.pin_memory", "false"}}});
  };
  deepspeed("deepspeed", "2", "none", "none");
  deepspeed("deepspeed_stage_1", "1", "none", "none");
  deepspeed("deepspeed_stage_1_offload", "1", "cpu", "none");
  deepspeed("deepspeed_stage_2", "2", "none", "none");
  deepspeed("deepspeed_stage_2_offload", "2", "cpu", "none");
  deepspeed("deepspeed_stage_3", "3", "none", "none");
  deepspeed("deepspeed_stage_3_offload", "3", "cpu", "cpu");
  deepspeed("deepspeed_stage_3_offload_nvme", "3", "nvme", "nvme");
  // A framework's own name means just that framework, unless Lightning has taken the name.
  for (const FrameworkSpec* spec : frameworks::all()) {
    if (std::ranges::count(all, spec->name, &NamedStrategy::name) > 0) continue;
    all.push_back({std::string(spec->name), {{"framework", spec->name}}});
  }
  return all;
}

Value strategy_named(const Value& name) {
  static const std::vector<NamedStrategy> strategies = named_strategies();
  std::vector<std::string_view> names;
  names.reserve(strategies.size());
  for (const NamedStrategy& strategy : strategies) names.push_back(strategy.name);
  Where place = name.where();
  place.imported = true;
  Value strategy = Value::map({}, name.where());
  for (const auto& [key, text] : strategies[name.as_choice(names)].settings) {
    strategy = strategy.with(key, Value::text(std::string(text), place));
  }
  return strategy;
}

Value allocator_settings(const Value& conf) {
  std::string text = conf.as_text();
  Value::Map settings;
  constexpr std::string_view by_size = "roundup_power2_divisions:[";
  if (const std::size_t at = text.find(by_size); at != std::string::npos) {
    const std::size_t length = std::min(text.find(']', at), text.size()) + 1 - at;
    settings.emplace_back("roundup_power2_divisions_by_size",
                          Value::text(text.substr(at, length), conf.where()));
    text.erase(at, length);
  }
  for (const std::string_view setting : split(text, ',')) {
    if (trimmed(setting).empty()) continue;
    const std::vector<std::string_view> parts = split(setting, ':');
    if (parts.size() != 2) {
      throw InputError(conf.where(),
                       "found {}; expected one name:value, as in max_split_size_mb:128",
                       excerpt(setting));
    }
    settings.emplace_back(trimmed(parts[0]),
                          Value::text(std::string(trimmed(parts[1])), conf.where()));
  }
  return Value::map(std::move(settings), conf.where());
}

Value no_offload(const Value& word) {
  if (same_name(word.as_text(), "none")) return Value::map({}, word.where());
  throw InputError(word.where(),
                   "found {}; say what goes where, as in {{optimizer: cpu, params: cpu}}",
                   excerpt(word.as_text()));
}

using Expansion = Value (*)(const Value&);

Expansion expansion_of(std::string_view group) {
  if (group == "cluster") return [](const Value& name) { return Value().with("machine", name); };
  if (group == "cluster.network")
    return [](const Value& kind) { return Value().with("kind", kind); };
  if (group == "strategy") return strategy_named;
  if (group == "strategy.offload") return no_offload;
  return group == "allocator" ? allocator_settings : nullptr;
}

}  // namespace

Value expand_shorthand(std::string_view group, const Value& value) {
  const bool is_topology =
      group == "cluster" && (value.find_path("node") || value.find_path("node_types"));
  const Expansion expand =
      value.kind() == Value::Kind::text || is_topology ? expansion_of(group) : nullptr;
  return expand ? expand(value) : value;
}

bool has_shorthand(std::string_view group) { return expansion_of(group) != nullptr; }

}  // namespace shardsim
