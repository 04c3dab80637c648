// The ZeRO stages, offloads and options that `advise` and `plan` try under DeepSpeed.
#include "sim/frameworks/deepspeed/spec.hpp"

namespace shardsim::frameworks {
namespace {

/// A tenth of DeepSpeed's defaults, in elements.
constexpr Count small_bucket = 50'000'000;
constexpr Count small_sub_group = 100'000'000;

}  // namespace

std::vector<OfferedLayout> deepspeed_layouts(const LayoutQuery& query) {
  std::vector<OfferedLayout> layouts;
  const auto offer = [&](Preference preference, int stage, Tier optimizer, Tier params) {
    // Inference has only parameters to shard or offload.
    if (!query.trains && (stage < 3 || optimizer != params)) return;
    layouts.push_back({{.zero_stage = stage,
                        .optimizer = query.trains ? optimizer : Tier::none,
                        .params = params},
                       preference});
  };
  if (query.world_size > 1) {
    for (const int stage : {2, 3, 1}) offer(Preference::sharded, stage, Tier::none, Tier::none);
  }
  offer(Preference::offloaded, 2, Tier::cpu, Tier::none);
  offer(Preference::offloaded, 3, Tier::cpu, Tier::none);
  offer(Preference::offloaded, 3, Tier::cpu, Tier::cpu);
  offer(Preference::on_disk, 3, Tier::nvme, Tier::cpu);
  offer(Preference::on_disk, 3, Tier::nvme, Tier::nvme);
  return layouts;
}

std::optional<OfferedLayout> deepspeed_split_layout(const LayoutQuery& query,
                                                    ParallelLayout sizes) {
  if (query.own.framework->advisor.split_layout == deepspeed_split_layout &&
      query.own.splits_model()) {
    sizes.zero_stage = query.own.zero_stage;
    return OfferedLayout{sizes, Preference::model_parallel, true};
  }
  // AutoTP, which gathers no weights.
  if (query.trains || sizes.tp == 1 || sizes.ep > 1) return std::nullopt;
  return OfferedLayout{{.tp = sizes.tp}, Preference::model_parallel};
}

std::vector<Remedy> deepspeed_remedies(const Scenario& scenario, const Platform& platform) {
  const Strategy& strategy = scenario.strategy;
  const Options& options = strategy.options;
  const bool partitions = trains(scenario) && strategy.zero_stage >= 1;
  const bool stage3 = strategy.zero_stage == 3;
  const bool large_groups = trains(scenario) && stage3 && options.sub_group_size > small_sub_group;
  const auto smaller_sub_groups = [](Goal goal, bool applies) {
    return Remedy{goal, applies, "update in smaller sub-groups",
                  set_count(keys::sub_group_size, small_sub_group)};
  };
  return {
      {Goal::less_gpu_memory, partitions && options.reduce_bucket_size > small_bucket,
       "use a smaller gradient bucket", set_count(keys::reduce_bucket_size, small_bucket)},
      {Goal::less_gpu_memory, stage3 && options.stage3_max_reuse_distance > 0,
       "release gathered weights at once", set_count(keys::stage3_max_reuse_distance, 0),
       Slowdown::slower},
      {Goal::less_gpu_memory, stage3 && options.stage3_prefetch_bucket_size > small_bucket,
       "prefetch fewer weights", set_count(keys::stage3_prefetch_bucket_size, small_bucket),
       Slowdown::slower},
      smaller_sub_groups(Goal::less_gpu_memory, large_groups),
      smaller_sub_groups(Goal::less_host_memory,
                         large_groups && layout_of(scenario).tier() != Tier::none),
      {Goal::more_overlap, partitions && !options.overlap_comm && platform.world_size > 1,
       "overlap communication", set_flag(keys::overlap_comm, true)},
      pin_offloaded_state(scenario),
      {Goal::more_overlap,
       partitions && !stage3 && strategy.offload.optimizer == Tier::cpu &&
           platform.world_size > 1 && !options.round_robin_gradients,
       "let all ranks offload gradients at once", set_flag(keys::round_robin_gradients, true)},
      {Goal::more_overlap,
       strategy.offload.optimizer == Tier::nvme &&
           !(options.pipeline_read && options.pipeline_write),
       "overlap the disks with the update",
       {{keys::pipeline_read, Value::boolean(true)}, {keys::pipeline_write, Value::boolean(true)}}},
      {Goal::more_overlap, stage3 && options.stage3_prefetch_bucket_size < 10 * small_bucket,
       "prefetch more weights", set_count(keys::stage3_prefetch_bucket_size, 10 * small_bucket)},
      {Goal::more_overlap,
       stage3 && platform.world_size > platform.gpus_per_node &&
           options.zero_hpz_partition_size == 1,
       "keep a copy of the weights in each node",
       set_count(keys::zero_hpz_partition_size, platform.gpus_per_node)}};
}

}  // namespace shardsim::frameworks
