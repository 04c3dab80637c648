#include "sim/study/plan/plan_space.hpp"

#include <algorithm>
#include <array>

#include "sim/analysis/verdict.hpp"
#include "sim/base/text.hpp"
#include "sim/import/rules.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/scenario/names.hpp"
#include "sim/study/advise/trials.hpp"
#include "sim/study/state_bytes.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::study {
namespace {

/// A kept one of these rules distributions out. Any other key that is kept is simply not set.
constexpr std::array<std::string_view, 10> defining_keys{keys::framework,
                                                         keys::sharding,
                                                         keys::zero_stage,
                                                         keys::offload_optimizer,
                                                         keys::offload_params,
                                                         keys::tp,
                                                         keys::pp,
                                                         keys::cp,
                                                         keys::ep,
                                                         keys::virtual_stages};

bool is_defining(std::string_view key) {
  return std::find(defining_keys.begin(), defining_keys.end(), key) != defining_keys.end();
}

Count global_batch_in(const Value& document, const Scenario& given, const Library& library) {
  if (given.workload.global_batch) return *given.workload.global_batch;
  const bool has_cluster = !given.cluster.machine.is_null() || !given.cluster.gpu.is_null();
  if (!has_cluster ||
      !(given.given.contains(keys::micro_batch) || given.given.contains(keys::grad_accum))) {
    throw InputError({.source = document.where().source},
                     "a plan needs the samples in a step; give --global-batch, or "
                     "workload.global_batch");
  }
  return global_batch_of(analysis::prepare(given, library));
}

/// Whether what `spread` puts on NVMe would take at most half of a node's RAM, which leaves room
/// for its gradients and buffers too.
bool has_ample_ram(const analysis::Setup& bare, ParallelLayout layout) {
  layout.optimizer = std::min(layout.optimizer, Tier::cpu);
  layout.params = std::min(layout.params, Tier::cpu);
  const std::optional<Bytes> ram = bare.cluster.placement().type(0).host_memory;
  return !ram || 2 * state_bytes(bare, layout).host <= static_cast<double>(*ram);
}

Value::List checkpointing_choices(const analysis::Setup& bare) {
  if (bare.scenario.workload.mode != Mode::train) return {Value()};
  Value::List choices{Value::text("none")};
  if (bare.model.facts().heads > 0) choices.push_back(Value::text("selective"));
  if (bare.model.facts().layers > 1) choices.push_back(Value().with("every", Value::integer(2)));
  choices.push_back(Value::text("full"));
  return choices;
}

}  // namespace

std::string Candidate::words() const {
  std::string text = describe(layout);
  if (checkpointing.is_map()) {
    const auto& [rule, number] = checkpointing.entries().front();
    text += fmt::format(", checkpointing {} {}", rule, number.to_string());
  } else if (!checkpointing.is_null() && checkpointing.as_text() != "none") {
    text += fmt::format(", {} checkpointing", checkpointing.as_text());
  }
  if (kernels) text += ", fused kernels";
  if (loss == Loss::fused_linear) text += ", no stored logits";
  return text + fmt::format(", batch {} x {}", micro_batch, grad_accum);
}

PlanSpace::PlanSpace(const Value& document, const PlanRequest& request, const Library& library)
    : document_(document.without("sweep")),
      library_(library),
      keep_(request.keep),
      given_(importers::read_scenario(document_, library)),
      stated_(scenario_document(given_)),
      global_batch_(global_batch_in(document, given_, library)),
      batch_tolerance_(request.batch_tolerance),
      warnings_(given_.warnings) {
  for (const std::string& key : keep_) {
    if (!is_defining(key) || stated_.find_path(key)) continue;
    throw InputError(given_.where(key),
                     "there is no value to keep; set it, and a strategy.framework that has it");
  }
  for (const Value& machine : request.machines) add_machine(machine, request);
  if (!request.machines.empty()) return;
  if (given_.cluster.machine.is_null() && given_.cluster.gpu.is_null()) {
    throw InputError({.source = document.where().source},
                     "a plan needs machines to choose from, as in --machines dgx-a100,dgx-h100");
  }
  add_machine(document_.at("cluster"), request);
}

bool PlanSpace::keeps(std::string_view key) const {
  return std::any_of(keep_.begin(), keep_.end(), [key](const std::string& kept) {
    return key.starts_with(kept) && (key.size() == kept.size() || key[kept.size()] == '.');
  });
}

/// What the scenario says of a cluster that it does not name, such as its network, holds for all.
Value PlanSpace::cluster_for(const Value& machine) {
  Value document = Value().with("cluster", machine);
  const Value* own = document_.find("cluster");
  if (!own || *own == machine) return machine;
  const bool names_one = !given_.cluster.machine.is_null() || !given_.cluster.gpu.is_null();
  for (const auto& [key, value] : settings_in(Value().with("cluster", *own))) {
    if (key == keys::machine || key == keys::gpu || key == keys::nodes || key == keys::world_size) {
      continue;
    }
    const std::string warning = key + " describes the scenario's own cluster; ignored";
    if (!names_one || keeps(key) || key.starts_with(keys::failures)) {
      document = with_setting(document, key, value);
    } else if (std::count(warnings_.begin(), warnings_.end(), warning) == 0) {
      warnings_.push_back(warning);
    }
  }
  return document.at("cluster");
}

void PlanSpace::add_machine(const Value& written, const PlanRequest& request) {
  Machine machine{.cluster = cluster_for(written)};
  const topology::Cluster cluster = bare(machine, 1).cluster;
  const std::string& own_name = cluster.placement().machine().name;
  if (!written.is_map()) machine.names.push_back(written.as_text());
  const bool other_gpu = written.is_map() && written.find("gpu");
  if (!own_name.empty() && !other_gpu) machine.names.push_back(own_name);
  machine.names.push_back(cluster.gpu_name());

  const std::string name = own_name.empty() || other_gpu ? cluster.gpu_name() : own_name;
  machine.name = name;
  const auto is_taken = [&](const Machine& other) { return other.name == machine.name; };
  for (int copy = 2; std::any_of(machines_.begin(), machines_.end(), is_taken); ++copy) {
    machine.name = fmt::format("{} ({})", name, copy);
  }
  machine.world_sizes = world_sizes(cluster, request);
  machines_.push_back(std::move(machine));
}

/// Parts of a node in powers of two, then 1, 2, 3, 4, 6, 8, 12 ... nodes.
std::vector<int> PlanSpace::world_sizes(const topology::Cluster& cluster,
                                        const PlanRequest& request) const {
  const int per_node = cluster.placement().type(0).gpu_count();
  std::vector<int> sizes = request.world_sizes;
  if (sizes.empty() && keeps(keys::world_size) && given_.cluster.world_size) {
    return {*given_.cluster.world_size};
  }
  if (sizes.empty() && keeps(keys::nodes) && given_.cluster.nodes) {
    return {*given_.cluster.nodes * per_node};
  }
  if (sizes.empty()) {
    for (int gpus = 1; gpus < per_node; gpus *= 2) sizes.push_back(gpus);
    for (int gpus = per_node; gpus <= request.max_gpus; gpus *= 2) {
      sizes.insert(sizes.end(), {gpus, 3 * gpus});
    }
    std::erase_if(sizes, [&](int size) { return size > request.max_gpus; });
  }
  std::sort(sizes.begin(), sizes.end());
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
}

analysis::Setup PlanSpace::bare(const Machine& machine, int world_size) const {
  const Value one = Value::integer(1);
  const Value document =
      with_settings(document_.without("strategy"), {{"cluster", machine.cluster},
                                                    {keys::world_size, Value::integer(world_size)},
                                                    {keys::micro_batch, one},
                                                    {keys::grad_accum, one}});
  analysis::Setup setup = analysis::prepare(importers::read_scenario(document, library_), library_);
  // The job's own sizes and version of FSDP are among the candidates.
  const FrameworkSpec* usual = setup.scenario.strategy.framework;
  setup.scenario.strategy = given_.strategy;
  if (!given_.strategy.framework) setup.scenario.strategy.framework = usual;
  return setup;
}

double PlanSpace::margin(analysis::Setup bare, const ParallelLayout& layout) const {
  Strategy& strategy = bare.scenario.strategy;
  strategy.framework = layout.framework;
  strategy.offload.optimizer = layout.optimizer;
  strategy.offload.params = layout.params;
  bare.ranges = analysis::ranges_for(bare.scenario, library_);
  return analysis::margins(bare).gpu;
}

bool PlanSpace::agrees(const ParallelLayout& layout) const {
  const Value settings = Value::map(study::settings_of(layout));
  return std::all_of(defining_keys.begin(), defining_keys.end(), [&](std::string_view key) {
    const Value* kept = keeps(key) ? stated_.find_path(key) : nullptr;
    const Value* own = settings.find(key);
    return !kept || (own && *own == *kept);
  });
}

bool PlanSpace::is_open(std::string_view key) const {
  return !keeps(key) && (!given_.given.contains(key) || given_.where(key).imported);
}

/// With the fused kernels that exist for the layout: Transformer Engine's under Megatron, and
/// elsewhere Liger's, which leave attention as it is.
Candidate PlanSpace::fused(const analysis::Setup& bare, const ParallelLayout& layout) const {
  const Workload& workload = bare.scenario.workload;
  const model::Facts& facts = bare.model.facts();
  Candidate candidate{.layout = layout};
  const bool is_rewritten = traits_of(layout).own_model_code;
  const bool has_liger =
      facts.has_liger_kernels && workload.attention != Attention::eager && !layout.splits_model();
  if (workload.mode != Mode::train || facts.traced || !(is_rewritten || has_liger))
    return candidate;
  if (is_open(keys::kernels) && workload.kernels == Kernels::eager)
    candidate.kernels = Kernels::fused;
  if (is_open(keys::loss) && workload.loss == Loss::standard && facts.head == Head::causal_lm &&
      workload.objective == Objective::sft) {
    candidate.loss = is_rewritten ? Loss::fused : Loss::fused_linear;
  }
  return candidate;
}

Count PlanSpace::samples_of(const ParallelLayout& layout, int world_size) const {
  const Count replicas = replicas_of(layout, world_size);
  if (global_batch_ % replicas == 0) return global_batch_ / replicas;
  // An interleaved pipeline takes its micro-batches in whole rounds.
  const Count unit = (layout.virtual_stages > 1 ? layout.pp : 1) *
                     (keeps(keys::micro_batch) ? given_.workload.micro_batch : 1);
  const Count samples = (global_batch_ + unit * replicas / 2) / (unit * replicas) * unit;
  const auto missed = static_cast<double>(std::abs(samples * replicas - global_batch_));
  return missed <= batch_tolerance_ * static_cast<double>(global_batch_) ? samples : 0;
}

std::vector<Candidate> PlanSpace::candidates(const analysis::Setup& bare) const {
  const int world = bare.cluster.world_size();
  std::vector<ParallelLayout> layouts = candidate_layouts(bare);
  const ParallelLayout own = layout_of(bare.scenario);
  if (std::count(layouts.begin(), layouts.end(), own) == 0 &&
      world % (own.tp * own.pp * own.cp) == 0) {
    layouts.push_back(own);
  }
  const Value* recompute = stated_.find_path(keys::checkpointing);
  const Value::List recomputes = recompute && keeps(keys::checkpointing)
                                     ? Value::List{*recompute}
                                     : checkpointing_choices(bare);
  const Workload& workload = given_.workload;
  std::vector<Candidate> all;
  for (const ParallelLayout& layout : layouts) {
    const Count samples = samples_of(layout, world);
    if (!agrees(layout) || samples == 0) continue;
    const bool is_kept = keeps(keys::offload_optimizer) || keeps(keys::offload_params);
    if (layout.tier() == Tier::nvme && !is_kept && has_ample_ram(bare, layout)) continue;
    Candidate candidate = fused(bare, layout);
    candidate.step_weight = static_cast<double>(global_batch_) /
                            static_cast<double>(samples * replicas_of(layout, world));
    const std::vector<Count> sizes =
        keeps(keys::micro_batch) ? std::vector{workload.micro_batch} : micro_batch_sizes(samples);
    for (const Value& checkpointing : recomputes) {
      // Megatron's selective kind recomputes attention's scores, which fused attention never keeps.
      const bool saves_nothing = traits_of(layout).own_model_code &&
                                 checkpointing == Value::text("selective") &&
                                 workload.attention != Attention::eager;
      if (saves_nothing && recomputes.size() > 1) continue;
      for (const Count size : sizes) {
        const Count steps = samples / size;
        if (samples % size != 0 || steps > limits::micro_batches) continue;
        if (keeps(keys::grad_accum) && steps != workload.grad_accum) continue;
        if (layout.virtual_stages > 1 && steps % layout.pp != 0) continue;
        candidate.checkpointing = checkpointing;
        candidate.micro_batch = size;
        candidate.grad_accum = steps;
        all.push_back(candidate);
      }
    }
  }
  return all;
}

Value::Map PlanSpace::settings(const Machine& machine, int world_size,
                               const Candidate& candidate) const {
  const ParallelLayout& layout = candidate.layout;
  Value::Map set{{"cluster", machine.cluster}, {keys::world_size, Value::integer(world_size)}};
  for (const auto& [key, value] : study::settings_of(layout)) {
    const Value* stated = stated_.find_path(key);
    if ((stated && *stated == value) || (keeps(key) && !is_defining(key))) continue;
    set.emplace_back(key, value);
  }
  // These two were chosen for the scenario's own framework and pipeline.
  if (given_.strategy.no_sync && given_.strategy.framework != layout.framework &&
      !keeps(keys::no_sync)) {
    set.emplace_back(keys::no_sync, Value());
  }
  if (std::ssize(given_.strategy.stage_layers) != Count{layout.pp} * layout.virtual_stages &&
      !given_.strategy.stage_layers.empty()) {
    set.emplace_back(keys::stage_layers, Value());
  }
  if (!candidate.checkpointing.is_null()) {
    set.emplace_back(keys::checkpointing, candidate.checkpointing);
  }
  if (candidate.kernels)
    set.emplace_back(keys::kernels, Value::text(std::string(name_of(*candidate.kernels))));
  if (candidate.loss)
    set.emplace_back(keys::loss, Value::text(std::string(name_of(*candidate.loss))));
  set.emplace_back(keys::micro_batch, Value::integer(candidate.micro_batch));
  set.emplace_back(keys::global_batch, Value::integer(candidate.micro_batch * candidate.grad_accum *
                                                      replicas_of(layout, world_size)));
  return set;
}

analysis::Setup PlanSpace::prepare(const Machine& machine, int world_size,
                                   const Candidate& candidate) const {
  Scenario scenario = importers::read_scenario(
      with_settings(document_, settings(machine, world_size, candidate)), library_);
  // The given scenario's are the plan's; any others are about options of a framework left behind.
  scenario.warnings.clear();
  return analysis::prepare(std::move(scenario), library_, &shared_);
}

analysis::Run PlanSpace::simulate(const Machine& machine, int world_size,
                                  const Candidate& candidate) const {
  return analysis::simulate(prepare(machine, world_size, candidate), {.shared = &shared_});
}

}  // namespace shardsim::study
