#include "sim/study/compare/compare.hpp"

#include <algorithm>

#include "sim/analysis/step.hpp"
#include "sim/base/text.hpp"
#include "sim/input/file.hpp"

namespace shardsim::study {
namespace {

using importers::Profile;

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double union_length(std::vector<Profile::Span> spans) {
  std::ranges::sort(spans, {}, &Profile::Span::start);
  double length = 0, reached = spans.empty() ? 0 : spans.front().start;
  for (const Profile::Span& span : spans) {
    length += std::max(0.0, span.end - std::max(reached, span.start));
    reached = std::max(reached, span.end);
  }
  return length;
}

void add_share(StepWork& total, const StepWork& part, std::size_t parts) {
  const auto count = static_cast<double>(parts);
  total.step_time_s += part.step_time_s / count;
  total.kernels += part.kernels / count;
  total.busy_s += part.busy_s / count;
  for (std::size_t kind = 0; kind < work_names.size(); ++kind)
    total.seconds[kind] += part.seconds[kind] / count;
}

/// An event belongs to the step that launched it. The host may be steps ahead of the GPU, so a step
/// lasts from its first event on the GPU to the next step's; the last one, to its own end.
std::vector<StepWork> steps_of(const Profile& profile, const Library& library) {
  const std::vector<Work> kinds = kernel_kinds(profile, library);
  std::vector<StepWork> steps;
  double previous_start = 0;
  auto event = profile.events.begin();
  for (const Profile::Span& host : profile.steps) {
    StepWork step;
    std::vector<Profile::Span> spans;
    for (; event != profile.events.end() && event->launched < host.end; ++event) {
      if (event->launched < host.start) continue;
      using enum Profile::DeviceEvent::Kind;
      const Work kind = event->kind == kernel ? kinds[event->name]
                        : event->kind == copy ? Work::copy
                                              : Work::other;
      step.seconds[index(kind)] += (event->end - event->start) * 1e-6;
      step.kernels += event->kind == kernel ? 1 : 0;
      spans.push_back({event->start, event->end});
    }
    if (spans.empty()) continue;
    const double start = std::ranges::min(spans, {}, &Profile::Span::start).start;
    if (!steps.empty()) steps.back().step_time_s = (start - previous_start) * 1e-6;
    previous_start = start;
    step.step_time_s = (std::ranges::max(spans, {}, &Profile::Span::end).end - start) * 1e-6;
    step.busy_s = union_length(std::move(spans)) * 1e-6;
    steps.push_back(step);
  }
  if (steps.empty())
    throw InputError(input::place_of(profile.source),
                     "none of its steps launched a kernel; record more steps");
  return steps;
}

StepWork median_step(const std::vector<StepWork>& steps) {
  const auto median = [&](std::size_t count, auto figure) {
    std::vector<double> values(count);
    std::transform(steps.begin(), steps.begin() + static_cast<std::ptrdiff_t>(count),
                   values.begin(), figure);
    return median_of(std::move(values));
  };
  StepWork step{.step_time_s = median(std::max<std::size_t>(steps.size() - 1, 1),
                                      [](const StepWork& each) { return each.step_time_s; }),
                .kernels = median(steps.size(), [](const StepWork& each) { return each.kernels; }),
                .busy_s = median(steps.size(), [](const StepWork& each) { return each.busy_s; })};
  for (std::size_t kind = 0; kind < work_names.size(); ++kind)
    step.seconds[kind] =
        median(steps.size(), [kind](const StepWork& each) { return each.seconds[kind]; });
  return step;
}

/// Unset for work of the host or its disks.
std::optional<Work> work_in(const program::Instruction& instruction,
                            const program::Program& program) {
  if (instruction.op == program::Op::kernel) {
    const KernelClass kind = program.kernels[instruction.a].kernel.kind;
    if (kind <= KernelClass::convolution) return Work::matmul;
    return kind <= KernelClass::attention_backward ? Work::attention : Work::other;
  }
  const TransferKind kind = program.transfers[instruction.a].transfer.kind;
  if (kind <= TransferKind::send) return Work::communication;
  return kind <= TransferKind::download_pageable ? std::optional(Work::copy) : std::nullopt;
}

StepWork simulated_step(const analysis::Run& run, std::size_t rank, std::size_t section) {
  StepWork step{.step_time_s = analysis::step_seconds(run.result, {section})};
  std::vector<Profile::Span> spans;
  for (const engine::Span& span : run.result.classes[run.result.class_of_rank[rank]].timeline) {
    const std::optional<Work> kind =
        span.section == section ? work_in(span.instruction, run.job.program) : std::nullopt;
    if (!kind) continue;
    step.seconds[index(*kind)] += to_seconds(span.duration);
    spans.push_back({to_seconds(span.start), to_seconds(span.start + span.duration)});
    if (span.instruction.op == program::Op::kernel)
      step.kernels += run.job.program.kernels[span.instruction.a].kernel.launches;
    if (kind == Work::communication) ++step.kernels;
  }
  step.busy_s = union_length(std::move(spans));
  return step;
}

Value step_value(const StepWork& step) {
  Value::Map map{{"step_time_s", Value::real(step.step_time_s)}};
  for (std::size_t kind = 0; kind < work_names.size(); ++kind)
    map.emplace_back(fmt::format("{}_s", work_names[kind]), Value::real(step.seconds[kind]));
  map.emplace_back("kernels", Value::real(step.kernels));
  map.emplace_back("busy_s", Value::real(step.busy_s));
  return Value::map(std::move(map));
}

}  // namespace

std::vector<Work> kernel_kinds(const Profile& profile, const Library& library) {
  const Value rows =
      library.preset(PresetKind::table, "kernel-names").value_or(Value()).at("kinds");
  std::vector<Work> kinds;
  for (const std::string& written : profile.names) {
    const std::string name = lower_case(written);
    const auto row = std::ranges::find_if(rows.items(), [&](const Value& each) {
      return std::ranges::any_of(each.at("parts").items(), [&](const Value& part) {
        return name.find(part.as_text()) != std::string::npos;
      });
    });
    kinds.push_back(row == rows.items().end() ? Work::other
                                              : static_cast<Work>(row->at("kind").as_choice(
                                                    {work_names.begin(), work_names.end()})));
  }
  return kinds;
}

Comparison measure(const std::vector<std::string>& paths, const Library& library) {
  Comparison comparison;
  for (const std::string& path : paths) {
    const Profile profile = importers::read_profile(path);
    const std::vector<StepWork> steps = steps_of(profile, library);
    add_share(comparison.measured, median_step(steps), paths.size());
    if (comparison.ranks.empty()) {
      comparison.steps = steps.size();
      comparison.world_size = profile.world_size;
    }
    comparison.ranks.push_back(profile.rank.value_or(0));
    comparison.warnings.insert(comparison.warnings.end(), profile.warnings.begin(),
                               profile.warnings.end());
  }
  return comparison;
}

void add_simulation(Comparison& comparison, const analysis::Run& run) {
  const int world_size = run.setup.cluster.world_size();
  std::vector<std::string>& warnings = comparison.warnings;
  warnings.insert(warnings.end(), run.setup.scenario.warnings.begin(),
                  run.setup.scenario.warnings.end());
  if (const Count traced = comparison.world_size.value_or(world_size); traced != world_size) {
    warnings.push_back(
        fmt::format("the trace is of {} ranks and the scenario of {}; set cluster.world_size",
                    traced, world_size));
  }
  if (run.result.failure)
    warnings.emplace_back("the simulated job runs out of memory, and is timed as if it had enough");
  const std::vector<std::size_t> sections = analysis::reported_sections(run);
  StepWork mean;
  for (const Count rank : comparison.ranks) {
    for (const std::size_t section : sections) {
      add_share(mean, simulated_step(run, rank >= 0 && rank < world_size ? rank : 0, section),
                comparison.ranks.size() * sections.size());
    }
  }
  comparison.simulated = mean;
}

Value to_value(const Comparison& comparison) {
  Value::Map map{{"measured", step_value(comparison.measured)}};
  if (comparison.simulated) map.emplace_back("simulated", step_value(*comparison.simulated));
  Value::List warnings;
  for (const std::string& text : comparison.warnings) warnings.push_back(Value::text(text));
  map.emplace_back("warnings", Value::list(std::move(warnings)));
  return Value::map(std::move(map));
}

}  // namespace shardsim::study
