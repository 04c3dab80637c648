// accelerate 1.14, `FullyShardedDataParallelPlugin` with the defaults of commands/launch.py;
// transformers 5.17, `TrainingArguments._process_fsdp_args`.
#include "sim/import/recipes/fsdp.hpp"

#include <array>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::importers {
namespace {

/// A name, or accelerate's number for it, in which 3 is NO_SHARD.
std::string_view sharding_named(const Value& strategy) {
  constexpr std::array numbered{Sharding::full, Sharding::grad_op, Sharding::none, Sharding::hybrid,
                                Sharding::hybrid_grad_op};
  const bool is_number = parse_real(strategy.as_text()).has_value();
  return name_of(is_number ? numbered[strategy.as_count(1, 5) - 1] : named<Sharding>(strategy));
}

/// accelerate once wrote its choices as numbers from 1.
Value unnumbered(const Value& choice, const std::vector<std::string>& names) {
  if (is_off(choice) || !parse_integer(choice.as_text())) return choice;
  return Value::text(names[choice.as_count(1, std::ssize(names)) - 1], choice.where());
}

void import_version1(ForeignKeys& keys, FsdpReader reader, const Where& fallback,
                     Translation& into) {
  Value strategy = keys.take("sharding_strategy");
  const Value reshard = keys.take("reshard_after_forward");
  if (strategy.is_null() && !reshard.is_null() && parse_bool(reshard.as_text()) != true) {
    if (reader == FsdpReader::trainer) {
      strategy = reshard;
    } else if (parse_bool(reshard.as_text()) || sharding_named(reshard) != "full") {
      into.warn(reshard,
                "is overridden by accelerate's launcher under FSDP1, so the job runs as "
                "FULL_SHARD; set fsdp_sharding_strategy");
    }
  }
  if (!strategy.is_null()) into.state(keys::sharding, sharding_named(strategy), strategy);

  into.state_or(keys::backward_prefetch,
                unnumbered(keys.take({"backward_prefetch", "backward_prefetch_policy"}),
                           {"BACKWARD_PRE", "BACKWARD_POST", "NO_PREFETCH"}),
                "none", fallback);
  for (const auto& [name, usual] : {std::pair{"use_orig_params", "true"},
                                    {"sync_module_states", "true"},
                                    {"forward_prefetch", "false"},
                                    {"limit_all_gathers", "true"}}) {
    into.state_or(fmt::format("strategy.options.{}", name), keys.take(name), usual, fallback);
  }
}

void import_version2(ForeignKeys& keys, Translation& into) {
  const Value reshard = keys.take("reshard_after_forward"),
              strategy = keys.take("sharding_strategy");
  if (!reshard.is_null() && lower_case(reshard.as_text()).find("shard") != std::string::npos) {
    // commands/to_fsdp2.py
    const std::string_view named = sharding_named(reshard);
    const bool reshards = named == "full" || named == "hybrid";
    into.warn(reshard, fmt::format("must be true or false under FSDP2; taken as {}", reshards));
    into.state(keys::sharding, reshards ? "full" : "grad_op", reshard);
  } else if (!reshard.is_null()) {
    into.state(keys::sharding, reshard.as_bool() ? "full" : "grad_op", reshard);
  }
  if (!strategy.is_null() && sharding_named(strategy) != "full") {
    into.warn(strategy, "has no effect under FSDP2; set reshard_after_forward");
  }
  keys.pass({"backward_prefetch", "backward_prefetch_policy", "use_orig_params",
             "sync_module_states", "forward_prefetch", "limit_all_gathers"});
}

void import_wrapping(ForeignKeys& keys, FsdpReader reader, const Where& fallback,
                     Translation& into) {
  const Value policy = keys.take("auto_wrap_policy"), least = keys.take("min_num_params");
  if (policy.is_null() && reader == FsdpReader::trainer && !is_off(least)) {
    into.state("strategy.wrap.min_params", least);
    return;
  }
  if (policy.is_null()) {
    into.assume(keys::wrap, reader == FsdpReader::trainer ? "layer" : "none", fallback);
    return;
  }
  const std::size_t choice =
      is_off(policy) ? 2
                     : policy.as_choice({"TRANSFORMER_BASED_WRAP", "SIZE_BASED_WRAP", "NO_WRAP"});
  if (choice == 1) {
    into.state("strategy.wrap.min_params",
               is_off(least) ? Value::real(1e8, policy.where()) : least);
  } else {
    into.state(keys::wrap, choice == 0 ? "layer" : "none", policy);
  }
}

}  // namespace

void check_wrapped_classes(const Value& classes, Translation& into) {
  if (is_off(classes) || into.word(keys::wrap) != "layer") return;
  std::vector<std::string> others = names_in(classes);
  std::erase_if(others, [](const std::string& name) {
    return (name.ends_with("Layer") || name.ends_with("Block")) && !name.ends_with("MoeBlock");
  });
  if (others.empty()) return;
  into.warn(classes, fmt::format("names {}, but only whole layers are wrapped here; for smaller "
                                 "units set strategy.wrap.min_params",
                                 excerpt(joined({others.begin(), others.end()}))));
}

void import_fsdp(const Value& config, FsdpReader reader, const Value& cause, Translation& into) {
  const bool by_trainer = reader == FsdpReader::trainer;
  const Where fallback = default_of(by_trainer ? "Trainer" : "accelerate", cause);
  ForeignKeys keys(config, "fsdp_");
  const Value version = keys.take("version");
  const bool second = version.is_null() ? by_trainer : version.as_count(1, 2) == 2;
  into.state(keys::framework, second ? "fsdp2" : "fsdp1", version.is_null() ? cause : version);
  if (second) {
    import_version2(keys, into);
  } else {
    import_version1(keys, reader, fallback, into);
  }
  import_wrapping(keys, reader, fallback, into);
  check_wrapped_classes(keys.take("transformer_layer_cls_to_wrap"), into);

  if (const Value offload = keys.take({"offload_params", "cpu_offload"}); !offload.is_null()) {
    for (const Key key : {keys::offload_params, keys::offload_optimizer}) {
      into.state(key, offload.as_bool() ? "cpu" : "none", offload);
    }
  }
  into.assume(keys::init, by_trainer ? "full" : "rank0", fallback);
  if (const Value efficient = keys.take("cpu_ram_efficient_loading"); !efficient.is_null()) {
    into.state(keys::init, efficient.as_bool() ? "rank0" : "full", efficient);
  }
  // The launcher stops here, and the plugin, which Trainer builds itself, overrides the option.
  if (const Value syncs = keys.take("sync_module_states");
      !second && !syncs.is_null() && !syncs.as_bool() && into.word(keys::init) == "rank0") {
    into.warn(syncs,
              "must be true with cpu_ram_efficient_loading, as accelerate demands; taken as true");
    into.state(keys::sync_module_states, "true", syncs);
  }
  // False leaves checkpointing to the script.
  const Value recomputes = keys.take("activation_checkpointing");
  if (is_on(recomputes)) into.state(keys::checkpointing, "full", recomputes);
  const Value offloads = keys.take("activation_checkpointing_offload");
  if (is_on(offloads)) into.state(keys::offload_activations, "cpu", offloads);

  into.state_dict = unnumbered(keys.take("state_dict_type"),
                               {"FULL_STATE_DICT", "LOCAL_STATE_DICT", "SHARDED_STATE_DICT"});
  if (into.state_dict.is_null()) {
    into.state_dict = Value::text(second && !by_trainer ? "sharded" : "full", fallback);
  }
  into.finish(keys);
}

}  // namespace shardsim::importers
