// torchtitan 0.2.0, train.py and distributed/.
#include "sim/import/importer.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

bool starts_torchtitan(const Launch& launch) {
  return launch.runs("*torchtitan[/.]train*") ||
         (launch.launcher == Launcher::torchtitan && launch.variables.find("config_file"));
}

Count degree_of(const Value& size) {
  return size.is_null() ? 1 : std::max<Count>(size.as_count(-1, limits::ranks), 1);
}

void import_selective_checkpointing(ForeignKeys& options, Translation& into) {
  const Value mode = options.peek("activation_checkpoint_mode");
  const Value unit = options.take("activation_checkpoint_selective_ac_option");
  if (!says(mode, "selective")) return;
  options.take("activation_checkpoint_mode");
  if (says(unit, "op")) {
    into.state(keys::checkpointing, "selective", unit);
  } else {
    into.state("workload.checkpointing.every", unit);
  }
}

/// A pipeline splits the local batch into its micro-batches, and keeps its stage gathered.
void import_pipeline(ForeignKeys& options, Translation& into) {
  const Value size = options.take("parallelism_pipeline_parallel_microbatch_size");
  const Value stages = into.stated.get(keys::pp), local = options.peek("training_local_batch_size");
  if (degree_of(stages) == 1) return;
  const Count micro = size.as_count(1, limits::micro_batch);
  into.state(keys::micro_batch, Value::integer(micro, stages.where()));
  into.state(keys::no_sync, "true", stages);
  if (into.train_batch.is_null()) {
    into.state(keys::grad_accum,
               Value::integer(ceil_div(local.as_count(1, limits::samples), micro), stages.where()));
  }
}

void import_replication(ForeignKeys& options, Translation& into) {
  const Value replicas = options.take("parallelism_data_parallel_replicate_degree"),
              shards = options.take("parallelism_data_parallel_shard_degree");
  const Value world = into.stated.get(keys::world_size);
  if (degree_of(replicas) == 1) return;
  const Count others = degree_of(into.stated.get(keys::tp)) * degree_of(into.stated.get(keys::pp));
  std::optional<Count> size;
  if (!shards.is_null() && shards.as_count(-1, limits::ranks) > 0) {
    size = degree_of(shards) * degree_of(into.stated.get(keys::cp));
  } else if (!world.is_null()) {
    size = degree_of(world) / degree_of(replicas) / others;
  }
  into.state(keys::sharding, size && *size <= 1 ? "none" : "hybrid", replicas);
  if (!size) {
    into.unset_keys.push_back(keys::shard_size);
  } else if (*size > 1) {
    into.state(keys::shard_size, Value::integer(*size, replicas.where()));
  }
}

void import_torchtitan(const Tool& tool, const Launch& /*launch*/, ForeignKeys& options,
                       Translation& into) {
  const Value family = options.take("model_name"), flavor = options.take("model_flavor");
  const std::string name = family.is_null() ? "llama3" : family.as_text();
  if (flavor.is_null() || !tool.assume_model(name + '_' + flavor.as_text(), flavor.where(), into))
    assume_model_at(options.peek("model_hf_assets_path"), into);
  import_selective_checkpointing(options, into);
  import_pipeline(options, into);
  import_replication(options, into);
  if (const Value tp = into.stated.get(keys::tp); degree_of(tp) > 1)
    into.state(keys::sequence_parallel, "true", tp);
}

}  // namespace

extern const Importer torchtitan_importer{"torchtitan", starts_torchtitan, import_torchtitan};

}  // namespace shardsim::importers
