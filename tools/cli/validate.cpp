#include <algorithm>
#include <cmath>

#include "sim/import/load.hpp"
#include "sim/report/json.hpp"
#include "sim/study/calibrate/measurements.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

using Checks = std::vector<study::Check>;
using Groups = std::map<std::string, Checks>;

Groups by_family(const Checks& checks) {
  Groups groups;
  for (const study::Check& check : checks) groups[check.family].push_back(check);
  return groups;
}

/// A run with offload counts under its framework and under "offload".
Groups by_framework(const Checks& checks) {
  Groups groups;
  for (const study::Check& check : checks) {
    groups[check.framework].push_back(check);
    if (std::ranges::count(check.peer_groups, "offload") > 0) groups["offload"].push_back(check);
  }
  return groups;
}

std::string table(std::string_view title, const Checks& checks) {
  std::string text = fmt::format("{}\n", title);
  for (const study::Score& score : study::scores(checks)) {
    text += fmt::format("  {:<22}{:>5}  ", score.metric, score.count);
    text += score.right ? fmt::format("right {:6.1f}%\n", 100 * *score.right)
                        : fmt::format("median {:6.2f}%  p90 {:6.2f}%  max {:6.2f}%\n",
                                      100 * score.median, 100 * score.p90, 100 * score.max);
  }
  return text;
}

std::string worst(Checks checks, std::size_t count) {
  std::erase_if(checks, [](const study::Check& check) { return check.error == 0; });
  std::stable_sort(checks.begin(), checks.end(), [](const study::Check& a, const study::Check& b) {
    return std::abs(a.error) > std::abs(b.error);
  });
  checks.resize(std::min(count, checks.size()));
  const auto shown = [](const Value& value) {
    return value.kind() == Value::Kind::real ? fmt::format("{:.6g}", value.as_real(-1e30, 1e30))
                                             : value.to_string();
  };
  std::string text;
  for (const study::Check& check : checks) {
    const std::string detail = check.refusal.empty()
                                   ? fmt::format("predicted {}, measured {}",
                                                 shown(check.predicted), shown(check.measured))
                                   : check.refusal;
    text +=
        fmt::format("{:+7.1f}%  {}  {}: {}\n", 100 * check.error, check.id, check.metric, detail);
  }
  return text;
}

Value scores_value(const Checks& checks) {
  Value::Map metrics;
  for (const study::Score& score : study::scores(checks)) {
    Value::Map figures{{"count", Value::integer(score.count)}};
    if (score.right) {
      figures.emplace_back("right", Value::real(*score.right));
    } else {
      figures.insert(figures.end(), {{"median", Value::real(score.median)},
                                     {"p90", Value::real(score.p90)},
                                     {"max", Value::real(score.max)}});
    }
    metrics.emplace_back(score.metric, Value::map(std::move(figures)));
  }
  return Value::map(std::move(metrics));
}

Value groups_value(const Groups& groups) {
  Value::Map map;
  for (const auto& [name, checks] : groups) map.emplace_back(name, scores_value(checks));
  return Value::map(std::move(map));
}

Value to_value(const Checks& checks) {
  Value::List rows;
  for (const study::Check& check : checks) {
    rows.push_back(
        Value::map({{"id", Value::text(check.id)},
                    {"family", Value::text(check.family)},
                    {"framework", Value::text(check.framework)},
                    {"metric", Value::text(check.metric)},
                    {"predicted", check.predicted},
                    {"measured", check.measured},
                    {"error", Value::real(check.error)},
                    {"fit_probability", check.fit_probability},
                    {"refusal", check.refusal.empty() ? Value() : Value::text(check.refusal)}}));
  }
  return Value::map({{"all", scores_value(checks)},
                     {"frameworks", groups_value(by_framework(checks))},
                     {"families", groups_value(by_family(checks))},
                     {"checks", Value::list(std::move(rows))}});
}

Exit validate(const Arguments& arguments) {
  const Count shown =
      arguments.has("--worst") ? arguments.value("--worst").as_count(0, 1'000'000) : 10;
  const Library& library = arguments.library();
  std::vector<study::Case> cases = study::read_cases(arguments.all("CASES"), library);
  print_warnings(study::warnings_of(cases));
  if (arguments.has("--cluster")) {
    const Value given =
        importers::load_scenario({.cluster = arguments.name_or_mapping("--cluster")}, library);
    study::move_to_cluster(cases, given, library);
  }
  const Checks checks = study::check_cases(cases, library);
  if (checks.empty())
    throw InputError({},
                     "no case has a figure to check; `measured` takes step_time_s, "
                     "peak_allocated_gib, fits and others");
  if (arguments.has("--json")) {
    print(report::to_json(to_value(checks)) + '\n');
    return Exit::success;
  }
  for (const auto& [flag, group] :
       {std::pair{"--families", &by_family}, {"--frameworks", &by_framework}}) {
    if (!arguments.has(flag)) continue;
    for (const auto& [name, own] : group(checks)) print(table(name, own));
  }
  print(table("all", checks) + worst(checks, static_cast<std::size_t>(shown)));
  return Exit::success;
}

}  // namespace

Command validate_command() {
  return {
      .name = "validate",
      .summary = "Score the simulator against measured runs, yours or the project's",
      .example = "shardsim validate scenarios/cases/measured/*.jsonl --frameworks",
      .options =
          {{"CASES", "", "JSON Lines files, each line with a `scenario` and what was `measured`",
            true, true},
           {"--cluster", "MACHINE", "Run every case on this cluster, at the case's own size"},
           {"--families", "", "Also print a table for each family of cases"},
           {"--frameworks", "", "Also print a table for each framework, and one for offload"},
           {"--worst", "N", "List the N largest errors (10)"},
           {"--json", "", "Print every table and every check as JSON"}},
      .run = validate};
}

}  // namespace shardsim::cli
