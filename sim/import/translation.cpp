#include "sim/import/translation.hpp"

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

Where imported(Where place) {
  place.imported = true;
  return place;
}

bool mean_the_same(const std::string& one, const std::string& other) {
  return same_name(one, other) || (parse_real(one) && parse_real(one) == parse_real(other));
}

void warn_of_unassigned(const Value& count, Translation& into) {
  into.warn(count, fmt::format("is {}, which the command does not assign, so the cluster decides; "
                               "write the number, or set cluster.world_size",
                               excerpt(count.as_text())));
}

}  // namespace

bool is_unassigned(const Value& value) {
  return value.kind() == Value::Kind::text && value.as_text().find('$') != std::string::npos;
}

Where default_of(std::string_view tool, const Value& document) {
  return {.source = document.where().source, .key = fmt::format("{}'s default", tool)};
}

void Translation::state(std::string_view key, const Value& value) {
  Value& document = value.where().is_default ? assumed : stated;
  if (!value.is_null()) document = document.with(key, value.placed(imported(value.where())));
}

void Translation::state(std::string_view key, std::string_view word, const Value& cause) {
  state(key, Value::text(std::string(word), cause.where()));
}

void Translation::agree(std::string_view key, const Value& value) {
  const Value* earlier = stated.find_path(key);
  if (earlier && !value.is_null() && !value.where().is_default &&
      !mean_the_same(earlier->as_text(), value.as_text())) {
    throw InputError(value.where(), "this makes {} {}, but {} makes it {}; make them agree", key,
                     excerpt(value.as_text()), earlier->where().describe(),
                     excerpt(earlier->as_text()));
  }
  state(key, value);
}

void Translation::assume(std::string_view key, std::string_view word, Where place) {
  assumed = assumed.with(key, Value::text(std::string(word), imported(std::move(place))));
}

void Translation::state_or(std::string_view key, const Value& value, std::string_view fallback,
                           const Where& place) {
  if (value.is_null()) assume(key, fallback, place);
  state(key, value);
}

void Translation::forget(std::string_view key) {
  stated = stated.without(key);
  assumed = assumed.without(key);
}

std::string Translation::word(std::string_view key) const {
  const Value* value = stated.find_path(key);
  if (!value) value = assumed.find_path(key);
  return value && !value->is_map() ? value->as_text() : std::string();
}

void Translation::state_world(const Value& processes, const Value& machines) {
  if (is_unassigned(processes)) {
    warn_of_unassigned(processes, *this);
    state_world({}, is_unassigned(machines) ? Value() : machines);
    return;
  }
  if (processes.is_null() && machines.is_null()) return;
  forget("cluster");
  one_machine = per_node = {};
  if (is_unassigned(machines)) {
    if (processes.is_null()) warn_of_unassigned(machines, *this);
    state(keys::world_size, processes);
    return;
  }
  const Count nodes = machines.is_null() ? 1 : machines.as_count(1, limits::ranks);
  if (processes.is_null()) {
    state(keys::nodes, machines);
    return;
  }
  const Count ranks = processes.as_count(1, limits::ranks);
  if (ranks % nodes != 0) {
    throw InputError(
        processes.where(),
        "{} processes do not divide among {} machines; give the total over all of them", ranks,
        nodes);
  }
  state(keys::world_size, processes);
  if (nodes == 1) {
    one_machine = processes;
  } else {
    state(keys::gpus_per_node, Value::integer(ranks / nodes, machines.where()));
  }
}

void Translation::state_nodes(const Value& each, const Value& machines) {
  const bool counted = !each.is_null() && !is_unassigned(each);
  if (counted && is_unassigned(machines)) {
    state_world({}, machines);
    state(keys::gpus_per_node, each);
  } else if (counted && !machines.is_null()) {
    const Count ranks = each.as_count(1, 1024) * machines.as_count(1, limits::ranks);
    state_world(Value::integer(ranks, each.where()), machines);
  } else {
    state_world(each, machines);
  }
  if (counted && !one_machine.is_null()) per_node = each.placed(imported(each.where()));
}

void Translation::warn(const Value& about, std::string_view text) {
  warnings.push_back(fmt::format("{} {}", about.where().describe(), text));
}

void Translation::leave_out(const Value& about, std::string_view text) {
  warn(about, text);
  unmodelled.push_back(warnings.back());
}

void Translation::finish(const ForeignKeys& keys) {
  keys.refuse_misspellings();
  for (const Value& value : keys.rest()) warn(value, "is not modelled; ignored");
}

}  // namespace shardsim::importers
