#include "sim/report/comparison_report.hpp"

#include <algorithm>
#include <cmath>

#include "sim/report/prose.hpp"
#include "sim/report/table.hpp"

namespace shardsim::report {
namespace {

struct ComparedTime {
  std::string_view name;
  double measured = 0, simulated = 0;

  [[nodiscard]] double gap() const { return std::abs(simulated - measured); }
};

double idle_time(const study::StepWork& step) {
  return std::max(0.0, step.step_time_s - step.busy_s);
}

std::string_view hint_for(std::string_view name) {
  if (name == "GPU idle")
    return "The profiler slows the host, and data loading is not simulated; time a step without "
           "either.";
  if (name == "communication") return "A collective's time includes its wait for the other ranks.";
  if (name == "copy")
    return "Copies within the GPU count here when measured, and under `other` when simulated.";
  return "Check the scenario's batch, length, precision and kernels; then try `calibrate "
         "--profile`.";
}

}  // namespace

std::string comparison_report(const study::Comparison& comparison) {
  const study::StepWork& measured = comparison.measured;
  const study::StepWork simulated = comparison.simulated.value_or(study::StepWork());
  std::vector<ComparedTime> rows{{"step", measured.step_time_s, simulated.step_time_s}};
  for (std::size_t kind = 0; kind < study::work_names.size(); ++kind)
    rows.push_back({study::work_names[kind], measured.seconds[kind], simulated.seconds[kind]});
  rows.push_back({"GPU idle", idle_time(measured), idle_time(simulated)});

  const std::size_t columns = comparison.simulated ? 4 : 2;
  std::vector<TextTable::Heading> headings{
      {"", TextTable::Align::left}, {"measured"}, {"simulated"}, {"error"}};
  headings.resize(columns);
  TextTable table(headings);
  const auto add = [&](std::vector<std::string> cells) {
    cells.resize(columns);
    table.add(std::move(cells));
  };
  for (const ComparedTime& row : rows) {
    if (row.measured == 0 && row.simulated == 0) continue;
    add({std::string(row.name), format_seconds(row.measured), format_seconds(row.simulated),
         row.measured > 0 ? fmt::format("{:+.0f}%", 100 * (row.simulated / row.measured - 1))
                          : "-"});
  }
  add({"kernels", with_commas(std::llround(measured.kernels)),
       with_commas(std::llround(simulated.kernels))});
  const std::string text = fmt::format(
      "The median of {} traced step{}{}. Streams overlap, so the parts need not add up.\n\n{}",
      comparison.steps, comparison.steps == 1 ? "" : "s",
      comparison.ranks.size() > 1 ? fmt::format(", over {} ranks", comparison.ranks.size()) : "",
      table.text());
  if (!comparison.simulated)
    return text + "\nAdd a scenario or a recipe to see the simulation beside it.\n";
  const ComparedTime& widest =
      *std::ranges::max_element(rows.begin() + 1, rows.end(), {}, &ComparedTime::gap);
  return text + '\n' +
         paragraph("", fmt::format("The largest gap is in {}: {} {} in the simulation. {}",
                                   widest.name, format_seconds(widest.gap()),
                                   widest.simulated > widest.measured ? "more" : "less",
                                   hint_for(widest.name)));
}

}  // namespace shardsim::report
