#include "sim/analysis/failure.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include <fmt/core.h>

#include "sim/job/predictions.hpp"
#include "sim/job/vllm.hpp"

namespace shardsim::analysis {
namespace {

constexpr std::size_t live_groups_kept = 8;

/// Whether the framework puts the whole model on a device before it shards it.
bool starts_whole(const Strategy& strategy, Device device) {
  if (strategy.init == Init::sharded) return false;
  return device == Device::host || strategy.init == Init::device ||
         traits_of(strategy).places_whole_model;
}

/// The ZeRO stage that the strategy amounts to: 1 shards optimizer state, 2 gradients too, and
/// 3 parameters too. Hybrid sharding stops at the node, so further nodes only replicate.
int sharding_level(const Setup& setup) {
  const Strategy& strategy = setup.scenario.strategy;
  if (traits_of(strategy).max_zero_stage > 0) return strategy.zero_stage;
  if (!traits_of(strategy).shards_units || strategy.sharding == Sharding::none) return 0;
  const bool hybrid = is_hybrid(strategy.sharding);
  return hybrid && setup.cluster.nodes() > 1 ? 0 : 3;
}

/// Whether FSDP gathers all the weights at once.
bool is_one_unit(const Strategy& strategy) {
  return strategy.wrap.kind == Wrap::Kind::none && strategy.sharding != Sharding::none &&
         traits_of(strategy).shards_units;
}

/// The part of `memory` that is certain not to shrink with more data-parallel ranks.
Bytes unsharded_part(const Setup& setup, const engine::Breakdown& memory, Device device,
                     Phase phase) {
  using enum Category;
  const Strategy& strategy = setup.scenario.strategy;
  const int level = sharding_level(setup);
  const auto of = [&memory](Category category) { return memory[index(category)]; };
  const bool collects_state =
      device == Device::host && phase == Phase::save && !setup.scenario.workload.save->sharded;

  Bytes bytes = of(activations) + of(gathered) + of(workspace);
  if (level < 1 || collects_state) bytes += of(buffers);
  if (level < 1) bytes += of(optimizer);
  const bool defers = *strategy.no_sync && setup.scenario.workload.grad_accum > 1;
  if (level < 2 || (defers && phase != Phase::optimizer)) {
    bytes += of(gradients);
  } else if (phase == Phase::backward && is_one_unit(strategy)) {
    bytes += std::min(of(gradients), of(gathered));  // Whole until the unit's backward ends.
  }
  if (level < 3 || (phase == Phase::init && starts_whole(strategy, device)))
    bytes += of(parameters);
  return bytes;
}

/// The most that the failing GPU holds whatever the number of replicas, over the whole job.
Bytes unsharded_on_gpu(const Run& run, const engine::ClassResult& ranks) {
  Bytes most = 0;
  for (std::size_t phase = 0; phase < phase_count; ++phase) {
    most = std::max(most, unsharded_part(run.setup, ranks.phases[phase].at_peak.by_category,
                                         Device::gpu, static_cast<Phase>(phase)));
  }
  return most + ranks.context;
}

/// The whole model was still being placed when `oom` struck.
bool failed_before_sharding(const Setup& setup, const Oom& oom) {
  const Bytes weights = oom.by_category[index(Category::parameters)];
  return oom.phase == Phase::init && sharding_level(setup) == 3 &&
         starts_whole(setup.scenario.strategy, oom.device) && 2 * weights >= oom.allocated;
}

/// "activations (41.20 GiB) and optimizer state (18.83 GiB)": enough to make up most of it.
std::string largest_parts(const engine::Breakdown& memory) {
  std::array<std::size_t, category_count> order{};
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return memory[a] > memory[b]; });
  const Bytes total = std::accumulate(memory.begin(), memory.end(), Bytes{0});
  std::string text;
  Bytes named = 0;
  for (std::size_t i = 0; i < 3; ++i) {
    named += memory[order[i]];
    const bool last = i == 2 || 8 * named >= 7 * total;
    text += fmt::format("{}{} ({})",
                        i == 0 ? ""
                        : last ? " and "
                               : ", ",
                        words_for(static_cast<Category>(order[i])), format_bytes(memory[order[i]]));
    if (last) break;
  }
  return text;
}

/// For a GPU on which the job's tensors would fit side by side, even at their peak.
std::string cause_beside_demand(const Run& run, Oom& oom) {
  const Bytes unused = oom.reserved - oom.allocated;
  if (run.result.failure->buffer == no<program::BufferId>) {
    return fmt::format(
        "NCCL needs {} outside PyTorch's allocator, and cannot reclaim the {} that it has cached.",
        format_bytes(oom.requested), format_bytes(unused));
  }
  oom.is_fragmentation = true;
  return fmt::format(
      "Fragmentation: {} is reserved but unused, yet no free block holds the {} asked for.",
      format_bytes(unused), format_bytes(oom.requested));
}

/// Whether they are what was refused, or at least a quarter of what is live.
bool kept_logits_matter(const Oom& oom) {
  return oom.tensor == job::kept_logits_name ||
         std::any_of(oom.live.begin(), oom.live.end(), [&](const LiveTensors& group) {
           return group.name == job::kept_logits_name && 4 * group.bytes >= oom.allocated;
         });
}

/// A sentence for memory that grows in a way that people overlook; otherwise nothing.
const char* overlooked_reason(const Scenario& scenario, const Oom& oom, Category wanted) {
  const Workload& workload = scenario.workload;
  const Strategy& strategy = scenario.strategy;
  const bool in_pass = oom.phase == Phase::forward || oom.phase == Phase::backward;
  if (in_pass && is_one_unit(strategy)) {
    return "No layer is wrapped, so FSDP gathers the whole model at once";
  }
  if (in_pass && traits_of(strategy).shards_units && strategy.sharding != Sharding::none &&
      *strategy.no_sync && workload.grad_accum > 1 &&
      2 * oom.by_category[index(Category::gradients)] > oom.allocated) {
    return "Under no_sync FSDP keeps whole gradients on every rank";
  }
  if (oom.phase == Phase::save && !workload.save->sharded) {
    return "Saving collects the whole state dict";
  }
  if (oom.phase == Phase::eval && kept_logits_matter(oom)) {
    return "Evaluation keeps every batch's logits";
  }
  const auto own_reason = strategy.framework->wording.oom_reason;
  return own_reason != nullptr ? own_reason(scenario, oom.phase, wanted) : "";
}

/// `room` is what the device could hold, and `demand` the GPU's peak of allocated memory.
std::string cause_of(const Run& run, Oom& oom, Category wanted, Bytes room, Bytes demand) {
  const char* place = std::array{"GPU", "host's RAM", "NVMe disk"}[index(oom.device)];
  const auto fraction = run.setup.scenario.allocator.per_process_memory_fraction;
  const std::string limit =
      oom.device == Device::gpu && fraction && *fraction < 1
          ? fmt::format("{:.0f}% of the GPU that the process is allowed", 100 * *fraction)
          : place;
  if (oom.requested > room) {
    return fmt::format("One request of {} is larger than all that the {} can hold.",
                       format_bytes(oom.requested), limit);
  }
  if (oom.device == Device::gpu && demand <= room) return cause_beside_demand(run, oom);
  if (failed_before_sharding(run.setup, oom)) {
    if (oom.device == Device::gpu) {
      return "The whole model is moved to each GPU before it is sharded, and does not fit.";
    }
    return run.setup.scenario.strategy.init == Init::rank0
               ? "One rank loads the whole model before it is sharded, which the host cannot hold."
               : "Every rank builds the whole model before it is sharded, and one host cannot hold "
                 "all its ranks' copies.";
  }
  const std::string_view why = overlooked_reason(run.setup.scenario, oom, wanted);
  return fmt::format("{}{} {} holds {}, and has no room for {} more.", why,
                     why.empty() ? "The" : ": the", limit, largest_parts(oom.by_category),
                     format_bytes(oom.requested));
}

/// A sentence for each model but the policy that holds memory.
std::string other_models(const engine::OwnerBreakdown& memory) {
  std::string text;
  for (std::size_t owner = 1; owner < owner_count; ++owner) {
    if (memory[owner] == 0) continue;
    text += fmt::format(" The {} holds {} of it.", words_for(static_cast<Owner>(owner)),
                        format_bytes(memory[owner]));
  }
  return text;
}

/// What the allocator could have had of the failing GPU.
Bytes allocator_room(const Run& run, const engine::ClassResult& ranks) {
  const double fraction = run.setup.scenario.allocator.per_process_memory_fraction.value_or(1);
  return std::min(ranks.capacity - ranks.context - ranks.communicators,
                  static_cast<Bytes>(fraction * static_cast<double>(ranks.capacity)));
}

}  // namespace

const char* words_for(Category category) {
  if (category == Category::optimizer) return "optimizer state";
  if (category == Category::gathered) return "gathered weights";
  return name_of(category);
}

std::vector<LiveTensors> group_by_name(const program::Program& program,
                                       const std::vector<engine::LiveBuffer>& buffers,
                                       Grouping grouping) {
  std::map<std::pair<std::string, Category>, LiveTensors> groups;
  for (const auto& [id, instances] : buffers) {
    const program::Buffer& buffer = program.buffers[index(id)];
    const bool merges =
        grouping == Grouping::state_as_one && buffer.category != Category::activations;
    const std::string scope =
        merges ? "" : program::without_numbers(scope_of(program, buffer.label));
    std::string name = scope.empty() ? buffer.label.name : scope + " " + buffer.label.name;
    if (buffer.owner == Owner::reference || buffer.owner == Owner::teacher)
      name = fmt::format("{}'s {}", name_of(buffer.owner), name);
    LiveTensors& group = groups[{name, buffer.category}];
    group = {name, buffer.category, group.count + instances,
             group.bytes + instances * buffer.bytes};
  }
  std::vector<LiveTensors> sorted;
  sorted.reserve(groups.size());
  for (auto& [key, group] : groups) sorted.push_back(std::move(group));
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const LiveTensors& a, const LiveTensors& b) { return a.bytes > b.bytes; });
  return sorted;
}

bool has_several_models(const Run& run) {
  if (run.setup.scenario.workload.objective == Objective::sft) return false;
  return std::ranges::any_of(run.job.program.buffers, [](const program::Buffer& buffer) {
    return buffer.owner != Owner::policy;
  });
}

std::optional<Oom> vllm_failure(const Run& run) {
  const auto vllm = job::vllm_memory(run.setup.scenario, run.setup.model, run.setup.platform());
  if (!vllm || vllm->starts()) return std::nullopt;
  return Oom{.device = Device::gpu,
             .phase = Phase::init,
             .owner = Owner::inference_engine,
             .tensor = "vLLM's KV cache",
             .requested = vllm->sequence,
             .allocated = vllm->weights,
             .reserved = vllm->weights,
             .capacity = vllm->share,
             .cause = fmt::format("vLLM's share of each GPU, {}, cannot hold its weights ({}) and "
                                  "the KV cache of one sequence.",
                                  format_bytes(vllm->share), format_bytes(vllm->weights))};
}

Oom explain_failure(const Run& run) {
  const engine::Failure& failure = *run.result.failure;
  const program::Program& program = run.job.program;
  Oom oom{.device = failure.device,
          .phase = failure.phase,
          .rank = failure.rank,
          .tensor = "communicator buffers",
          .requested = failure.requested,
          .allocated = failure.allocated,
          .reserved = failure.reserved,
          .capacity = failure.capacity,
          .by_category = failure.by_category,
          .live = group_by_name(program, failure.live, Grouping::state_as_one)};
  if (oom.live.size() > live_groups_kept) oom.live.resize(live_groups_kept);

  engine::Breakdown wanted = failure.by_category;
  Category category = Category::workspace;
  if (failure.buffer != no<program::BufferId>) {
    const program::Buffer& buffer = program.buffers[index(failure.buffer)];
    oom.layer = scope_of(program, buffer.label.in(failure.scope));
    oom.tensor = buffer.label.name;
    if (has_several_models(run)) oom.owner = buffer.owner;
    category = buffer.category;
    wanted[index(category)] += buffer.bytes;
  }

  const engine::ClassResult& ranks = run.result.classes[run.result.class_of_rank[failure.rank]];
  const bool on_gpu = failure.device == Device::gpu;
  oom.cause = cause_of(run, oom, category, on_gpu ? allocator_room(run, ranks) : failure.capacity,
                       ranks.peak_allocated);
  if (on_gpu) oom.cause += other_models(failure.by_owner);
  const Bytes unsharded = on_gpu ? unsharded_on_gpu(run, ranks)
                                 : unsharded_part(run.setup, wanted, oom.device, oom.phase);
  if (unsharded > failure.capacity) oom.unsharded = unsharded;
  return oom;
}

}  // namespace shardsim::analysis
