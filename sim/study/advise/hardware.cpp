#include "sim/study/advise/hardware.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "sim/frameworks/registry.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/study/advise/search.hpp"
#include "sim/study/advise/suggestion.hpp"
#include "sim/study/evaluate.hpp"
#include "sim/study/parallel.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::study {
namespace {

/// Ones that are widely for rent, by memory.
constexpr std::array larger_gpus{"L40S-48GB", "A100-SXM-80GB", "H200-SXM-141GB", "B200-180GB"};
constexpr int most_gpus = 16'384;
constexpr int usual_node_gpus = 8;
constexpr Bytes most_host_memory = 4096 * GiB;
constexpr Bytes most_disk = 65'536 * GiB;

struct Upgrade {
  SuggestedChange remedy;
  Value::Map set;
};

/// The upgrade with a way to fit on it, if one is found within `work`, which it uses up.
std::optional<Suggestion> fit_on(const BaselineJob& baseline, const Upgrade& upgrade, Count& work) {
  try {
    const BaselineJob upgraded = baseline.with(upgrade.set);
    Trials trials(upgraded, work, 1);
    const std::vector<TrialPtr> fixes = find_fixes(trials, {}, {.just_one = true});
    work = trials.work_left();
    if (fixes.empty()) return std::nullopt;
    Suggestion suggestion = suggestion_of(upgraded, *fixes.front());
    suggestion.remedies.insert(suggestion.remedies.begin(), upgrade.remedy);
    Changes all = fixes.front()->changes;
    all.emplace(all.begin(), upgrade.remedy.words, upgrade.set);
    suggestion.asked = settings_of(all);
    suggestion.set = with_side_effects(suggestion.asked, *fixes.front());
    return suggestion;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// The least of 16, 24, 32, 48, 64 ... GiB that leaves a tenth free.
Bytes usual_size(Bytes peak) {
  for (Bytes size = 16 * GiB;; size *= 2) {
    for (const Bytes usual : {size, size + size / 2}) {
      if (peak <= usual - usual / 10) return usual;
    }
  }
}

/// Of the node's RAM and disks, those that are limited and smaller than this.
std::optional<Upgrade> roomier_host(const topology::NodeType& node, Bytes memory, Bytes disk) {
  Upgrade upgrade;
  const auto raise = [&](Key key, std::optional<Bytes> had, Bytes size, const char* what) {
    if (!had || *had >= size) return;
    const std::string text = fmt::format("{} GiB", size / GiB);
    upgrade.remedy.words +=
        fmt::format("{} {} of {}", upgrade.set.empty() ? "use" : " and", text, what);
    upgrade.set.emplace_back(key, Value::text(text));
  };
  raise(keys::host_memory, node.host_memory, memory, "RAM");
  raise(keys::nvme_capacity, node.nvme.capacity, disk, "NVMe");
  upgrade.remedy.words += " a node";
  return upgrade.set.empty() ? std::nullopt : std::optional(upgrade);
}

std::optional<Suggestion> more_host(const BaselineJob& baseline, Count work) {
  const topology::NodeType& node = baseline.setup.cluster.placement().type(0);
  const std::optional<Upgrade> ample = roomier_host(node, most_host_memory, most_disk);
  std::optional<Suggestion> fit = ample ? fit_on(baseline, *ample, work) : std::nullopt;
  if (!fit) return fit;
  const std::optional<Upgrade> enough =
      roomier_host(node, usual_size(fit->summary.host.peak), usual_size(fit->summary.nvme.peak));
  if (!enough) return std::nullopt;
  for (Value::Map* settings : {&fit->set, &fit->asked}) {
    std::erase_if(*settings,
                  [](const auto& setting) { return setting.first.starts_with("cluster."); });
    settings->insert(settings->begin(), enough->set.begin(), enough->set.end());
  }
  fit->remedies.front() = enough->remedy;
  fit->summary =
      analysis::summarize(evaluate(with_settings(baseline.document, fit->set), baseline.library));
  return fit->summary.fits() ? fit : std::nullopt;
}

std::optional<Suggestion> larger_gpu(const BaselineJob& baseline, Count work) {
  const Bytes memory = baseline.setup.cluster.placement().type(0).gpu.memory;
  for (const char* name : larger_gpus) {
    const std::optional<Value> document = baseline.library.preset(PresetKind::gpu, name);
    if (!document) continue;
    const topology::Gpu gpu = topology::read_gpu(*document, baseline.library);
    if (gpu.memory < memory + memory / 10) continue;
    Upgrade upgrade{{fmt::format("use {} GPUs", name)}, {{keys::gpu, Value::text(name)}}};
    // Another GPU comes in another typical node, which may hold another number of them.
    upgrade.set.emplace_back(keys::world_size, Value::integer(baseline.setup.cluster.world_size()));
    if (auto fit = fit_on(baseline, upgrade, work)) return fit;
  }
  return std::nullopt;
}

Upgrade more_ranks(const BaselineJob& baseline, int world) {
  const Scenario& scenario = baseline.setup.scenario;
  Upgrade upgrade{{fmt::format("use {} GPUs", world)}, {{keys::world_size, Value::integer(world)}}};
  if (scenario.given.contains(keys::gpus_per_node) && baseline.setup.cluster.nodes() == 1 &&
      *scenario.cluster.gpus_per_node < std::min(world, usual_node_gpus)) {
    upgrade.set.emplace_back(keys::gpus_per_node, Value::integer(std::min(world, usual_node_gpus)));
  }
  if (traits_of(scenario.strategy).ranks == Ranks::one) {
    upgrade.set.emplace_back(keys::framework,
                             Value::text(std::string(frameworks::default_for(world).name)));
  }
  return upgrade;
}

/// Shares the global batch among the new replicas, raising it only as far as it must.
void share_batch(const BaselineJob& baseline, int world, Upgrade& upgrade) {
  const Workload& workload = baseline.setup.scenario.workload;
  const int replicas = replicas_of(layout_of(baseline.setup.scenario), world);
  const Count samples = ceil_div(baseline.global_batch, replicas);
  const Count micro_batch = std::gcd(samples, workload.micro_batch);
  if (micro_batch != workload.micro_batch) {
    upgrade.set.emplace_back(keys::micro_batch, Value::integer(micro_batch));
  }
  if (workload.global_batch) {
    upgrade.set.emplace_back(keys::global_batch, Value::integer(samples * replicas));
  } else {
    upgrade.set.emplace_back(keys::grad_accum, Value::integer(samples / micro_batch));
  }
  if (samples * replicas == baseline.global_batch) return;
  upgrade.remedy.numerics = fmt::format("the global batch grows to {}", samples * replicas);
}

std::optional<Suggestion> more_gpus(const BaselineJob& baseline, Count work) {
  for (int world = 2 * baseline.setup.cluster.world_size(); world <= most_gpus; world *= 2) {
    Upgrade upgrade = more_ranks(baseline, world);
    share_batch(baseline, world, upgrade);
    if (auto fit = fit_on(baseline, upgrade, work)) return fit;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Suggestion> find_hardware(const BaselineJob& baseline, Count work) {
  constexpr std::array searches{more_gpus, larger_gpu, more_host};
  std::array<std::optional<Suggestion>, searches.size()> found;
  in_parallel(searches.size(), 0, [&](std::size_t i) { found[i] = searches[i](baseline, work); });
  std::vector<Suggestion> suggestions;
  for (std::optional<Suggestion>& suggestion : found) {
    if (suggestion) suggestions.push_back(*std::move(suggestion));
  }
  return suggestions;
}

std::optional<Suggestion> on_twice_the_gpus(const BaselineJob& baseline) {
  Upgrade upgrade = more_ranks(baseline, 2 * baseline.setup.cluster.world_size());
  upgrade.set.emplace_back(keys::grad_accum,
                           Value::integer(baseline.setup.scenario.workload.grad_accum));
  const std::optional<analysis::Summary> summary = summary_with(baseline, upgrade.set);
  if (!summary) return std::nullopt;
  return Suggestion{{upgrade.remedy}, upgrade.set, *summary};
}

}  // namespace shardsim::study
