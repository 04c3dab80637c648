// What every framework's files include: the spec, the hooks, and the job's names.
#pragma once

#include "sim/job/framework_spec.hpp"
#include "sim/job/hooks.hpp"
#include "sim/job/resolve_defaults.hpp"
#include "sim/scenario/key_visitor.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::frameworks {

using namespace job;  // A framework is written almost wholly in the job's terms.

/// The forms of options that count elements.
inline constexpr form::Whole any_elements{0, limits::elements}, some_elements{1, limits::elements};

/// One setting, for a `Remedy`.
inline Value::Map set_flag(Key key, bool value) { return {{key, Value::boolean(value)}}; }
inline Value::Map set_count(Key key, Count value) { return {{key, Value::integer(value)}}; }
inline Value::Map set_word(Key key, const char* value) { return {{key, Value::text(value)}}; }

inline bool trains(const Scenario& scenario) { return scenario.workload.mode == Mode::train; }

/// The remedy for a framework with `optional_pinning` that offloads to pageable memory.
inline Remedy pin_offloaded_state(const Scenario& scenario) {
  return {Goal::more_overlap,
          layout_of(scenario).tier() != Tier::none && !scenario.strategy.options.pin_memory,
          "pin offloaded state", set_flag(keys::pin_memory, true)};
}

}  // namespace shardsim::frameworks
