#include "sim/study/calibrate/score.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <tbb/parallel_for.h>

#include "sim/analysis/summary.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/names.hpp"
#include "sim/study/evaluate.hpp"

namespace shardsim::study {
namespace {

constexpr auto verdicts = std::to_array<std::string_view>({"fits", "fails", "fails_where"});

Value lookup(const Value& summary, std::string_view path) {
  const Value* value = summary.is_map() ? summary.find_path(path) : nullptr;
  return value == nullptr ? Value() : *value;
}

bool failed_where_reported(const Value& summary, const Value& measured) {
  const Value::List& phases = measured.at("oom_phase").items();
  return lookup(summary, "oom.device") == measured.at("oom_device") &&
         std::find(phases.begin(), phases.end(), lookup(summary, "oom.phase")) != phases.end();
}

Score score_of(std::string_view metric, std::vector<Weighted> errors) {
  Score score{.metric = std::string(metric), .count = static_cast<int>(errors.size())};
  double total = 0, right = 0;
  for (Weighted& error : errors) {
    error.value = std::abs(error.value);
    total += error.weight;
    right += error.value == 0 ? error.weight : 0;
  }
  if (std::find(verdicts.begin(), verdicts.end(), metric) != verdicts.end())
    score.right = right / total;
  score.median = quantile(errors, 0.5);
  score.p90 = quantile(errors, 0.9);
  score.max = quantile(errors, 1);
  return score;
}

}  // namespace

void move_to_cluster(std::vector<Case>& cases, const Value& scenario, const Library& library) {
  // A mistake in the cluster is the user's to mend, and not a refusal of every case.
  (void)analysis::prepare(
      importers::read_scenario(scenario.with("model", Value::text("gpt2")), library), library);
  for (Case& reference : cases) {
    Value moved = reference.scenario.with("cluster", scenario.at("cluster"));
    for (const Key key : {keys::nodes, keys::gpus_per_node, keys::world_size}) {
      const Value* own = reference.scenario.find_path(key);
      if (own != nullptr) moved = with_setting(moved, key, *own);
    }
    reference.scenario = moved;
  }
}

std::vector<Check> check_case(const Case& reference, const Library& library) {
  Check common{.id = reference.id, .family = reference.family, .framework = "refused"};
  Value summary;
  try {
    const analysis::Run run = evaluate(reference.scenario, library);
    summary = analysis::to_value(analysis::summarize(run));
    common.framework = run.setup.scenario.strategy.framework->name;
    common.peer_groups = analysis::peer_groups(run.setup.scenario);
    common.fit_probability = summary.at("fit_probability");
  } catch (const std::exception& error) {
    common.refusal = error.what();
  }
  std::vector<Check> checks;
  const auto add = [&](std::string_view metric, double error, const Value& predicted,
                       const Value& measured) {
    Check& check = checks.emplace_back(common);
    check.metric = metric;
    check.error = error;
    check.predicted = predicted;
    check.measured = measured;
  };
  for (const Figure& figure : figures) {
    const Value* measured = reference.measured.find(figure.metric);
    if (measured == nullptr) continue;
    const double expected = measured->as_real(0, 1e30);
    if (const Value predicted = lookup(summary, figure.path); predicted.is_null()) {
      add(figure.metric, 1, predicted, *measured);
    } else {
      const double value = predicted.as_real(-1e30, 1e30) / figure.unit;
      add(figure.metric, expected == 0 ? static_cast<double>(value != 0) : value / expected - 1,
          Value::real(value), *measured);
    }
  }
  if (const Value* fits = reference.measured.find("fits")) {
    const Value predicted = lookup(summary, "fits");
    add(fits->as_bool() ? "fits" : "fails", predicted == Value::boolean(fits->as_bool()) ? 0 : 1,
        predicted, *fits);
  }
  if (const Value* phases = reference.measured.find("oom_phase")) {
    add("fails_where", failed_where_reported(summary, reference.measured) ? 0 : 1,
        Value::list({lookup(summary, "oom.device"), lookup(summary, "oom.phase")}),
        Value::list({reference.measured.at("oom_device"), *phases}));
  }
  return checks;
}

std::vector<Check> check_cases(const std::vector<Case>& cases, const Library& library) {
  std::vector<std::vector<Check>> each(cases.size());
  tbb::parallel_for(std::size_t{0}, cases.size(),
                    [&](std::size_t i) { each[i] = check_case(cases[i], library); });
  std::vector<Check> checks;
  for (const std::vector<Check>& own : each) checks.insert(checks.end(), own.begin(), own.end());
  return checks;
}

double family_weight(std::size_t family_size) {
  return std::min(1.0, 10.0 / static_cast<double>(family_size));
}

std::vector<Weighted> weighted_errors(const std::vector<Check>& checks, std::string_view metric) {
  std::map<std::string_view, std::size_t> sizes;
  for (const Check& check : checks) sizes[check.family] += check.metric == metric ? 1 : 0;
  std::vector<Weighted> errors;
  for (const Check& check : checks) {
    if (check.metric == metric) errors.push_back({check.error, family_weight(sizes[check.family])});
  }
  return errors;
}

std::vector<Score> scores(const std::vector<Check>& checks) {
  std::vector<Score> all;
  const auto add = [&](std::string_view metric) {
    std::vector<Weighted> errors = weighted_errors(checks, metric);
    if (!errors.empty()) all.push_back(score_of(metric, std::move(errors)));
  };
  for (const Figure& figure : figures) add(figure.metric);
  for (const std::string_view verdict : verdicts) add(verdict);
  return all;
}

std::vector<Experiment> step_experiments(const std::vector<Case>& cases, const Library& library) {
  std::vector<Experiment> experiments;
  std::map<std::string, std::size_t> sizes;
  for (const Case& reference : cases) {
    const Value* step = reference.measured.find("step_time_s");
    if (step == nullptr) continue;
    experiments.push_back({reference.family,
                           importers::read_scenario(reference.scenario, library),
                           {{WholeStep{}, step->as_real(1e-9, 1e9)}}});
    ++sizes[reference.family];
  }
  for (Experiment& experiment : experiments)
    experiment.timings.front().weight = family_weight(sizes[experiment.source]);
  return experiments;
}

}  // namespace shardsim::study
