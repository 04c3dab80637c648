#include "sim/study/plan/largest.hpp"

#include <map>
#include <numeric>

#include "sim/base/text.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/study/evaluate.hpp"
#include "sim/study/layouts.hpp"

namespace shardsim::study {
namespace {

using analysis::Verdict;

/// Sizes are multiples of this many tokens, and of what the layout splits a sequence by.
constexpr Count length_unit = 64;

class Sizes {
 public:
  Sizes(Value document, std::string key, Count unit, const Library& library)
      : document_(std::move(document)), key_(std::move(key)), unit_(unit), library_(library) {}

  /// A size whose verdict is at most `worst` while the next one's is not, by doubling and
  /// bisection.
  std::optional<Largest::Size> largest(Verdict worst) {
    const auto holds = [&](Count units) {
      const std::optional<Largest::Size>& size = at(units * unit_);
      return size && size->summary.verdict <= worst;
    };
    if (!holds(1)) return std::nullopt;
    Count low = 1;
    while (holds(2 * low)) low *= 2;
    for (Count high = 2 * low; high - low > 1;) {
      const Count middle = (low + high) / 2;
      (holds(middle) ? low : high) = middle;
    }
    return at(low * unit_);
  }

  /// Unset where the size is refused, as every size is beyond some limit.
  const std::optional<Largest::Size>& at(Count value) {
    const auto [entry, added] = sizes_.try_emplace(value);
    if (!added) return entry->second;
    try {
      const Value document = with_setting(document_, key_, Value::integer(value));
      const analysis::Run run = evaluate(document, library_);
      entry->second = {value, global_batch_of(run.setup), analysis::summarize(run)};
    } catch (const InputError& error) {
      if (value == unit_) throw;
      refusals_[value] = error.what();
    }
    return entry->second;
  }

  std::string refusal(Count value) { return refusals_[value]; }

 private:
  Value document_;
  std::string key_;
  Count unit_;
  const Library& library_;
  std::map<Count, std::optional<Largest::Size>> sizes_;
  std::map<Count, std::string> refusals_;
};

}  // namespace

bool asks_for_model(const Value& what) { return same_name(what.as_text(), "model"); }

Largest largest(const Value& document, const Value& what, const Library& library) {
  const bool of_length = what.as_choice({"seq_len", "batch", "micro_batch", "model"}) == 0;
  const analysis::Setup setup =
      analysis::prepare(importers::read_scenario(document, library), library);
  const model::Facts& facts = setup.model.facts();
  if (of_length && !facts.takes_tokens) {
    throw InputError(what.where(), "{} takes no sequence; ask for the largest batch",
                     setup.scenario.model.name);
  }
  const Strategy& strategy = setup.scenario.strategy;
  Count unit = 1;
  if (of_length) {
    const Count split = Count{2} * strategy.cp * strategy.tp;
    unit = std::lcm(length_unit, split);
    if (facts.max_positions > 0 && facts.max_positions < unit) unit = 1;
  }
  // The micro-batches of a step stay as many as they are, whatever that makes the global batch.
  Largest result{.key = of_length ? keys::seq_len : keys::micro_batch};
  Sizes sizes(
      with_setting(document, keys::grad_accum, Value::integer(setup.scenario.workload.grad_accum)),
      result.key, unit, library);
  result.fitting = sizes.largest(Verdict::marginal);
  result.safe = sizes.largest(Verdict::fits);
  const Count next = (result.fitting ? result.fitting->value : 0) + unit;
  result.failing = sizes.at(next);
  result.refusal = sizes.refusal(next);
  return result;
}

Value to_value(const Largest& largest) {
  const auto size = [](const std::optional<Largest::Size>& found) {
    return found ? Value::integer(found->value) : Value();
  };
  return Value::map(
      {{"key", Value::text(largest.key)},
       {"largest", size(largest.fitting)},
       {"largest_safe", size(largest.safe)},
       {"global_batch", largest.fitting ? Value::integer(largest.fitting->global_batch) : Value()},
       {"summary", largest.fitting ? to_value(largest.fitting->summary) : Value()}});
}

}  // namespace shardsim::study
