#include "sim/analysis/step.hpp"

#include <algorithm>
#include <numeric>

#include "sim/analysis/verdict.hpp"
#include "sim/job/lengths.hpp"

namespace shardsim::analysis {
namespace {

using Kind = program::Section::Kind;

Duration section_end(const engine::Result& result, std::size_t section) {
  Duration end{};
  for (const auto& ranks : result.classes) end = std::max(end, ranks.sections[section].end);
  return end;
}

/// The mean over `sections` of a duration that `part` takes from a class's record of each.
template <typename Part>
double mean_seconds(const engine::ClassResult& ranks, const std::vector<std::size_t>& sections,
                    Part part) {
  Duration total{};
  for (const std::size_t section : sections) total += part(ranks.sections[section], section);
  return to_seconds(total) / static_cast<double>(sections.size());
}

double compute_seconds(const engine::ClassResult& ranks, const std::vector<std::size_t>& sections) {
  return mean_seconds(ranks, sections, [](auto& record, auto) { return record.split.compute; });
}

double exposed_between(const StepTime& time, TransferKind first, TransferKind last) {
  return std::accumulate(time.exposed.begin() + index(first),
                         time.exposed.begin() + index(last) + 1, 0.0);
}

}  // namespace

double StepTime::communication() const {
  return exposed_between(*this, TransferKind::all_reduce, TransferKind::send);
}

double StepTime::offload() const {
  return exposed_between(*this, TransferKind::upload, TransferKind::host_fused_adam);
}

std::vector<std::size_t> sections_that_ran(const Run& run, Kind kind) {
  const auto& sections = run.job.program.sections;
  const auto& records = run.result.classes.front().sections;
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < sections.size(); ++i) {
    if (sections[i].kind == kind && records[i].ran) found.push_back(i);
  }
  return found;
}

std::vector<std::size_t> reported_sections(const Run& run) {
  std::vector<std::size_t> sections = sections_that_ran(run, Kind::steady_step);
  if (sections.empty()) sections = sections_that_ran(run, Kind::first_step);
  ensure(!sections.empty(), "every job runs a step");
  if (!job::steps_differ(run.setup.scenario.workload)) return {sections.back()};
  return sections;
}

double step_seconds(const engine::Result& result, const std::vector<std::size_t>& sections) {
  return mean_seconds(result.classes.front(), sections, [&](auto& record, auto section) {
    return section_end(result, section) - record.start;
  });
}

StepTime step_time(const engine::Result& result, const engine::ClassResult& ranks,
                   const std::vector<std::size_t>& sections) {
  StepTime time{.rank = ranks.first_rank, .compute = compute_seconds(ranks, sections)};
  for (std::size_t kind = 0; kind < time.exposed.size(); ++kind) {
    time.exposed[kind] = mean_seconds(
        ranks, sections, [kind](auto& record, auto) { return record.split.exposed[kind]; });
  }
  for (std::size_t phase = 0; phase < phase_count; ++phase) {
    time.phases[phase] = mean_seconds(
        ranks, sections, [phase](auto& record, auto) { return record.split.phases[phase]; });
  }
  time.launch =
      mean_seconds(ranks, sections, [](auto& record, auto) { return record.split.launch; });
  time.waiting = mean_seconds(ranks, sections, [&](auto& record, auto section) {
    return section_end(result, section) - record.end;
  });
  return time;
}

StepTime busiest_step_time(const engine::Result& result, const std::vector<std::size_t>& sections) {
  const auto busiest = std::max_element(
      result.classes.begin(), result.classes.end(), [&](const auto& a, const auto& b) {
        return compute_seconds(a, sections) < compute_seconds(b, sections);
      });
  return step_time(result, *busiest, sections);
}

std::vector<Stall> critical_path(const StepTime& time) {
  using enum TransferKind;
  const auto of = [&time](auto... kinds) { return (time.exposed[index(kinds)] + ...); };
  std::vector<Stall> path{
      {"compute", "compute", time.compute},
      {"all_reduce", "all-reduce", of(all_reduce)},
      {"all_gather", "all-gather", of(all_gather)},
      {"reduce_scatter", "reduce-scatter", of(reduce_scatter)},
      {"broadcast", "broadcast", of(broadcast)},
      {"all_to_all", "all-to-all", of(all_to_all)},
      {"ring_exchange", "ring exchange", of(shift)},
      {"send_receive", "send and receive", of(send)},
      {"host_to_device", "copies to the GPU", of(upload, upload_pageable)},
      {"device_to_host", "copies to the host", of(download, download_pageable)},
      {"nvme_read", "NVMe reads", of(nvme_read)},
      {"nvme_write", "NVMe writes", of(nvme_write)},
      {"cpu_optimizer", "CPU optimizer and casts", of(host_stream, host_fused_adam)},
      {"launch", "launch overhead", time.launch},
      {"other_ranks", "waiting for other ranks", time.waiting},
  };
  std::erase_if(path, [](const Stall& stall) { return stall.seconds <= 0; });
  std::stable_sort(path.begin(), path.end(),
                   [](const Stall& a, const Stall& b) { return a.seconds > b.seconds; });
  return path;
}

std::optional<Pipeline> summarize_pipeline(const Run& run,
                                           const std::vector<std::size_t>& sections) {
  const int count = run.setup.scenario.strategy.pp;
  if (count == 1) return std::nullopt;
  const engine::Result& result = run.result;
  const std::size_t ranks_per_stage = result.class_of_rank.size() / count;

  // Stages vary slowest among the ranks, and no class spans two, since their roles differ.
  Pipeline pipeline{.stages = std::vector<StageSummary>(count)};
  std::vector<const engine::ClassResult*> busiest(count);
  for (const auto& ranks : result.classes) {
    const std::size_t number = ranks.first_rank / ranks_per_stage;
    StageSummary& stage = pipeline.stages[number];
    stage.peaks.raise_to({ranks.peak_allocated, ranks.peak_reserved, ranks.peak_device});
    stage.required = std::max(stage.required, required_bytes(ranks));
    const double compute = compute_seconds(ranks, sections);
    if (busiest[number] == nullptr || compute > stage.compute_s) {
      stage.compute_s = compute;
      busiest[number] = &ranks;
    }
  }
  const auto first_with_most = [&stages = pipeline.stages](auto measure) {
    const auto less = [&](const StageSummary& a, const StageSummary& b) {
      return measure(a) < measure(b);
    };
    return static_cast<int>(std::max_element(stages.begin(), stages.end(), less) - stages.begin());
  };
  pipeline.limiting_stage =
      first_with_most([](const StageSummary& stage) { return stage.compute_s; });
  pipeline.fullest_stage =
      first_with_most([](const StageSummary& stage) { return stage.peaks.device; });

  // The first stage starts first and ends last, so all its share of the bubble is spent waiting
  // to receive; later stages spend theirs partly in the collectives that end the step. The
  // limiting stage idles that much less as it computes more.
  const StepTime first = step_time(result, *busiest.front(), sections);
  const double surplus = pipeline.stages[pipeline.limiting_stage].compute_s - first.compute;
  pipeline.bubble_s = std::max(0.0, first.exposed[index(TransferKind::send)] - surplus);
  return pipeline;
}

}  // namespace shardsim::analysis
