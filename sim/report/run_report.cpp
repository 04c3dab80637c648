#include "sim/report/run_report.hpp"

#include <algorithm>
#include <cmath>

#include "sim/analysis/failure.hpp"
#include "sim/analysis/step.hpp"
#include "sim/job/lengths.hpp"
#include "sim/report/prose.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::report {
namespace {

using analysis::Device;
using analysis::Summary;
using analysis::Verdict;

constexpr int bar_width = 50;
constexpr std::size_t live_shown = 3;
constexpr std::size_t stages_shown = 16;

double in_gib(Bytes bytes) { return static_cast<double>(bytes) / GiB; }

std::string count_of_parameters(Count count) {
  const auto number = static_cast<double>(count);
  if (count >= 999'500'000'000) return fmt::format("{:.3g}T", number / 1e12);
  if (count >= 999'500'000) return fmt::format("{:.3g}B", number / 1e9);
  return count >= 999'500 ? fmt::format("{:.3g}M", number / 1e6) : with_commas(count);
}

std::vector<std::string> strategy_words(const Strategy& strategy) {
  std::vector<std::string> words{std::string(strategy.framework->name)};
  if (const auto suffix = strategy.framework->wording.stage_suffix) {
    words.back() += suffix(strategy.zero_stage);
  }
  if (strategy.sharding != Sharding::full) {
    words.back() += fmt::format(" {}", name_of(strategy.sharding));
  }
  for (const auto& [axis, size] : {std::pair{"tp", strategy.tp},
                                   {"pp", strategy.pp},
                                   {"cp", strategy.cp},
                                   {"ep", strategy.ep}}) {
    if (size > 1) words.push_back(fmt::format("{} {}", axis, size));
  }
  for (const auto& [what, tier] : {std::pair{"params", strategy.offload.params},
                                   {"optimizer", strategy.offload.optimizer},
                                   {"activations", strategy.offload.activations}}) {
    if (tier != Tier::none) words.push_back(fmt::format("{} on {}", what, name_of(tier)));
  }
  return words;
}

/// Only the libraries that take part in the job.
std::vector<std::string> software_words(const Scenario& scenario) {
  const Software& software = scenario.software;
  const bool has_trainer = software.trainer != trainer_names.front();
  std::vector<std::string> words;
  if (has_trainer) words.push_back("trainer " + software.trainer);
  for (std::size_t i = 0; i < library_names.size(); ++i) {
    const std::string_view name = library_names[i];
    const bool is_given = scenario.given.contains(keys::versions[i]);
    const bool is_used =
        name == "torch" || name == scenario.strategy.framework->wording.package ||
        (name == "transformers" && scenario.behaviours.model_code == ModelCode::transformers &&
         scenario.model.document.find("model_type")) ||
        (name == "accelerate" && scenario.behaviours.upcasts_outputs);
    if (!is_given && !is_used) continue;
    words.push_back(
        fmt::format("{} {}{}", name, software.versions[i], is_given ? "" : " (assumed)"));
  }
  return words;
}

std::vector<std::string> objective_words(const Workload& workload) {
  if (workload.objective == Objective::sft) return {};
  std::vector<std::string> words{std::string(name_of(workload.objective))};
  if (workload.objective == Objective::distill) {
    words.back() += " from " + workload.teacher.model.name;
  } else if (workload.objective != Objective::pairwise) {
    words.push_back(fmt::format("reference: {}", name_of(workload.chosen_reference)));
  }
  if (workload.rollout)
    words.push_back(fmt::format("generation by {}", name_of(workload.rollout->engine)));
  return words;
}

std::string length_words(const Workload& workload) {
  const SeqLen& length = workload.seq_len;
  if (!job::steps_differ(workload))
    return fmt::format("{} {}tokens", length.max, workload.packing ? "packed " : "");
  if (!length.per_sample()) return fmt::format("{} to {} tokens", length.min, length.max);
  return fmt::format("{:.0f} tokens on average and {} at most", job::mean_length(length),
                     job::longest_length(workload));
}

std::string assumed_node_line(const analysis::Setup& setup) {
  const auto is_given = [&](Key key) { return setup.scenario.given.contains(key); };
  if (setup.cluster.world_size() == 1 ||
      std::ranges::any_of(std::array{keys::machine, keys::gpus_per_node, keys::world_size},
                          is_given))
    return {};
  return fmt::format(
      "A GPU's name was taken for a node of {}; for one GPU, --set cluster.world_size=1\n",
      setup.cluster.gpus_per_node());
}

std::string heading(const analysis::Setup& setup, const Summary& summary) {
  const Workload& workload = setup.scenario.workload;
  std::vector<std::string> words = strategy_words(setup.scenario.strategy);
  if (workload.mode != Mode::train) words.emplace_back(name_of(workload.mode));
  for (std::string& word : objective_words(workload)) words.push_back(std::move(word));
  words.emplace_back(name_of(workload.precision));
  words.push_back(fmt::format("micro-batch {}{}", workload.micro_batch,
                              workload.sequences_per_sample() > 1 ? " x 2" : ""));
  if (setup.model.facts().takes_tokens) words.back() += " x " + length_words(workload);
  if (workload.grad_accum > 1)
    words.push_back(fmt::format("{} micro-batches a step", workload.grad_accum));
  if (workload.checkpointing.kind != Checkpointing::Kind::none) words.emplace_back("checkpointing");
  if (workload.lora) {
    words.push_back(fmt::format("LoRA on {}", count_of_parameters(summary.trainable_parameters)));
  } else if (workload.trainable) {
    words.push_back(fmt::format("training {}", count_of_parameters(summary.trainable_parameters)));
  }
  return paragraph("",
                   fmt::format("{} ({} parameters) on {}", setup.scenario.model.name,
                               count_of_parameters(summary.parameters), setup.cluster.describe())) +
         assumed_node_line(setup) + paragraph("", words) +
         paragraph("", software_words(setup.scenario));
}

std::string fitting_verdict(const Summary& summary) {
  const std::string spare = fmt::format("{} ({}) of each GPU to spare", format_bytes(summary.spare),
                                        percent(summary.spare, summary.capacity));
  if (summary.verdict == Verdict::fits && !summary.unmodelled.empty())
    return paragraph("MARGINAL: ",
                     fmt::format("what was read fits with {}, but the real job may not.", spare));
  if (summary.verdict == Verdict::fits) return fmt::format("FITS with {}.\n", spare);
  std::string reason = ", which is within the model's error";
  if (summary.gpu_verdict == Verdict::fits) {
    reason = fmt::format(", but {} is within the model's error of full",
                         summary.host.verdict == Verdict::marginal ? "host RAM" : "NVMe");
  }
  return paragraph(
      "MARGINAL: ",
      fmt::format("it fits with {}{}.{}", spare, reason,
                  summary.unmodelled.empty()
                      ? fmt::format(" The chance that the real job fits is about {:.0f}%.",
                                    100 * summary.fit_probability)
                      : ""));
}

std::string failing_verdict(const analysis::Oom& oom, bool is_whole) {
  const char* device = std::array{"GPU memory", "host RAM", "NVMe space"}[index(oom.device)];
  const std::string held =
      oom.device == Device::gpu
          ? fmt::format("{} allocated and {} reserved", format_bytes(oom.allocated),
                        format_bytes(oom.reserved))
          : fmt::format("{} in use", format_bytes(oom.allocated));
  std::vector<std::string> live;
  for (std::size_t i = 0; i < std::min(oom.live.size(), live_shown); ++i) {
    live.push_back(describe(oom.live[i]));
  }
  std::string text =
      paragraph(
          is_whole ? "FAILS: " : "UNCERTAIN: ",
          fmt::format("{}rank {} runs out of {} in {}, at {}{}{}{}.",
                      is_whole ? "" : "as it was read, ", oom.rank, device, name_of(oom.phase),
                      oom.owner && oom.owner != Owner::inference_engine
                          ? fmt::format("the {}'s ", name_of(*oom.owner))
                          : "",
                      oom.layer, oom.layer.empty() ? "" : " ", oom.tensor)) +
      paragraph("  Asked for  ", fmt::format("{} with {}, of {}", format_bytes(oom.requested), held,
                                             format_bytes(oom.capacity))) +
      paragraph("  Cause      ", oom.cause);
  if (!live.empty()) text += paragraph("  Live       ", live);
  if (oom.unsharded) {
    text += fmt::format("  More GPUs cannot help with these settings: {} is not sharded.\n",
                        format_bytes(*oom.unsharded));
  }
  return text;
}

/// Parts that add up to what the job needs.
std::vector<std::pair<const char*, Bytes>> memory_rows(const Summary& summary) {
  const analysis::MemoryParts& memory = summary.memory;
  const auto row = [&memory](Category category) {
    return std::pair(analysis::words_for(category), memory.tensors[index(category)]);
  };
  std::vector rows{row(Category::parameters),  row(Category::gradients), row(Category::optimizer),
                   row(Category::activations), row(Category::gathered),  row(Category::buffers)};
  rows.back().second += memory.tensors[index(Category::workspace)];
  const Bytes outside = memory.context + memory.communicators;
  Bytes rest = summary.required - outside;
  for (const auto& [name, bytes] : rows) rest -= bytes;
  rows.emplace_back("fragmentation", std::max<Bytes>(rest, 0));
  rows.emplace_back(memory.communicators > 0 ? "context and NCCL" : "context", outside);
  return rows;
}

std::string nvidia_smi_line(const Summary& summary) {
  const Bytes more = summary.peaks.device - summary.required;
  if (summary.gpu_verdict == Verdict::fails) return {};
  std::string text = "nvidia-smi would show " + format_bytes(summary.peaks.device);
  if (more > summary.capacity / 1000) {
    text += fmt::format(": the other {} is {}, which gives way", format_bytes(more),
                        summary.memory.paged > 0 ? "cache and paged optimizer state" : "cache");
  }
  if (summary.retries > 0) text += fmt::format(" (the allocator retries {} x)", summary.retries);
  return paragraph("  ", text);
}

/// Bars for a job that fits; a list for one that fails, whose diagnosis needs the room.
std::string gpu_memory(const Summary& summary) {
  std::string text =
      fmt::format("{} {} of {}, in {} on rank {}\n",
                  summary.gpu_verdict == Verdict::fails ? "To finish, a GPU needs" : "A GPU needs",
                  format_bytes(summary.required), format_bytes(summary.capacity),
                  name_of(summary.memory.phase), summary.worst_rank);
  std::vector<std::string> parts, phases;
  for (const auto& [name, bytes] : memory_rows(summary)) {
    if (bytes == 0) continue;
    if (summary.fits()) {
      const auto bar = std::lround(bar_width * in_gib(bytes) / in_gib(summary.capacity));
      text += fmt::format("  {:<17}{:>11}{}{}\n", name, format_bytes(bytes), bar > 0 ? "  " : "",
                          std::string(std::max(bar, 0L), '#'));
    } else {
      parts.push_back(fmt::format("{} {}", name, format_bytes(bytes)));
    }
  }
  if (!parts.empty()) text += paragraph("  ", parts);
  for (std::size_t phase = 0; phase < phase_count; ++phase) {
    if (!summary.phases[phase]) continue;
    phases.push_back(fmt::format("{} {}", name_of(static_cast<Phase>(phase)),
                                 format_bytes(summary.phases[phase]->allocated)));
  }
  return text + nvidia_smi_line(summary) + paragraph("  Tensors by phase: ", phases);
}

std::string model_lines(const Summary& summary) {
  std::vector<std::string> models, places;
  for (std::size_t owner = 0; owner < owner_count; ++owner) {
    if (summary.owner_peaks[owner] == 0) continue;
    models.push_back(fmt::format("{} {}", analysis::words_for(static_cast<Owner>(owner)),
                                 format_bytes(summary.owner_peaks[owner])));
  }
  places.reserve(summary.placement.size());
  for (const PlacedModules& run : summary.placement) {
    places.push_back(fmt::format(
        "{}{} on {} ({})", run.first, run.last == run.first ? "" : " to " + run.last,
        run.gpu ? fmt::format("GPU {}", *run.gpu) : "the host", format_bytes(run.bytes)));
  }
  return (models.empty() ? "" : paragraph("  Most held by each model: ", models)) +
         (places.empty() ? "" : paragraph("  Placement: ", places));
}

std::string run_time_words(double seconds) {
  if (seconds < 600) return format_seconds(seconds);
  return seconds < 172'800 ? fmt::format("{:.1f} hours", seconds / 3600)
                           : fmt::format("{:.1f} days", seconds / 86'400);
}

std::string phase_line(const Summary& summary) {
  std::vector<std::string> parts;
  for (const Phase phase : analysis::step_phases) {
    const double seconds = summary.time.phases[index(phase)];
    if (seconds > 0) parts.push_back(fmt::format("{} {}", name_of(phase), format_seconds(seconds)));
  }
  return paragraph("  By phase: ", parts);
}

std::string usage_line(const char* what, const analysis::Usage& usage) {
  if (usage.peak == 0) return {};
  return fmt::format(
      "{} peaks at {}{} a node{}\n", what, format_bytes(usage.peak),
      usage.capacity ? " of " + format_bytes(*usage.capacity) : "",
      usage.verdict == Verdict::fits ? "" : fmt::format(": {}", name_of(usage.verdict)));
}

/// Says so where an offloaded optimizer leaves cores idle.
std::string threads_line(const analysis::Setup& setup) {
  const ClusterSettings& cluster = setup.scenario.cluster;
  const int ranks = std::min(setup.cluster.gpus_per_node(), setup.cluster.world_size());
  const int share = cluster.cpu_cores.value_or(1) / ranks,
            threads = cluster.threads_per_rank.value_or(share);
  if (setup.scenario.strategy.offload.optimizer == Tier::none || threads >= share) return {};
  return paragraph(
      "  ", fmt::format("The CPU optimizer has {} of each rank's {} cores; set OMP_NUM_THREADS={}",
                        threads, share, share));
}

std::string step_lines(const Summary& summary, bool takes_tokens) {
  const analysis::StepTime& time = summary.time;
  const auto part = [&](const char* name, double seconds) {
    return fmt::format("{} {} ({})", name, format_seconds(seconds),
                       percent(seconds, summary.step_time_s));
  };
  std::vector parts{part("compute", time.compute),
                    part("exposed communication", time.communication())};
  if (time.offload() > 0) parts.push_back(part("offload", time.offload()));
  parts.push_back(part("idle", time.idle()));

  std::vector<std::string> path;
  for (const analysis::Stall& stall : critical_path(time)) {
    if (stall.seconds < 0.001 * summary.step_time_s) break;
    path.push_back(fmt::format("{} {}", stall.words, format_seconds(stall.seconds)));
  }
  const double rate = summary.tokens_per_s_per_gpu;
  return fmt::format("A step {} {}: {} {}/s per GPU, MFU {:.1f}% of the {} peak\n",
                     summary.fits() ? "takes" : "would take", format_seconds(summary.step_time_s),
                     rate < 100 ? fmt::format("{:.3g}", rate) : with_commas(std::llround(rate)),
                     counted(takes_tokens), 100 * summary.mfu, name_of(summary.mfu_dtype)) +
         (summary.fits() ? paragraph("  ", parts) : "") + paragraph("  Critical path: ", path);
}

std::string range_line(const Summary& summary) {
  const analysis::Ranges& ranges = summary.ranges;
  return fmt::format(
      "Likely (8 in 10 similar runs): a step of {} to {}, a need of {:.1f} to {:.1f} GiB\n",
      format_seconds(summary.step_time_s * ranges.step_time.low),
      format_seconds(summary.step_time_s * ranges.step_time.high),
      in_gib(summary.required) * ranges.allocated.low,
      in_gib(summary.required) * ranges.allocated.high);
}

std::string pipeline_lines(const analysis::Pipeline& pipeline, double step) {
  std::vector<std::string> peaks;
  const std::size_t count = pipeline.stages.size();
  for (std::size_t stage = 0; stage < count; ++stage) {
    if (stage + 2 < stages_shown || stage + 1 == count || count <= stages_shown) {
      peaks.push_back(fmt::format("{:.1f}", in_gib(pipeline.stages[stage].required)));
    } else if (stage + 2 == stages_shown) {
      peaks.emplace_back("...");
    }
  }
  return fmt::format(
             "  Pipeline: the bubble is {} ({}); stage {} limits the step, stage {} is fullest\n",
             format_seconds(pipeline.bubble_s), percent(pipeline.bubble_s, step),
             pipeline.limiting_stage, pipeline.fullest_stage) +
         paragraph("  GiB needed by stage: ", peaks);
}

}  // namespace

std::string describe(const analysis::LiveTensors& tensors) {
  return fmt::format("{}{} ({})", tensors.count > 1 ? fmt::format("{} x ", tensors.count) : "",
                     tensors.name, format_bytes(tensors.bytes));
}

std::string unmodelled_headline(const std::vector<std::string>& unmodelled) {
  if (unmodelled.empty()) return {};
  std::string text = "NOT THE WHOLE JOB: the figures below may be far from yours.\n";
  for (const std::string& part : unmodelled) text += paragraph("  - ", part);
  return text +
         "  Give what is missing with --set KEY=VALUE. --set 'unmodelled=[]' accepts the job as "
         "read.\n\n";
}

std::vector<std::string> other_warnings(const Summary& summary) {
  std::vector<std::string> warnings = summary.warnings;
  std::erase_if(warnings, [&](const std::string& text) {
    return std::ranges::count(summary.unmodelled, text) > 0;
  });
  return warnings;
}

std::string run_report(const analysis::Setup& setup, const Summary& summary) {
  return unmodelled_headline(summary.unmodelled) + heading(setup, summary) + "\n" +
         (summary.oom ? failing_verdict(*summary.oom, summary.unmodelled.empty())
                      : fitting_verdict(summary)) +
         "\n" + gpu_memory(summary) + model_lines(summary) + usage_line("Host RAM", summary.host) +
         usage_line("NVMe use", summary.nvme) + (summary.fits() ? "\n" : "") +
         step_lines(summary, setup.model.facts().takes_tokens) +
         (setup.scenario.workload.objective != Objective::sft ? phase_line(summary) : "") +
         (summary.run_time_s
              ? fmt::format("  The whole run: {}\n", run_time_words(*summary.run_time_s))
              : "") +
         threads_line(setup) +
         (summary.pipeline ? pipeline_lines(*summary.pipeline, summary.step_time_s) : "") +
         (summary.fits() ? range_line(summary) : "");
}

}  // namespace shardsim::report
