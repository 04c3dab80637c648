#include "sim/study/hardware.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "sim/study/evaluate.hpp"
#include "sim/study/parallel.hpp"
#include "sim/study/search.hpp"
#include "sim/study/suggestion.hpp"
#include "sim/topology/layout.hpp"

namespace shardsim::study {
namespace {

/// Ones that are widely for rent, by memory.
constexpr std::array larger_gpus{"L40S-48GB", "A100-SXM-80GB", "H200-SXM-141GB", "B200-180GB"};
constexpr int most_gpus = 16'384;
constexpr int usual_node_gpus = 8;
constexpr Bytes most_host_memory = 4096 * GiB;
constexpr Bytes most_disk = 65'536 * GiB;

struct Upgrade {
  Remedy remedy;
  Value::Map set;
};

/// The upgrade with a way to fit on it, if one is found within `work`, which it uses up.
std::optional<Suggestion> fit_on(const Subject& subject, const Upgrade& upgrade, Count& work) {
  try {
    const Subject upgraded(with_settings(subject.document, upgrade.set), subject.library);
    Trials trials(upgraded, work, 1);
    const std::vector<TrialPtr> fixes = find_fixes(trials, {}, {.just_one = true});
    work = trials.work_left();
    if (fixes.empty()) return std::nullopt;
    Suggestion suggestion = suggestion_of(upgraded, *fixes.front());
    suggestion.remedies.insert(suggestion.remedies.begin(), upgrade.remedy);
    Changes all = fixes.front()->changes;
    all.emplace(all.begin(), upgrade.remedy.words, upgrade.set);
    suggestion.set = settings_of(all);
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
  const auto raise = [&](const char* key, std::optional<Bytes> had, Bytes size, const char* what) {
    if (!had || *had >= size) return;
    const std::string text = fmt::format("{} GiB", size / GiB);
    upgrade.remedy.words +=
        fmt::format("{} {} of {}", upgrade.set.empty() ? "use" : " and", text, what);
    upgrade.set.emplace_back(key, Value::text(text));
  };
  raise("cluster.host_memory", node.host_memory, memory, "RAM");
  raise("cluster.nvme.capacity", node.nvme.capacity, disk, "NVMe");
  upgrade.remedy.words += " a node";
  return upgrade.set.empty() ? std::nullopt : std::optional(upgrade);
}

std::optional<Suggestion> more_host(const Subject& subject, Count work) {
  const topology::NodeType& node = subject.setup.cluster.layout().type(0);
  const std::optional<Upgrade> ample = roomier_host(node, most_host_memory, most_disk);
  std::optional<Suggestion> fit = ample ? fit_on(subject, *ample, work) : std::nullopt;
  if (!fit) return fit;
  const std::optional<Upgrade> enough =
      roomier_host(node, usual_size(fit->summary.host.peak), usual_size(fit->summary.nvme.peak));
  if (!enough) return std::nullopt;
  std::erase_if(fit->set,
                [](const auto& setting) { return setting.first.starts_with("cluster."); });
  fit->set.insert(fit->set.begin(), enough->set.begin(), enough->set.end());
  fit->remedies.front() = enough->remedy;
  fit->summary =
      analysis::summarize(evaluate(with_settings(subject.document, fit->set), subject.library));
  return fit->summary.fits() ? fit : std::nullopt;
}

std::optional<Suggestion> larger_gpu(const Subject& subject, Count work) {
  const Bytes memory = subject.setup.cluster.layout().type(0).gpu.memory;
  for (const char* name : larger_gpus) {
    const std::optional<Value> document = subject.library.preset(Shelf::gpu, name);
    if (!document) continue;
    const topology::Gpu gpu = topology::read_gpu(*document, subject.library);
    if (gpu.memory < memory + memory / 10) continue;
    Upgrade upgrade{{fmt::format("use {} GPUs", name)}, {{"cluster.gpu", Value::text(name)}}};
    // Another GPU comes in another typical node, which may hold another number of them.
    upgrade.set.emplace_back("cluster.world_size",
                             Value::integer(subject.setup.cluster.world_size()));
    if (auto fit = fit_on(subject, upgrade, work)) return fit;
  }
  return std::nullopt;
}

Upgrade more_ranks(const Subject& subject, int world) {
  const Scenario& scenario = subject.setup.scenario;
  Upgrade upgrade{{fmt::format("use {} GPUs", world)},
                  {{"cluster.world_size", Value::integer(world)}}};
  if (scenario.given.contains("cluster.gpus_per_node") && subject.setup.cluster.nodes() == 1 &&
      *scenario.cluster.gpus_per_node < std::min(world, usual_node_gpus)) {
    upgrade.set.emplace_back("cluster.gpus_per_node",
                             Value::integer(std::min(world, usual_node_gpus)));
  }
  if (scenario.strategy.framework == Framework::single) {
    upgrade.set.emplace_back("strategy.framework", Value::text("ddp"));
  }
  return upgrade;
}

/// Shares the global batch among the new replicas, raising it only as far as it must.
void share_batch(const Subject& subject, int world, Upgrade& upgrade) {
  const Workload& workload = subject.setup.scenario.workload;
  const int replicas = distribution_of(subject.setup.scenario).replicas(world);
  const Count samples = ceil_div(subject.global_batch, replicas);
  const Count micro_batch = std::gcd(samples, workload.micro_batch);
  if (micro_batch != workload.micro_batch) {
    upgrade.set.emplace_back("workload.micro_batch", Value::integer(micro_batch));
  }
  if (workload.global_batch) {
    upgrade.set.emplace_back("workload.global_batch", Value::integer(samples * replicas));
  } else {
    upgrade.set.emplace_back("workload.grad_accum", Value::integer(samples / micro_batch));
  }
  if (samples * replicas == subject.global_batch) return;
  upgrade.remedy.numerics = fmt::format("the global batch grows to {}", samples * replicas);
}

std::optional<Suggestion> more_gpus(const Subject& subject, Count work) {
  for (int world = 2 * subject.setup.cluster.world_size(); world <= most_gpus; world *= 2) {
    Upgrade upgrade = more_ranks(subject, world);
    share_batch(subject, world, upgrade);
    if (auto fit = fit_on(subject, upgrade, work)) return fit;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Suggestion> find_hardware(const Subject& subject, Count work) {
  constexpr std::array searches{more_gpus, larger_gpu, more_host};
  std::array<std::optional<Suggestion>, searches.size()> found;
  in_parallel(searches.size(), 0, [&](std::size_t i) { found[i] = searches[i](subject, work); });
  std::vector<Suggestion> suggestions;
  for (std::optional<Suggestion>& suggestion : found) {
    if (suggestion) suggestions.push_back(*std::move(suggestion));
  }
  return suggestions;
}

std::optional<Suggestion> on_twice_the_gpus(const Subject& subject) {
  Upgrade upgrade = more_ranks(subject, 2 * subject.setup.cluster.world_size());
  upgrade.set.emplace_back("workload.grad_accum",
                           Value::integer(subject.setup.scenario.workload.grad_accum));
  const std::optional<analysis::Summary> summary = summary_with(subject, upgrade.set);
  if (!summary) return std::nullopt;
  return Suggestion{{upgrade.remedy}, upgrade.set, *summary};
}

}  // namespace shardsim::study
