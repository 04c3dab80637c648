#include "sim/import/rules.hpp"

#include <algorithm>
#include <array>

#include "sim/base/text.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/job/framework_spec.hpp"
#include "sim/model/model.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/topology/cluster.hpp"

namespace shardsim::importers {
namespace {

/// What a rule reads and may change.
struct ImportedJob {
  Value document;
  const Value& given;
  Translation& imports;
  const Scenario& scenario;
  const topology::Cluster& cluster;
};

void warn_of_second_machine(ImportedJob& job) {
  const Value& processes = job.imports.one_machine;
  if (processes.is_null() || !job.scenario.where(keys::world_size).imported ||
      job.cluster.nodes() == 1)
    return;
  job.imports.warn(processes,
                   fmt::format("is for one machine, and this one has {} GPUs; using {} nodes",
                               job.cluster.gpus_per_node(), job.cluster.nodes()));
}

void distribute_single_process(ImportedJob& job) {
  const Strategy& strategy = job.scenario.strategy;
  if (strategy.framework == nullptr || traits_of(strategy).ranks != Ranks::one ||
      job.cluster.world_size() == 1 || !job.scenario.where(keys::framework).imported)
    return;
  job.imports.warn(job.document.get(keys::framework),
                   fmt::format("is for one GPU; using DDP on {}", job.cluster.world_size()));
  job.document = job.document.without(keys::framework);
}

/// A tool that leaves the choice open takes bf16 where the GPU has it, and otherwise fp16.
void choose_half_precision(ImportedJob& job) {
  if (!job.imports.bf16_or_fp16 || job.given.find_path(keys::precision)) return;
  if (job.cluster.peak_flops(Dtype::bf16) >= job.cluster.peak_flops(Dtype::fp16)) return;
  for (const Key key : {keys::precision, keys::load_dtype, keys::autocast}) {
    const Value half = job.document.get(key);
    if (half.is_null() || job.given.find_path(key) || !half.as_text().starts_with("bf16")) continue;
    job.document =
        job.document.with(key, Value::text("fp" + half.as_text().substr(2), half.where()));
  }
}

/// torch/distributed/run.py, `config_from_args`. accelerate and the fine-tuning tools start
/// torchrun.
void limit_threads(ImportedJob& job) {
  const Value& one = job.imports.one_thread;
  const int processes = std::min(job.cluster.gpus_per_node(), job.cluster.world_size());
  if (one.is_null() || processes == 1 || job.document.find_path(keys::threads_per_rank)) return;
  Where place = one.where();
  place.imported = true;
  job.document = with_setting(job.document, keys::threads_per_rank, one.placed(place));
}

/// DeepSpeed's `_create_zero_param_parallel_group`.
void cap_secondary_partition(ImportedJob& job) {
  const Where place = job.scenario.where(keys::zero_hpz_partition_size);
  const int ranks = job.cluster.world_size();
  if (!place.imported || job.scenario.strategy.options.zero_hpz_partition_size <= ranks) return;
  job.document = job.document.with(keys::zero_hpz_partition_size, Value::integer(ranks, place));
}

/// DeepSpeed's `_set_batch_related_parameters`, rounding up where DeepSpeed would stop. The batch
/// size replaces the tools' defaults.
void divide_train_batch(ImportedJob& job) {
  const Value& batch = job.imports.train_batch;
  if (batch.is_null() || job.given.find_path(keys::global_batch)) return;
  const Count replicas =
      std::max(1, replicas_of(layout_of(job.scenario), job.cluster.world_size()));
  const Value micro = job.given.get(keys::micro_batch), accum = job.given.get(keys::grad_accum);
  const auto count = [](const Value& value, Count most) {
    return value.is_null() ? 1 : value.as_count(1, most);
  };
  const Count wanted = count(batch, limits::samples), each = count(micro, limits::micro_batch),
              steps = count(accum, limits::micro_batches), unit = each * steps * replicas;
  if (!micro.is_null() && !accum.is_null()) {
    if (unit == wanted) return;
    job.imports.warn(batch,
                     fmt::format("is {}, but {} x {} micro-batches x {} replicas is {}; using that",
                                 wanted, each, steps, replicas, unit));
    return;
  }
  const Count rounded = round_up(wanted, unit);
  if (rounded != wanted) {
    job.imports.warn(batch, fmt::format("{} does not divide among {} data-parallel ranks in whole "
                                        "micro-batches; rounded up to {}",
                                        wanted, replicas, rounded));
  }
  Where place = batch.where();
  place.imported = true;
  job.document =
      micro.is_null()
          ? with_setting(job.document, keys::micro_batch, Value::integer(rounded / unit, place))
          : with_setting(job.document, keys::global_batch, Value::integer(rounded, place));
}

void assume_distributed_defaults(ImportedJob& job) {
  if (job.cluster.world_size() > 1 && !job.imports.assumed_if_distributed.is_null())
    job.document = overlaid(job.imports.assumed_if_distributed, job.document);
}

/// Whether the job needs a value for `key`, and has only a guess.
bool is_open(std::string_view key, const ImportedJob& job) {
  if (job.given.find_path(key)) return false;
  if (key == keys::framework) return job.cluster.world_size() > 1;
  if (key == keys::micro_batch) return job.imports.train_batch.is_null();
  if (key == keys::images) return job.scenario.model.document.find("vision_config") != nullptr;
  return key != keys::seq_len || model::Model(job.scenario).facts().takes_tokens;
}

/// One text for all that a script or recipe leaves unsaid or unread.
void list_unmodelled(ImportedJob& job) {
  if (job.given.find(keys::unmodelled)) return;
  const Translation& imports = job.imports;
  std::vector<std::string_view> open = imports.unset_keys;
  std::erase_if(open, [&](std::string_view key) { return !is_open(key, job); });
  std::string text;
  if (const auto& unread = imports.unread_options; !unread.empty()) {
    text = fmt::format("has options that are not read and could change memory: {}",
                       joined({unread.begin(), unread.end()}));
  }
  if (!open.empty()) {
    text += fmt::format("{}leaves {} to a guess; set {}", text.empty() ? "" : ". It also ",
                        joined(open), open.size() == 1 ? "it" : "them");
  }
  Value::List parts;
  if (!text.empty()) parts.push_back(Value::text(imports.program.describe() + ' ' + text));
  for (const std::string& part : imports.unmodelled) parts.push_back(Value::text(part));
  if (!parts.empty())
    job.document = job.document.with(keys::unmodelled, Value::list(std::move(parts)));
}

constexpr std::array cluster_rules{warn_of_second_machine,      distribute_single_process,
                                   choose_half_precision,       limit_threads,
                                   cap_secondary_partition,     divide_train_batch,
                                   assume_distributed_defaults, list_unmodelled};

/// The stage that imported settings must suit, if they came with one. Under a framework that has no
/// stages, the imported stage still tells what the file meant.
std::optional<Count> zero_stage_of(const Value& document, const Strategy& strategy) {
  const int most = strategy.framework == nullptr ? 0 : traits_of(strategy).max_zero_stage;
  if (most == 3) return strategy.zero_stage;
  const Value written = document.get(keys::zero_stage);
  if (most > 0 || !written.where().imported) return std::nullopt;
  return written.as_count(0, 3);
}

/// An import leaves in what only stage 3 uses, since a sweep or advice may yet choose that stage.
void drop_unused_by_stage(Count stage, Scenario& scenario) {
  Strategy& strategy = scenario.strategy;
  if (strategy.init == Init::sharded && scenario.where(keys::init).imported)
    strategy.init = Init::full;
  const auto lower = [&](std::string_view key, Tier& tier, int needed_stage) {
    const Where place = scenario.where(key);
    if (tier == Tier::none || !place.imported) return;
    if (stage < needed_stage) {
      tier = Tier::none;
      scenario.warnings.push_back(
          fmt::format("{} has no effect in ZeRO stage {}; ignored", place.describe(), stage));
    } else if (tier == Tier::nvme) {
      tier = Tier::cpu;
      scenario.warnings.push_back(
          place.describe() +
          " needs ZeRO stage 3 for NVMe; offloading to the CPU, as DeepSpeed does");
    }
  };
  lower(keys::offload_optimizer, strategy.offload.optimizer, 1);
  lower(keys::offload_params, strategy.offload.params, 3);
}

}  // namespace

Value fit_to_cluster(Value document, const Value& given, Translation& imports,
                     const Library& library) {
  // A launcher's count of processes on each node also holds for nodes that a setting adds.
  if (!imports.per_node.is_null() && document.find_path(keys::nodes) &&
      !document.find_path(keys::gpus_per_node)) {
    document = document.with(keys::gpus_per_node, imports.per_node);
  }
  const Scenario scenario = parse_scenario(document, library);
  const topology::Cluster cluster(scenario, library);
  ImportedJob job{document, given, imports, scenario, cluster};
  for (const auto rule : cluster_rules) rule(job);
  return job.document;
}

Scenario read_scenario(const Value& document, const Library& library) {
  Scenario scenario = parse_scenario(document, library);
  const std::optional<Count> stage = zero_stage_of(document, scenario.strategy);
  if (stage && *stage < 3) drop_unused_by_stage(*stage, scenario);
  return scenario;
}

}  // namespace shardsim::importers
