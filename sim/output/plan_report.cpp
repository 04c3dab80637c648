#include "sim/output/plan_report.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "sim/output/advice_report.hpp"
#include "sim/output/atomic_file.hpp"
#include "sim/output/hdf5.hpp"
#include "sim/output/prose.hpp"
#include "sim/output/scenario_text.hpp"
#include "sim/output/table.hpp"

namespace shardsim::output {
namespace {

using study::Choice;
using study::Plan;
using Choices = std::vector<const Choice*>;

std::string duration_text(double hours) {
  if (hours < 1) return rounded(hours * 60) + " min";
  return hours < 72 ? rounded(hours) + " h" : rounded(hours / 24) + " days";
}

/// "300 billion"
std::string count_text(double count) {
  for (const auto& [size, name] :
       {std::pair{1e12, "trillion"}, {1e9, "billion"}, {1e6, "million"}}) {
    if (count >= size) return fmt::format("{:.4g} {}", count / size, name);
  }
  return with_commas(std::llround(count));
}

template <typename Predicate>
Choices choices_where(const Plan& plan, Predicate holds) {
  Choices choices;
  for (const Choice& choice : plan.choices) {
    if (holds(choice)) choices.push_back(&choice);
  }
  return choices;
}

std::string table_of(const Plan& plan, std::string_view heading, const Choices& choices) {
  using enum TextTable::Align;
  TextTable table({{"", left},
                   {"machine", left},
                   {"GPUs"},
                   {"time"},
                   {plan.currency},
                   {"MFU"},
                   {"GPU"},
                   {"RAM"},
                   {"NVMe"},
                   {"settings", left}});
  for (const Choice* choice : choices) {
    const analysis::Summary& summary = choice->summary;
    const bool chosen = plan.chosen && choice == &plan.choices[*plan.chosen];
    table.add(
        {chosen              ? ">"
         : choice->in_limits ? ""
                             : "x",
         choice->machine, with_commas(summary.world_size), duration_text(choice->hours),
         rounded(choice->cost), percent(summary.mfu, 1), gibibytes(summary.peaks.device),
         gibibytes(summary.host.peak), summary.nvme.peak > 0 ? gibibytes(summary.nvme.peak) : "-",
         choice->settings + (summary.verdict == analysis::Verdict::fits ? "" : " (marginal)")});
  }
  return fmt::format("\n{}\n{}", heading, table.text());
}

std::string limits_text(const Plan& plan) {
  const study::PlanRequest& request = plan.request;
  std::string text;
  if (request.deadline_hours) text = " within " + duration_text(*request.deadline_hours);
  if (!request.budget) return text;
  return fmt::format("{} {} {} {}", text, text.empty() ? "within" : "and", rounded(*request.budget),
                     plan.currency);
}

std::string choice_words(const Plan& plan, const Choice& choice) {
  return fmt::format("{} GPU{} of {}, {} and {} {}", with_commas(choice.summary.world_size),
                     choice.summary.world_size == 1 ? "" : "s", choice.machine,
                     duration_text(choice.hours), rounded(choice.cost), plan.currency);
}

std::string range_words(const Plan& plan, const Choice& choice) {
  const auto [low, high] = choice.summary.ranges.step_time;
  std::string text =
      fmt::format("Likely (8 in 10 similar runs): {} to {}, and {} to {} {}.",
                  duration_text(choice.hours * low), duration_text(choice.hours * high),
                  rounded(choice.cost * low), rounded(choice.cost * high), plan.currency);
  const study::PlanRequest& request = plan.request;
  const bool late = request.deadline_hours && choice.hours * high > *request.deadline_hours;
  const bool dear = request.budget && choice.cost * high > *request.budget;
  if (!late && !dear) return text;
  return fmt::format("{} The high end misses the {}{}{}.", text, late ? "deadline" : "",
                     late && dear ? " and the " : "", dear ? "budget" : "");
}

/// `frontier` is in order of time.
std::string conclusion(const Plan& plan, const Choices& frontier) {
  if (!plan.chosen) {
    return paragraph("", fmt::format("Nothing finishes{}. The fastest is {}; the cheapest is {}.",
                                     limits_text(plan), choice_words(plan, *frontier.front()),
                                     choice_words(plan, *frontier.back())));
  }
  const Choice& chosen = plan.choices[*plan.chosen];
  const bool for_speed = plan.request.budget && !plan.request.deadline_hours;
  return paragraph("> ", fmt::format("The {}{} is {}.", for_speed ? "fastest" : "cheapest",
                                     limits_text(plan), choice_words(plan, chosen))) +
         paragraph("  ", range_words(plan, chosen)) + set_flags(chosen.set, "  ");
}

std::vector<Column> columns_of(const Plan& plan) {
  std::vector<Column> columns;
  for (const char* name :
       {"machine", "settings", "set", "hours", "hours_low", "hours_high", "cost", "cost_low",
        "cost_high", "currency", "extrapolated", "frontier", "smallest", "in_limits", "chosen"}) {
    columns.push_back({name});
  }
  const std::size_t own = columns.size();
  for (const std::string& name : summary_columns()) columns.push_back({name});
  // A blank choice gives the columns of an empty plan their types.
  const bool is_empty = plan.choices.empty();
  const Value rows = is_empty ? to_value(Plan{.choices = {Choice{}}}) : to_value(plan);
  for (const Value& row : rows.items()) {
    const Value::List cells = summary_cells(row);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const Value& cell = i < own ? row.at(columns[i].name) : cells[i - own];
      columns[i].kind_if_empty = cell.kind();
      if (!is_empty) columns[i].cells.push_back(cell);
    }
  }
  return columns;
}

std::string csv_of(const std::vector<Column>& columns) {
  Value::List cells;
  for (const Column& column : columns) cells.push_back(Value::text(column.name));
  std::string text = csv_line(cells);
  for (std::size_t row = 0; row < columns.front().cells.size(); ++row) {
    for (std::size_t i = 0; i < columns.size(); ++i) cells[i] = columns[i].cells[row];
    text += csv_line(cells);
  }
  return text;
}

std::string image_of(const Plan& plan, const std::vector<Column>& columns) {
  Hdf5File file(scenario_yaml(plan.chosen ? plan.choices[*plan.chosen].scenario : plan.scenario));
  write_table(file, "/plan", columns);
  const study::PlanRequest& request = plan.request;
  file.attribute("/plan", "model", Value::text(plan.model));
  file.attribute("/plan", "counts", Value::text(counted(plan.takes_tokens)));
  file.attribute("/plan", "example_prices", Value::integer(plan.example_prices ? 1 : 0));
  file.attribute("/plan", "currency", Value::text(plan.currency));
  file.attribute("/plan", "tokens", Value::real(request.tokens));
  if (request.deadline_hours) {
    file.attribute("/plan", "deadline_hours", Value::real(*request.deadline_hours));
  }
  if (request.budget) file.attribute("/plan", "budget", Value::real(*request.budget));
  return file.image();
}

std::string size_line(std::string_view lead, const study::Largest::Size& size) {
  const analysis::Summary& summary = size.summary;
  return paragraph(
      "", fmt::format("{} {}: a global batch of {}, GPU {} of {} GiB, {} a step, MFU {}.", lead,
                      with_commas(size.value), with_commas(size.global_batch),
                      gibibytes(summary.peaks.device), gibibytes(summary.capacity),
                      format_seconds(summary.step_time_s), percent(summary.mfu, 1)));
}

}  // namespace

std::string plan_report(const Plan& plan, bool all) {
  std::string text =
      paragraph("", fmt::format("{}: {} {} at a global batch of {}; {} candidates, {} simulations",
                                plan.model, count_text(plan.request.tokens),
                                counted(plan.takes_tokens), with_commas(plan.global_batch),
                                with_commas(plan.candidates), with_commas(plan.simulations)));
  if (plan.cut_short)
    text += "The least promising candidates were not simulated; --exhaustive tries them all.\n";
  if (plan.candidates == 0) {
    return text + '\n' +
           paragraph("",
                     "There is nothing to try. The micro-batch times the data-parallel GPUs must "
                     "divide the global batch. Change --global-batch or the sizes, or hold fewer "
                     "keys with --set and --keep.");
  }
  if (plan.choices.empty()) {
    return text + "\nNothing fits. Raise --max-gpus, add machines, or shorten the sample.\n";
  }
  Choices frontier = choices_where(plan, [](const Choice& choice) { return choice.frontier; });
  std::stable_sort(frontier.begin(), frontier.end(),
                   [](const Choice* a, const Choice* b) { return a->hours < b->hours; });
  text += table_of(plan, "The frontier, where less time costs more:", frontier);
  text += table_of(plan, all ? "Every cluster that fits:" : "The smallest clusters that fit:",
                   choices_where(plan, [all](const Choice& c) { return all || c.smallest; }));
  text += fmt::format(
      "\nPeaks are in GiB, of a GPU and of a node. Batch is micro-batch x accumulation.{}\n\n",
      limits_text(plan).empty() ? "" : "\nx: not" + limits_text(plan) + '.');
  return text + conclusion(plan, frontier);
}

std::string largest_report(const study::Largest& largest) {
  std::string text;
  if (largest.fitting) {
    text = size_line(fmt::format("The largest {} that fits is", largest.key), *largest.fitting);
    if (!largest.safe) text += "It is marginal, and so is every smaller one.\n";
    if (largest.safe && largest.safe->value < largest.fitting->value) {
      text += size_line("It is marginal; the largest with room to spare is", *largest.safe);
    }
  } else {
    text =
        fmt::format("No {} fits; `shardsim advise` searches for settings that do.\n", largest.key);
  }
  if (!largest.failing) return text + paragraph("", "The next is refused: " + largest.refusal);
  return text + paragraph("", fmt::format("At {} the job {}.", with_commas(largest.failing->value),
                                          failure_words(largest.failing->summary)));
}

void save_plan(const Plan& plan, const std::string& hdf5, const std::string& csv) {
  const std::vector<Column> columns = columns_of(plan);
  if (!hdf5.empty()) write_file(hdf5, image_of(plan, columns));
  if (!csv.empty()) write_file(csv, csv_of(columns));
}

}  // namespace shardsim::output
