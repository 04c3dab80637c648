// axolotl 0.21, utils/schemas/ and utils/config/__init__.py.
#include "sim/base/text.hpp"
#include "sim/import/recipes/trainer.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

bool starts_axolotl(const Launch& launch) {
  return launch.launcher == Launcher::axolotl || launch.runs("axolotl.*");
}

/// `fsdp_config` alone switches FSDP on. Recipes from before FSDP2 give no version, but a list
/// under `fsdp` or a sharding strategy.
void rewrite_axolotl_fsdp(Value& fsdp, Value& config) {
  if (is_off(fsdp) && is_off(config)) return;
  const bool is_path = config.kind() == Value::Kind::text;
  const bool predates_fsdp2 =
      !is_off(fsdp) || (config.is_map() && config.find("fsdp_sharding_strategy"));
  if (is_off(fsdp)) fsdp = Value::boolean(true, config.where());
  if (predates_fsdp2 && !is_path && config.get("version").is_null() &&
      config.get("fsdp_version").is_null())
    config = config.with("version", Value::integer(1, fsdp.where()));
}

void import_plugins(ForeignKeys& arguments, Translation& into) {
  const Value plugins = arguments.take("plugins");
  if (plugins.is_null()) return;
  for (const std::string& plugin : names_in(plugins)) {
    if (fits_pattern(plugin, "*CutCrossEntropyPlugin")) {
      if (arguments.flag("cut_cross_entropy", true))
        into.state(keys::loss, "fused_linear", plugins);
    } else if (!says_any(Value::text(std::string(split(plugin, '.').back())),
                         {"LigerPlugin", "LMEvalPlugin", "SwanLabPlugin", "KernelsPlugin",
                          "ExpertParallelPlugin"})) {
      into.leave_out(plugins,
                     fmt::format("{} is not modelled", excerpt(split(plugin, '.').back())));
    }
  }
}

void import_replicas(ForeignKeys& arguments, Translation& into) {
  const Value replicas = arguments.take("dp_replicate_size"),
              shards = arguments.take("dp_shard_size");
  if (is_off(replicas) || replicas.as_count(1, limits::ranks) == 1 || is_off(shards)) return;
  const Value context = into.stated.get(keys::cp);
  const Count size = shards.as_count(1, limits::ranks) *
                     (context.is_null() ? 1 : context.as_count(1, limits::ranks));
  into.state(keys::sharding, into.word(keys::sharding) == "grad_op" ? "hybrid_grad_op" : "hybrid",
             replicas);
  into.state(keys::shard_size, Value::integer(size, shards.where()));
}

void import_axolotl(const Tool& /*tool*/, const Launch& launch, ForeignKeys& arguments,
                    Translation& into) {
  arguments.add(arguments.take("trl"));  // TRL's own options, for GRPO.
  import_plugins(arguments, into);
  if (const Value options = arguments.take("model_quantization_config_kwargs");
      is_on(options.get("dequantize")))
    into.state(keys::quantize, "none", options.get("dequantize"));
  import_trainer({.rank_implies_lora = false,
                  .half_weights = TrainerTool::HalfWeights::always,
                  .rewrite_fsdp = rewrite_axolotl_fsdp},
                 launch, arguments, into);
  import_replicas(arguments, into);
  // `batch_size` counts one rank's samples in a step.
  if (const Value batch = arguments.take("batch_size");
      !is_off(batch) && into.word(keys::grad_accum).empty()) {
    const Count micro = Value::text(into.word(keys::micro_batch)).as_count(1, limits::micro_batch);
    into.state(keys::grad_accum,
               Value::integer(std::max<Count>(batch.as_count(1, limits::samples) / micro, 1),
                              batch.where()));
  }
}

}  // namespace

extern const Importer axolotl_importer{"axolotl", starts_axolotl, import_axolotl};

}  // namespace shardsim::importers
