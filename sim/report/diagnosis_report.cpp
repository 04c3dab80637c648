#include "sim/report/diagnosis_report.hpp"

#include <algorithm>

#include "sim/analysis/failure.hpp"
#include "sim/report/prose.hpp"
#include "sim/report/run_report.hpp"

namespace shardsim::report {
namespace {

constexpr std::size_t tensors_shown = 10;

std::string figures(const analysis::OomMessage& message) {
  if (!message.outside() || !message.allocated || *message.allocated > *message.reserved) return {};
  std::string text =
      fmt::format("\nGPU {} has {}\n", message.gpu.value_or(0), format_bytes(*message.capacity));
  const auto row = [&](const char* name, Bytes bytes) {
    text += fmt::format("  {:<22}{:>11}{:>6}\n", name, format_bytes(bytes),
                        percent(bytes, *message.capacity));
  };
  row("live tensors", *message.allocated);
  row("reserved but unused", *message.reserved - *message.allocated);
  row("outside the allocator", *message.outside());
  row("free", *message.free);
  row("asked for", *message.requested);
  return text;
}

std::string suspect_lines(const analysis::Suspects& suspects, Bytes requested) {
  std::string text =
      suspects.exact
          ? fmt::format("\nTensors of this scenario that ask for {}\n", format_bytes(requested))
          : fmt::format(
                "\nNo tensor of this scenario asks for {}, so the real job differs from "
                "it. The nearest are\n",
                format_bytes(requested));
  const std::size_t shown = std::min(suspects.tensors.size(), tensors_shown);
  for (std::size_t i = 0; i < shown; ++i) {
    const analysis::LiveTensors& tensor = suspects.tensors[i];
    text += paragraph(fmt::format("  {:>11}  ", format_bytes(tensor.bytes)),
                      fmt::format("{} ({})", tensor.name, analysis::words_for(tensor.category)));
  }
  if (shown < suspects.tensors.size()) {
    text += fmt::format("  and {} more, which --json lists\n", suspects.tensors.size() - shown);
  }
  return text;
}

/// The simulation's own cause is told only where it is the message's.
bool is_reproduced(const analysis::Diagnosis& diagnosis) {
  const auto& summary = diagnosis.simulated;
  if (!summary || !summary->oom) return false;
  if (summary->oom->device != analysis::Device::gpu)
    return diagnosis.cause == analysis::Cause::host;
  return diagnosis.cause == analysis::Cause::demand && !summary->oom->is_fragmentation;
}

std::string simulated_lines(const analysis::Summary& summary, bool with_cause) {
  if (const auto& oom = summary.oom) {
    return paragraph("",
                     fmt::format("Simulated, the scenario fails in {} asking for {} with {} "
                                 "allocated.{}",
                                 name_of(oom->phase), format_bytes(oom->requested),
                                 format_bytes(oom->allocated), with_cause ? ' ' + oom->cause : ""));
  }
  return paragraph(
      "", fmt::format("Simulated, the scenario {}, with at most {} allocated and {} reserved.",
                      summary.verdict == analysis::Verdict::fits ? "fits" : "barely fits",
                      format_bytes(summary.peaks.allocated), format_bytes(summary.peaks.reserved)));
}

}  // namespace

std::string diagnosis_report(const analysis::Diagnosis& diagnosis) {
  std::string text = paragraph("", diagnosis.explanation) + figures(diagnosis.message);
  if (!diagnosis.likely_gpus.empty())
    text += paragraph("GPUs of that size: ", diagnosis.likely_gpus);
  // Where the simulation fails too, its cause says more than general remedies for demand.
  if (!is_reproduced(diagnosis) || diagnosis.cause != analysis::Cause::demand ||
      diagnosis.message.site != analysis::OomMessage::Site::unknown) {
    text += "\nWhat to try\n";
    for (const std::string& remedy : diagnosis.remedies) text += paragraph("  - ", remedy);
  }
  if (!diagnosis.suspects.tensors.empty()) {
    text += suspect_lines(diagnosis.suspects, *diagnosis.message.requested);
  }
  if (diagnosis.simulated) {
    text += "\n" + unmodelled_headline(diagnosis.simulated->unmodelled) +
            simulated_lines(*diagnosis.simulated, is_reproduced(diagnosis));
  }
  return text;
}

}  // namespace shardsim::report
