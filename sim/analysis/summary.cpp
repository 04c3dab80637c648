// Classes come in the order of their first ranks, and every search here keeps the first of equals,
// so folding changes nothing in a summary but its counters.
#include "sim/analysis/summary.hpp"

#include <algorithm>
#include <cmath>

#include "sim/analysis/failure.hpp"
#include "sim/analysis/simulate.hpp"
#include "sim/analysis/step.hpp"
#include "sim/analysis/verdict.hpp"
#include "sim/job/loader.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::analysis {
namespace {

using engine::ClassResult;

double share(Bytes part, Bytes whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

const ClassResult& fullest_class(const engine::Result& result) {
  return *std::max_element(
      result.classes.begin(), result.classes.end(), [](const auto& a, const auto& b) {
        return share(a.peak_device, a.capacity) < share(b.peak_device, b.capacity);
      });
}

MemoryParts memory_parts(const ClassResult& ranks) {
  const auto peak = std::max_element(
      ranks.phases.begin(), ranks.phases.end(),
      [](const auto& a, const auto& b) { return a.at_peak.allocated < b.at_peak.allocated; });
  MemoryParts parts{.phase = static_cast<Phase>(peak - ranks.phases.begin()),
                    .tensors = peak->at_peak.by_category,
                    .by_owner = peak->at_peak.by_owner,
                    .fragmentation = ranks.peak_reserved - peak->at_peak.allocated};
  const Bytes outside = ranks.peak_device - ranks.peak_reserved;
  parts.context = std::min(ranks.context, outside);
  parts.communicators = std::min(ranks.communicators, outside - parts.context);
  parts.paged = outside - parts.context - parts.communicators;
  return parts;
}

/// On a cluster of several kinds of GPU, the peaks are those of the kind that is fullest, so that
/// they can be read against its capacity.
void add_gpu_memory(Summary& summary, const Run& run) {
  const ClassResult& fullest = fullest_class(run.result);
  summary.worst_rank = fullest.first_rank;
  summary.capacity = fullest.capacity;
  summary.memory = memory_parts(fullest);
  summary.headroom = summary.spare = fullest.capacity;
  for (std::size_t owner = 0; owner < owner_count && has_several_models(run); ++owner) {
    for (const engine::PhasePeak& peak : fullest.phases) {
      summary.owner_peaks[owner] =
          std::max(summary.owner_peaks[owner], peak.at_peak.by_owner[owner]);
    }
  }
  for (const ClassResult& ranks : run.result.classes) {
    int retries = 0;
    for (const auto& section : ranks.sections) retries += section.retries;
    summary.retries = std::max(summary.retries, retries);
    if (ranks.capacity != fullest.capacity) continue;

    summary.headroom = std::min(summary.headroom, headroom(ranks, run.setup.scenario.allocator));
    summary.required = std::max(summary.required, required_bytes(ranks));
    summary.spare = std::min(summary.spare, spare_bytes(ranks, run.setup.scenario.allocator));
    summary.peaks.raise_to({ranks.peak_allocated, ranks.peak_reserved, ranks.peak_device});
    for (std::size_t phase = 0; phase < phase_count; ++phase) {
      const engine::PhasePeak& peak = ranks.phases[phase];
      if (!peak.occurred) continue;
      std::optional<Peaks>& peaks = summary.phases[phase];
      if (!peaks) peaks.emplace();
      peaks->raise_to({peak.at_peak.allocated, peak.reserved, peak.device});
    }
  }
}

/// The figures of a job that fails come from a run with enough memory, whose cache may lie better.
void raise_to_failure(Summary& summary, const engine::Failure& failure) {
  if (failure.device != Device::gpu || failure.capacity != summary.capacity) return;
  const Bytes outside = summary.memory.context + summary.memory.communicators;
  summary.required = std::max(summary.required, failure.reserved + failure.requested + outside);
  summary.spare = std::min(summary.spare, summary.capacity - summary.required);
}

/// The node that is fullest, or where none is limited, the one that uses most.
Usage fullest_node(const engine::Result& result, Bytes engine::NodeResult::* peak,
                   std::optional<Bytes> engine::NodeResult::* capacity) {
  const auto load = [&](const engine::NodeResult& node) {
    const bool limited = (node.*capacity).value_or(0) > 0;
    return std::pair(limited ? share(node.*peak, *(node.*capacity)) : 0.0, node.*peak);
  };
  const engine::NodeResult& node =
      *std::max_element(result.nodes.begin(), result.nodes.end(),
                        [&](const auto& a, const auto& b) { return load(a) < load(b); });
  return {node.*peak, node.*capacity};
}

void add_host_parts(Summary& summary, const Run& run) {
  const Scenario& scenario = run.setup.scenario;
  const HostWork& host = scenario.behaviours.host_work;
  const int processes = traits_of(scenario.strategy).ranks == Ranks::one_process
                            ? 1
                            : std::min(run.setup.cluster.gpus_per_node(), summary.world_size);
  summary.host_tensor_bytes =
      std::max<Bytes>(summary.host.peak - processes * host.process_bytes, 0);
  summary.host_cache_bytes =
      host.library_bytes + job::checkpoint_bytes(scenario, summary.parameters);
}

void add_step_counts(Summary& summary, const Run& run, const std::vector<std::size_t>& sections) {
  std::vector<std::size_t> fullest = sections_that_ran(run, program::Section::Kind::longest_step);
  fullest.insert(fullest.end(), sections.begin(), sections.end());
  for (const ClassResult& ranks : run.result.classes) {
    Count flops = 0;
    for (const std::size_t section : sections)
      flops += ranks.sections[section].flops / std::ssize(sections);
    for (const std::size_t section : fullest) {
      const engine::SectionRecord& record = ranks.sections[section];
      const Bytes saved = record.probes[index(program::Probe::after_forward)] -
                          record.probes[index(program::Probe::before_forward)];
      summary.activation_bytes = std::max(summary.activation_bytes, saved);
      summary.peak_tensor_bytes = std::max(summary.peak_tensor_bytes, record.peak_tensor_bytes);
    }
    summary.flops_per_step = std::max(summary.flops_per_step, flops);
  }
}

/// The arithmetic whose peak rate MFU is quoted against: the fastest that the job's matmuls use.
/// 8-bit runs are quoted against 16 bits, as part of their arithmetic stays there. cuDNN runs fp32
/// convolutions as TF32.
Dtype mfu_dtype(const Run& run) {
  const Precision precision = run.setup.scenario.workload.precision;
  const topology::Gpu& gpu = run.setup.cluster.placement().type(0).gpu;
  Dtype fastest = precision == Precision::tf32 ? Dtype::tf32 : compute_dtype(precision);
  const auto consider = [&](Dtype dtype) {
    if (gpu.peak_flops(dtype) > gpu.peak_flops(fastest)) fastest = dtype;
  };
  for (const auto& [kernel, name] : run.job.program.kernels) {
    if (kernel.flops > 0) consider(size_of(kernel.dtype) == 1 ? Dtype::fp16 : kernel.dtype);
  }
  return gpu.arithmetic(fastest);
}

void add_speed(Summary& summary, const Run& run, const std::vector<std::size_t>& sections) {
  summary.step_time_s = step_seconds(run.result, sections);
  summary.time = busiest_step_time(run.result, sections);
  summary.tokens_per_step = run.job.tokens_per_step;
  summary.samples_per_step = run.job.samples_per_step;
  const Workload& workload = run.setup.scenario.workload;
  if (workload.dataset_samples) {
    const double samples = static_cast<double>(*workload.dataset_samples) * workload.epochs;
    summary.run_time_s = std::ceil(samples / run.job.samples_per_step) * summary.step_time_s;
  }
  if (summary.step_time_s <= 0) return;
  summary.tokens_per_s_per_gpu = run.job.tokens_per_step / summary.step_time_s / summary.world_size;
  summary.mfu_dtype = mfu_dtype(run);
  const double peak = run.setup.cluster.peak_flops(summary.mfu_dtype);
  if (peak > 0) summary.mfu = run.job.model_flops_per_step / summary.step_time_s / peak;
}

}  // namespace

void Peaks::raise_to(const Peaks& other) {
  allocated = std::max(allocated, other.allocated);
  reserved = std::max(reserved, other.reserved);
  device = std::max(device, other.device);
}

Summary summarize(const Run& run) {
  const engine::Result& result = run.result;
  const model::Facts& facts = run.setup.model.facts();
  Summary summary{.parameters = facts.parameters,
                  .trainable_parameters = facts.trainable_parameters,
                  .world_size = run.setup.cluster.world_size(),
                  .nodes = run.setup.cluster.nodes(),
                  .warnings = run.setup.scenario.warnings,
                  .unmodelled = run.setup.scenario.unmodelled,
                  .stats = result.stats,
                  .rank_classes = result.classes.size()};

  using engine::NodeResult;
  add_gpu_memory(summary, run);
  if (result.failure) raise_to_failure(summary, *result.failure);
  summary.host = fullest_node(result, &NodeResult::host_peak, &NodeResult::host_capacity);
  add_host_parts(summary, run);
  summary.software = run.setup.scenario.software;
  summary.nvme = fullest_node(result, &NodeResult::nvme_peak, &NodeResult::nvme_capacity);
  summary.oom = vllm_failure(run);
  if (result.failure && !summary.oom) summary.oom = explain_failure(run);
  if (const auto placement = run.setup.scenario.strategy.framework->placement) {
    summary.placement = placement(run.setup.scenario, run.setup.model, run.setup.platform());
  }
  summary.ranges = run.setup.ranges;
  judge(summary, margins(run.setup));

  const std::vector<std::size_t> sections = reported_sections(run);
  add_step_counts(summary, run, sections);
  summary.traffic = traffic_in(run.job.program, sections.back());
  add_speed(summary, run, sections);
  summary.pipeline = summarize_pipeline(run, sections);
  return summary;
}

std::string words_for(Owner owner) {
  std::string words = name_of(owner);
  std::ranges::replace(words, '_', ' ');
  return words;
}

const char* name_of(Verdict verdict) {
  return std::array{"fits", "marginal", "fails"}[index(verdict)];
}

const char* name_of(Device device) { return std::array{"gpu", "host", "nvme"}[index(device)]; }

}  // namespace shardsim::analysis
