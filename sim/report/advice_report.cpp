#include "sim/report/advice_report.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "sim/base/text.hpp"
#include "sim/report/prose.hpp"
#include "sim/report/run_report.hpp"
#include "sim/report/table.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::report {
namespace {

using analysis::Device;
using analysis::Summary;
using analysis::Verdict;
using study::Suggestion;

std::string capitalised(std::string text) {
  text.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(text.front())));
  return text;
}

/// "1.23 s a step, 61.0 of 79.3 GiB", with the host where it matters.
std::string figures_of(const Summary& summary, const Summary& job) {
  std::string text = format_seconds(summary.step_time_s) + " a step";
  if (job.fits() && &summary != &job) {
    const double saved = job.step_time_s - summary.seconds_per_sample() * job.samples_per_step;
    text += std::abs(saved) < 0.001 * job.step_time_s
                ? " (no faster)"
                : fmt::format(" ({} {})", percent(std::abs(saved), job.step_time_s),
                              saved > 0 ? "shorter" : "longer");
  }
  text +=
      fmt::format(", GPU {} of {} GiB", gibibytes(summary.required), gibibytes(summary.capacity));
  const analysis::Usage& host = summary.host;
  if (host.peak > 2 * job.host.peak || host.verdict != Verdict::fits ||
      job.host.verdict != Verdict::fits || summary.time.offload() > 0.01 * summary.step_time_s) {
    text += fmt::format(", RAM {}{} GiB", gibibytes(host.peak),
                        host.capacity ? " of " + gibibytes(*host.capacity) : "");
  }
  if (summary.nvme.peak > 0) text += fmt::format(", NVMe {} GiB", gibibytes(summary.nvme.peak));
  return summary.verdict == Verdict::marginal ? text + ", marginal" : text;
}

std::string marks_of(const study::SuggestedChange& remedy) {
  std::string marks = remedy.rewrites ? " [changes the model's code]" : "";
  if (!remedy.numerics.empty()) marks += fmt::format(" [alters numerics: {}]", remedy.numerics);
  return marks;
}

std::string entry(std::size_t number, const Suggestion& suggestion, const Summary& job) {
  std::string text = paragraph(fmt::format("{}. ", number), figures_of(suggestion.summary, job));
  for (const study::SuggestedChange& remedy : suggestion.remedies) {
    const std::string line = capitalised(remedy.words) + marks_of(remedy);
    text += paragraph("   - ", remedy.native.empty() ? line : line + ": " + remedy.native);
  }
  for (const std::string& warning : suggestion.summary.warnings) {
    const bool is_new = std::count(job.warnings.begin(), job.warnings.end(), warning) == 0;
    // That the old framework's options no longer apply goes without saying.
    if (!is_new || warning.ends_with("; ignored")) continue;
    text += paragraph("   Note: ", warning);
  }
  return '\n' + text + set_flags(suggestion.set, "   ");
}

/// For suggestions that lean on a node's RAM or disks, where the cluster states no limit.
std::string unchecked_line(const study::Advice& advice) {
  std::vector<std::string_view> keys;
  const auto unchecked = [&](analysis::Usage Summary::* usage) {
    return std::any_of(advice.suggestions.begin(), advice.suggestions.end(), [&](const auto& s) {
      return !(s.summary.*usage).capacity &&
             (s.summary.*usage).peak > 2 * (advice.job.*usage).peak + 16 * GiB;
    });
  };
  if (unchecked(&Summary::host)) keys.emplace_back(keys::host_memory);
  if (unchecked(&Summary::nvme)) keys.emplace_back(keys::nvme_capacity);
  if (keys.empty()) return {};
  return '\n' +
         paragraph("", fmt::format("RAM and NVMe are peaks of a node. Set {} to have them checked.",
                                   joined(keys, " and ")));
}

std::string section(std::string_view heading, const std::vector<Suggestion>& suggestions,
                    const Summary& job) {
  if (suggestions.empty()) return {};
  std::string text = '\n' + paragraph("", heading);
  for (std::size_t i = 0; i < suggestions.size(); ++i) text += entry(i + 1, suggestions[i], job);
  return text;
}

std::string opening(const Summary& job) {
  const std::string subject = job.unmodelled.empty() ? "The job " : "What was read ";
  if (!job.fits()) return paragraph("", subject + failure_words(job) + ". " + job.oom->cause);
  const char* outcome =
      job.verdict == Verdict::fits ? "fits: " : "may not fit, as it has little room: ";
  return paragraph("", subject + outcome + figures_of(job, job) + '.');
}

std::string unhelpful_lines(const study::Advice& advice) {
  if (advice.unhelpful.empty()) return {};
  std::string text = "\nThese alone do not help:\n";
  for (const Suggestion& tried : advice.unhelpful) {
    text += paragraph("   - ", capitalised(tried.words()) + ": " +
                                   (tried.summary.fits() ? figures_of(tried.summary, advice.job)
                                                         : failure_words(tried.summary)));
  }
  return text;
}

}  // namespace

std::string failure_words(const Summary& summary) {
  const analysis::Oom& oom = *summary.oom;
  const bool on_gpu = oom.device == Device::gpu;
  const analysis::Usage& usage = oom.device == Device::host ? summary.host : summary.nvme;
  const Bytes needed = on_gpu ? summary.required : usage.peak;
  if (on_gpu && needed <= summary.capacity) {
    return fmt::format("fails in {}, though it needs only {} of {} GiB", name_of(oom.phase),
                       gibibytes(needed), gibibytes(summary.capacity));
  }
  return fmt::format("fails in {} (needs {} GiB of {}, has {})", name_of(oom.phase),
                     gibibytes(needed), std::array{"GPU memory", "RAM", "NVMe"}[index(oom.device)],
                     gibibytes(on_gpu ? summary.capacity : usage.capacity.value_or(0)));
}

std::string advice_report(const study::Advice& advice) {
  const Summary& job = advice.job;
  std::string text = unmodelled_headline(job.unmodelled) + opening(job);
  const char* aim = job.verdict == Verdict::fits ? "make it faster"
                    : job.fits()                 ? "make it faster or safer"
                                                 : "make it fit";
  text += section(
      fmt::format("Changes that {}, at the same global batch of {}, in the order to try them:", aim,
                  with_commas(advice.global_batch)),
      advice.suggestions, job);
  if (advice.suggestions.empty()) {
    text += fmt::format("\nNo setting was found to {} on this cluster.\n", aim);
  }
  if (!advice.suggestions.empty())
    text += "\n--patch N prints suggestion N as a diff of your files.\n";
  text += section("Hardware on which it fits:", advice.hardware, job);
  if (!job.fits() && advice.suggestions.empty() && advice.hardware.empty()) {
    text += paragraph("",
                      "Nor does it fit with larger GPUs, more GPUs or more RAM alone. Shorten the "
                      "sample (`plan --largest seq_len`), or search clusters with `plan`.");
  }
  text += section("Other jobs that fit on this cluster:", advice.other_jobs, job);
  text += unhelpful_lines(advice) + unchecked_line(advice);
  if (advice.cut_short) {
    text += fmt::format("\nThe search stopped at its limit of work, after {} simulations.\n",
                        advice.simulations);
  }
  return text;
}

std::string patch_note(const importers::Patch& patch) {
  std::string text;
  if (!patch.command.empty())
    text += "The command is in no file. Change it to:\n" + patch.command + '\n';
  if (!patch.settings.empty()) {
    text +=
        "Your files cannot hold these settings; `advise` says how to make them in the real job:\n" +
        set_flags(patch.settings, "  ");
  }
  return text;
}

std::string advice_digest(const study::Advice& advice) {
  if (advice.suggestions.empty()) {
    return advice.cut_short
               ? "\n`shardsim advise` searches for settings and hardware with which it fits.\n"
               : "\nNo setting was found that fits; `shardsim advise` says what hardware would.\n";
  }
  std::string text =
      "\nIt fits with any of these; `shardsim advise` has more, and their options:\n";
  for (std::size_t i = 0; i < advice.suggestions.size(); ++i) {
    const Suggestion& suggestion = advice.suggestions[i];
    text += paragraph(
        fmt::format("  {}. ", i + 1),
        fmt::format("{}{}{}: {}", capitalised(suggestion.words()),
                    suggestion.alters_numerics() ? " [alters numerics]" : "",
                    suggestion.remedies.front().rewrites ? " [changes the model's code]" : "",
                    figures_of(suggestion.summary, advice.job)));
  }
  return text;
}

}  // namespace shardsim::report
