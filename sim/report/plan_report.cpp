#include "sim/report/plan_report.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "sim/report/advice_report.hpp"
#include "sim/report/prose.hpp"
#include "sim/report/run_report.hpp"
#include "sim/report/table.hpp"

namespace shardsim::report {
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
    table.add({chosen              ? ">"
               : choice->in_limits ? ""
                                   : "x",
               choice->machine, with_commas(summary.world_size), duration_text(choice->hours),
               rounded(choice->cost), percent(summary.mfu, 1), gibibytes(summary.required),
               gibibytes(summary.host.peak),
               summary.nvme.peak > 0 ? gibibytes(summary.nvme.peak) : "-",
               choice->settings +
                   (choice->global_batch == plan.global_batch
                        ? ""
                        : fmt::format(" (global batch {})", with_commas(choice->global_batch))) +
                   (summary.verdict == analysis::Verdict::fits ? "" : " (marginal)")});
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
  const auto [low, high] = choice.range;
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

std::string failure_lines(const Choice& choice) {
  std::string text =
      "The time is that of the steps alone; --set cluster.failures=true adds loading, checkpoints "
      "and restarts.";
  if (choice.goodput && choice.checkpoint_interval_s) {
    text = fmt::format(
        "Save a checkpoint every {}. After loading, checkpoints and restarts, {:.1f}% of the time "
        "is useful work.",
        duration_text(*choice.checkpoint_interval_s / 3600), 100 * *choice.goodput);
  }
  if (const std::optional<double> chance = choice.deadline_probability) {
    text += fmt::format(" The chance of meeting the deadline is {}.",
                        *chance > 0.99 ? "over 99%" : percent(*chance, 1));
  }
  return paragraph("  ", text);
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
         paragraph("  ", range_words(plan, chosen)) + failure_lines(chosen) +
         set_flags(chosen.set, "  ");
}

std::string size_line(std::string_view lead, const study::Largest::Size& size) {
  const analysis::Summary& summary = size.summary;
  return paragraph(
      "", fmt::format("{} {}: a global batch of {}, GPU {} of {} GiB, {} a step, MFU {}.", lead,
                      with_commas(size.value), with_commas(size.global_batch),
                      gibibytes(summary.required), gibibytes(summary.capacity),
                      format_seconds(summary.step_time_s), percent(summary.mfu, 1)));
}

}  // namespace

std::string plan_report(const Plan& plan, bool all) {
  std::string text =
      unmodelled_headline(plan.choices.empty() ? std::vector<std::string>()
                                               : plan.choices.front().summary.unmodelled) +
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
                     "divide the global batch. Change --global-batch, --batch-tolerance or the "
                     "sizes, or hold fewer "
                     "keys with --set and --keep.");
  }
  if (plan.choices.empty() && plan.left_out > 0)
    return text + "\nFailures come too often for any cluster to finish. Check cluster.failures.\n";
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
      "\nGiB needed by a GPU, and of a node's RAM and disks. Batch is micro-batch x "
      "accumulation.{}{}\n\n",
      plan.fuses ? "\nAssumed: fused kernels and loss, Transformer Engine's under Megatron and "
                   "Liger's elsewhere.\n--keep workload.kernels,workload.loss plans without them."
                 : "",
      limits_text(plan).empty() ? "" : "\nx: not" + limits_text(plan) + '.');
  return text + conclusion(plan, frontier);
}

std::string largest_models_report(const study::LargestModels& largest) {
  using enum TextTable::Align;
  TextTable table({{"tuning", left},
                   {"model", left},
                   {"parameters"},
                   {"GPU"},
                   {"of"},
                   {"RAM"},
                   {"tokens/s"},
                   {"settings", left}});
  for (const study::LargestModels::Row& row : largest.rows) {
    const analysis::Summary& summary = row.summary;
    const std::string tuning = fmt::format("{}{}", row.tuning, row.offload ? ", offload" : "");
    if (row.model.empty()) {
      table.add({tuning, row.is_refused() ? "refused" : "none fits"});
      continue;
    }
    table.add({tuning, row.model, rounded(static_cast<double>(summary.parameters) / 1e9) + "B",
               gibibytes(summary.required), gibibytes(summary.capacity),
               gibibytes(summary.host.peak),
               rounded(summary.tokens_per_s_per_gpu * summary.world_size), row.settings});
  }
  const study::LargestModels::Row& own = largest.rows[largest.own];
  return unmodelled_headline(own.summary.unmodelled) +
         paragraph("", fmt::format("The largest text models that train with room to spare on {}:",
                                   largest.cluster)) +
         '\n' + table.text() + '\n' +
         paragraph("",
                   "Sizes are in GiB. Unless the scenario says otherwise: micro-batches of 1 x "
                   "2,048 tokens, full "
                   "checkpointing, a loss that stores no logits, a fused optimizer, weights built "
                   "in place, and "
                   "adapters on bf16. "
                   "--json gives each row's --set flags.");
}

std::string largest_report(const study::Largest& largest) {
  std::string text;
  text = unmodelled_headline(
      (largest.fitting ? largest.fitting : largest.failing)->summary.unmodelled);
  if (largest.fitting) {
    text += size_line(fmt::format("The largest {} that fits is", largest.key), *largest.fitting);
    if (!largest.safe) text += "It is marginal, and so is every smaller one.\n";
    if (largest.safe && largest.safe->value < largest.fitting->value) {
      text += size_line("It is marginal; the largest with room to spare is", *largest.safe);
    }
  } else {
    text +=
        fmt::format("No {} fits; `shardsim advise` searches for settings that do.\n", largest.key);
  }
  if (!largest.failing) return text + paragraph("", "The next is refused: " + largest.refusal);
  return text + paragraph("", fmt::format("At {} the job {}.", with_commas(largest.failing->value),
                                          failure_words(largest.failing->summary)));
}

}  // namespace shardsim::report
