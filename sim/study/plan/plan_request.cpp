#include <algorithm>
#include <cctype>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/study/plan/plan.hpp"
#include "sim/study/sweep/sweep.hpp"

namespace shardsim::study {
namespace {

constexpr std::size_t most_machines = 64;
constexpr std::size_t most_world_sizes = 256;
constexpr Count most_jobs = 4096;

using Units = std::vector<std::pair<std::string_view, double>>;

/// A positive number, bare or followed by one of `units`.
double amount(const Value& written, const Units& units, std::string_view expected) {
  const std::string text = lower_case(written.as_text());
  std::string_view digits = trimmed(text);
  while (!digits.empty() && std::isalpha(static_cast<unsigned char>(digits.back())) != 0) {
    digits.remove_suffix(1);
  }
  const std::string_view unit = trimmed(text).substr(digits.size());
  const auto found = std::find_if(units.begin(), units.end(),
                                  [unit](const auto& known) { return known.first == unit; });
  const std::optional<double> number = parse_real(trimmed(digits));
  if (!number || *number <= 0 || *number > 1e24 || (!unit.empty() && found == units.end())) {
    throw InputError(written.where(), "found {}; expected {}", excerpt(written.as_text()),
                     expected);
  }
  return *number * (unit.empty() ? 1 : found->second);
}

double large_number(const Value& written) {
  return amount(written, {{"k", 1e3}, {"m", 1e6}, {"b", 1e9}, {"t", 1e12}},
                "a positive number, such as 2e12, 300B or 50k");
}

/// A bare number is in hours.
double hours(const Value& written) {
  const std::string text = written.as_text();
  const std::optional<double> seconds =
      parse_seconds(parse_real(trimmed(text)) ? text + "h" : text);
  if (!seconds || *seconds <= 0 || *seconds > 1e24) {
    throw InputError(written.where(), "found {}; expected a time, such as 36h, 14d or 2w",
                     excerpt(text));
  }
  return *seconds / 3600;
}

Value::List items_of(const Value& written, std::size_t most) {
  Value::List items = expand_values(written);
  if (items.size() > most) {
    throw InputError(written.where(), "{} are more than the limit of {}; give fewer", items.size(),
                     most);
  }
  return items;
}

}  // namespace

PlanRequest read_plan_request(const Value& options, const Value::Map& settings) {
  options.allow_only({"tokens", "machines", "prices", "deadline", "budget", "max_gpus",
                      "world_sizes", "keep", "marginal", "exhaustive", "jobs", "batch_tolerance",
                      "all"});
  PlanRequest request;
  for (const auto& [name, value] : options.entries()) {
    if (value.is_null()) continue;
    if (name == "tokens") request.tokens = large_number(value);
    if (name == "machines") request.machines = items_of(value, most_machines);
    if (name == "prices") request.prices = value;
    if (name == "deadline") request.deadline_hours = hours(value);
    if (name == "budget") request.budget = large_number(value);
    if (name == "max_gpus") request.max_gpus = static_cast<int>(value.as_count(1, limits::ranks));
    if (name == "marginal") request.marginal = value.as_bool();
    if (name == "exhaustive") request.exhaustive = value.as_bool();
    if (name == "all") request.all = value.as_bool();
    if (name == "batch_tolerance") request.batch_tolerance = value.as_real(0, 50) / 100;
    if (name == "jobs") request.jobs = static_cast<int>(value.as_count(1, most_jobs));
    if (name == "world_sizes") {
      for (const Value& size : items_of(value, most_world_sizes)) {
        request.world_sizes.push_back(static_cast<int>(size.as_count(1, limits::ranks)));
      }
    }
    if (name != "keep") continue;
    for (const Value& written : expand_values(value)) {
      const std::string key = canonical_key(written.as_text());
      if (!is_key(key) && !is_key_group(key)) refuse_unknown_key(key, written.where());
      request.keep.push_back(key);
    }
  }
  for (const auto& [key, value] : settings) {
    for (const auto& setting : settings_in(with_setting({}, key, value))) {
      if (is_key(setting.first)) request.keep.push_back(setting.first);
    }
  }
  if (request.tokens == 0) {
    throw InputError({}, "a plan needs the tokens to train on, as in --tokens 300B");
  }
  return request;
}

}  // namespace shardsim::study
