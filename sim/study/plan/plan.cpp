#include "sim/study/plan/plan.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>

#include "sim/input/scenario/parse.hpp"
#include "sim/study/advise/trials.hpp"
#include "sim/study/parallel.hpp"
#include "sim/study/plan/cluster_search.hpp"
#include "sim/study/plan/goodput.hpp"
#include "sim/study/plan/prices.hpp"

namespace shardsim::study {
namespace {

constexpr double seconds_an_hour = 3600, hours_a_year = 365 * 24;
/// A cluster that takes over a year, and this many times as long as the fastest, is left out.
constexpr double most_slowdown = 4;
constexpr Count most_confirming_work = 30'000;

struct Site {
  std::size_t machine = 0;
  int world_size = 0;
  ClusterResult result;
  std::optional<Choice> choice;  ///< What `result` comes to, once it has been asked.
  bool is_listed = false;        ///< Among the plan's choices.
};

std::vector<Site> search_sites(const PlanSpace& space, const PlanRequest& request,
                               const Progress& progress) {
  std::deque<MachineSearch> searches;
  std::vector<Site> sites;
  for (const PlanSpace::Machine& machine : space.machines()) {
    for (const int size : machine.world_sizes) sites.push_back({searches.size(), size});
    searches.emplace_back(space, machine, request);
  }
  std::mutex mutex;
  std::size_t finished = 0;
  if (progress) progress(0, sites.size());
  in_parallel(sites.size(), request.jobs, [&](std::size_t i) {
    Site& site = sites[i];
    try {
      site.result = searches[site.machine].search(site.world_size);
    } catch (const InputError& error) {  // The machine cannot be had in this size.
      site.result.refusal = error.what();
    }
    const std::scoped_lock lock(mutex);
    if (progress) progress(++finished, sites.size());
  });
  std::vector<Candidate> seeds;
  for (const Site& site : sites) {
    if (site.result.best) seeds.push_back(*site.result.best);
  }
  in_parallel(sites.size(), request.jobs, [&](std::size_t i) {
    Site& site = sites[i];
    if (site.result.candidates > 0)
      searches[site.machine].improve(site.world_size, seeds, site.result);
  });
  return sites;
}

void add_run_time(Choice& choice, const analysis::Setup& setup, const PlanRequest& request) {
  const analysis::Summary& summary = choice.summary;
  const WholeRun run =
      whole_run(setup, std::ceil(request.tokens / summary.tokens_per_step), summary.step_time_s);
  const double interval = best_interval(run), seconds = expected_seconds(run, interval);
  choice.hours = seconds / seconds_an_hour;
  choice.range = summary.ranges.step_time;
  const bool can_fail = setup.scenario.cluster.failures.has_value();
  if (!std::isfinite(seconds) || (!can_fail && !request.deadline_hours)) return;
  const std::vector<double> lengths = replayed_seconds(run, interval, choice.range);
  if (request.deadline_hours) {
    const auto late = std::ranges::upper_bound(lengths, *request.deadline_hours * seconds_an_hour);
    choice.deadline_probability =
        static_cast<double>(late - lengths.begin()) / static_cast<double>(lengths.size());
  }
  if (!can_fail) return;
  choice.range = {std::min(1.0, lengths[lengths.size() / 10] / seconds),
                  std::max(1.0, lengths[lengths.size() * 9 / 10] / seconds)};
  choice.goodput = run.steps * run.step / seconds;
  choice.checkpoint_interval_s = interval;
}

Choice choice_at(const Site& site, const PlanSpace& space, const PlanRequest& request,
                 const Prices::Rate& rate) {
  const PlanSpace::Machine& machine = space.machines()[site.machine];
  const Candidate& best = *site.result.best;
  const analysis::Summary& summary = site.result.summary;
  const analysis::Setup setup = space.prepare(machine, site.world_size, best);
  Choice choice{.machine = machine.name,
                .settings = best.words(),
                .set = space.settings(machine, site.world_size, best),
                .scenario = scenario_document(setup.scenario),
                .summary = summary,
                .global_batch = global_batch_of(setup),
                .extrapolated = site.result.extrapolated};
  add_run_time(choice, setup, request);
  choice.cost = choice.hours * rate.per_hour * (rate.by_node ? summary.nodes : summary.world_size);
  choice.in_limits = choice.hours <= request.deadline_hours.value_or(choice.hours) &&
                     choice.cost <= request.budget.value_or(choice.cost);
  return choice;
}

void mark_frontier(std::vector<Choice>& choices) {
  for (Choice& choice : choices) {
    choice.frontier = std::none_of(choices.begin(), choices.end(), [&](const Choice& other) {
      return other.hours <= choice.hours && other.cost <= choice.cost &&
             (other.hours < choice.hours || other.cost < choice.cost);
    });
  }
}

std::optional<std::size_t> choose(const Plan& plan) {
  const bool for_speed = plan.request.budget && !plan.request.deadline_hours;
  const auto merit = [for_speed](const Choice& choice) {
    return for_speed ? std::pair(choice.hours, choice.cost) : std::pair(choice.cost, choice.hours);
  };
  std::optional<std::size_t> chosen;
  for (std::size_t i = 0; i < plan.choices.size(); ++i) {
    const Choice& choice = plan.choices[i];
    if (choice.in_limits && (!chosen || merit(choice) < merit(plan.choices[*chosen]))) chosen = i;
  }
  return chosen;
}

/// The most hours that a listed cluster may take.
double longest_listed(const std::vector<Choice>& choices, const PlanRequest& request) {
  double fastest = std::numeric_limits<double>::max() / most_slowdown;
  if (request.all || !request.world_sizes.empty()) return fastest;
  const bool any_in_limits = std::ranges::any_of(choices, &Choice::in_limits);
  for (const Choice& choice : choices) {
    if (choice.in_limits || !any_in_limits) fastest = std::min(fastest, choice.hours);
  }
  return std::max({hours_a_year, request.deadline_hours.value_or(0), most_slowdown * fastest});
}

void list_choices(Plan& plan, std::vector<Site>& sites, const PlanSpace& space,
                  const std::vector<Prices::Rate>& rates) {
  std::vector<Choice> all;
  for (Site& site : sites) {
    if (!site.result.best) continue;
    if (!site.choice) site.choice = choice_at(site, space, plan.request, rates[site.machine]);
    all.push_back(*site.choice);
  }
  const double longest = longest_listed(all, plan.request);
  plan.choices.clear();
  auto next = all.begin();
  for (Site& site : sites) {
    site.is_listed = site.result.best && next->hours <= longest;
    if (!site.result.best) continue;
    Choice& choice = *next++;
    if (!site.is_listed) continue;
    plan.fuses |= site.result.best->kernels || site.result.best->loss;
    choice.smallest = plan.choices.empty() || plan.choices.back().machine != choice.machine;
    plan.choices.push_back(std::move(choice));
  }
  mark_frontier(plan.choices);
  plan.chosen = choose(plan);
}

/// Simulates the whole step of the chosen cluster, which people will act on. False if that was
/// done already, or would take too long.
bool confirm_choice(const Plan& plan, std::vector<Site>& sites, const PlanSpace& space) {
  if (!plan.chosen || !plan.choices[*plan.chosen].extrapolated) return false;
  std::size_t position = 0;
  Site& site = *std::find_if(sites.begin(), sites.end(), [&](const Site& other) {
    return other.is_listed && position++ == *plan.chosen;
  });
  ClusterResult& result = site.result;
  analysis::Setup setup =
      space.prepare(space.machines()[site.machine], site.world_size, *result.best);
  if (work_of(setup) > most_confirming_work) return false;
  result.summary = analysis::summarize(analysis::simulate(std::move(setup)));
  result.extrapolated = false;
  site.choice.reset();
  ++result.simulations;
  if (!result.summary.fits()) result.best.reset();
  return true;
}

/// Why a machine has no choice, or none on a size that was asked for.
std::string reason_for_none(const std::vector<const Site*>& sites, Count global_batch) {
  const auto any = [&](auto holds) { return std::any_of(sites.begin(), sites.end(), holds); };
  if (any([](const Site* site) { return site->result.saw_marginal; })) {
    return "only marginal settings fit, which --marginal accepts";
  }
  if (!sites.back()->result.refusal.empty()) return sites.back()->result.refusal;
  if (any([](const Site* site) { return site->result.candidates > 0; })) return "nothing fits";
  return fmt::format(
      "no layout divides the global batch of {} within --batch-tolerance and agrees with the keys "
      "kept",
      global_batch);
}

void explain_gaps(Plan& plan, const std::vector<Site>& sites, const PlanSpace& space) {
  for (std::size_t machine = 0; machine < space.machines().size(); ++machine) {
    const std::string& name = space.machines()[machine].name;
    std::vector<const Site*> empty;
    for (const Site& site : sites) {
      if (site.machine == machine && !site.result.best) empty.push_back(&site);
    }
    if (!plan.request.world_sizes.empty()) {
      for (const Site* site : empty) {
        plan.warnings.push_back(fmt::format("{} with {} GPUs: {}", name, site->world_size,
                                            reason_for_none({site}, plan.global_batch)));
      }
    } else if (empty.size() == space.machines()[machine].world_sizes.size()) {
      plan.warnings.push_back(fmt::format("{} with up to {} GPUs: {}", name,
                                          empty.back()->world_size,
                                          reason_for_none(empty, plan.global_batch)));
    }
  }
}

/// Tells of the marginal settings that gain most, among those that would be on the frontier.
void mention_marginal(Plan& plan, const std::vector<Site>& sites) {
  std::string words;
  double least_share = 1;
  std::size_t position = 0;
  for (const Site& site : sites) {
    if (!site.is_listed) continue;
    const Choice& choice = plan.choices[position++];
    if (!site.result.faster_marginal) continue;
    const double share = site.result.marginal_seconds / choice.summary.step_time_s;
    const auto beats = [&](const Choice& other) {
      return other.hours <= share * choice.hours && other.cost <= share * choice.cost;
    };
    if (share >= least_share || std::any_of(plan.choices.begin(), plan.choices.end(), beats)) {
      continue;
    }
    least_share = share;
    words = fmt::format(
        "{} with {} GPUs: marginal settings would take {:.0f}% less time ({}); --marginal accepts "
        "such settings",
        choice.machine, site.world_size, 100 * (1 - share), site.result.faster_marginal->words());
  }
  if (!words.empty()) plan.warnings.push_back(words);
}

}  // namespace

Plan plan(const Value& document, const PlanRequest& request, const Library& library,
          const Progress& progress) {
  const PlanSpace space(document, request, library);
  const Prices prices(request.prices);
  std::vector<Prices::Rate> rates;
  for (const PlanSpace::Machine& machine : space.machines())
    rates.push_back(prices.rate(machine.names));

  const analysis::Setup bare = space.bare(space.machines().front(), 1);
  Plan plan{.request = request,
            .scenario = document,
            .model = bare.scenario.model.name,
            .global_batch = space.global_batch(),
            .takes_tokens = bare.model.facts().takes_tokens,
            .currency = prices.currency(),
            .example_prices = prices.are_examples(),
            .warnings = space.warnings()};
  if (prices.are_examples()) {
    plan.warnings.emplace_back(
        "the prices are examples, not quotes; copy the file and enter yours");
  }
  std::vector<Site> sites = search_sites(space, request, progress);
  list_choices(plan, sites, space, rates);
  while (confirm_choice(plan, sites, space)) list_choices(plan, sites, space, rates);
  for (const Site& site : sites) {
    plan.candidates += site.result.candidates;
    plan.simulations += site.result.simulations;
    plan.cut_short |= site.result.cut_short;
    plan.warnings.insert(plan.warnings.end(), site.result.defects.begin(),
                         site.result.defects.end());
  }
  explain_gaps(plan, sites, space);
  const auto is_left_out = [](const Site& site) { return site.result.best && !site.is_listed; };
  plan.left_out = std::ranges::count_if(sites, is_left_out);
  if (plan.left_out > 0) {
    plan.warnings.push_back(
        fmt::format("{} of the clusters that fit would take over a year, and are left out; --all "
                    "lists those that ever finish",
                    plan.left_out));
  }
  mention_marginal(plan, sites);
  return plan;
}

Value to_value(const Plan& plan) {
  const auto real_or_null = [](std::optional<double> number) {
    return number ? Value::real(*number) : Value();
  };
  Value::List rows;
  for (const Choice& choice : plan.choices) {
    const analysis::Range& range = choice.range;
    Value::Map row{{"machine", Value::text(choice.machine)},
                   {"settings", Value::text(choice.settings)},
                   {"set", Value::map(choice.set)},
                   {"hours", Value::real(choice.hours)},
                   {"hours_low", Value::real(choice.hours * range.low)},
                   {"hours_high", Value::real(choice.hours * range.high)},
                   {"cost", Value::real(choice.cost)},
                   {"cost_low", Value::real(choice.cost * range.low)},
                   {"cost_high", Value::real(choice.cost * range.high)},
                   {"currency", Value::text(plan.currency)},
                   {"extrapolated", Value::boolean(choice.extrapolated)},
                   {"frontier", Value::boolean(choice.frontier)},
                   {"smallest", Value::boolean(choice.smallest)},
                   {"in_limits", Value::boolean(choice.in_limits)},
                   {"chosen", Value::boolean(plan.chosen == rows.size())},
                   {"global_batch", Value::integer(choice.global_batch)},
                   {"goodput", real_or_null(choice.goodput)},
                   {"checkpoint_interval_s", real_or_null(choice.checkpoint_interval_s)},
                   {"deadline_probability", real_or_null(choice.deadline_probability)}};
    const Value summary = to_value(choice.summary);
    row.insert(row.end(), summary.entries().begin(), summary.entries().end());
    rows.push_back(Value::map(std::move(row)));
  }
  return Value::list(std::move(rows));
}

}  // namespace shardsim::study
