#include "sim/import/foreign_keys.hpp"

#include <algorithm>
#include <unordered_set>

#include <fnmatch.h>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/words.hpp"

namespace shardsim::importers {

namespace {

constexpr std::size_t most_keys = 2000;

}  // namespace

ForeignKeys::ForeignKeys(const Value& mapping, std::string_view prefix) {
  if (mapping.is_null()) return;
  if (mapping.entries().size() > most_keys) {
    throw InputError(mapping.where(),
                     "{} keys are over the limit of {}; check that this is the right file",
                     mapping.entries().size(), most_keys);
  }
  std::unordered_set<std::string> seen;
  for (const auto& [written, value] : mapping.entries()) {
    std::string name = canonical_key(written);
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
    if (!seen.insert(name).second) {
      throw InputError(value.where(), "duplicate key {}; keep one of the two", excerpt(written));
    }
    if (!value.where().is_default) written_.emplace(name, value);
    entries_.push_back({std::move(name), value});
  }
}

Value ForeignKeys::take(std::span<const std::string_view> spellings) {
  Value found;
  for (const std::string_view name : spellings) {
    known_.emplace_back(name);
    for (Entry& entry : entries_) {
      if (entry.name != name) continue;
      entry.taken = true;
      const bool overrides = found.where().is_default && !entry.value.where().is_default;
      if (found.is_null() || (overrides && !entry.value.is_null())) found = entry.value;
    }
  }
  if (!found.is_null() && !found.where().is_default) {
    for (const std::string_view name : spellings)
      written_.insert_or_assign(std::string(name), found);
  }
  return found;
}

void ForeignKeys::add(const Value& mapping) {
  for (const Entry& entry : ForeignKeys(mapping).entries_) {
    std::erase_if(entries_, [&](const Entry& old) { return old.name == entry.name; });
    entries_.push_back(entry);
  }
}

Value ForeignKeys::peek(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? Value() : found->value;
}

Value::Map ForeignKeys::untaken() const {
  Value::Map left;
  for (const Entry& entry : entries_) {
    if (!entry.taken && !entry.value.where().is_default) left.emplace_back(entry.name, entry.value);
  }
  return left;
}

bool ForeignKeys::flag(std::string_view name, bool fallback) {
  const Value value = take(name);
  return value.is_null() ? fallback : value.as_bool();
}

void ForeignKeys::pass(Names names) {
  for (const std::string_view name : names) {
    const bool is_prefix = name.ends_with('*');
    for (Entry& entry : entries_) {
      entry.taken |=
          is_prefix ? entry.name.starts_with(name.substr(0, name.size() - 1)) : entry.name == name;
    }
  }
}

std::vector<Value> ForeignKeys::rest() const {
  std::vector<Value> values;
  for (const Entry& entry : entries_) {
    if (!entry.taken && !is_off(entry.value)) values.push_back(entry.value);
  }
  return values;
}

void ForeignKeys::refuse_misspellings(std::size_t least_length) const {
  for (const Entry& entry : entries_) {
    // Names such as tp_size and ep_size are close to one another by design.
    if (entry.taken || entry.name.size() < least_length || entry.name.find("p_") == 1) continue;
    for (const std::string& name : known_) {
      if (!is_slip_for(entry.name, name)) continue;
      throw InputError(entry.value.where(), "unknown key {}; did you mean '{}'?",
                       excerpt(entry.name), name);
    }
  }
}

bool says(const Value& value, std::string_view word) {
  return value.kind() == Value::Kind::text && same_name(trimmed(value.as_text()), word);
}

bool says_any(const Value& value, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return says(value, word); });
}

std::vector<std::string> names_in(const Value& list) {
  std::string text = list.is_list() ? list.to_string() : list.as_text();
  constexpr std::string_view punctuation = ",[]\"'";
  std::ranges::replace_if(
      text, [&](char c) { return punctuation.find(c) != std::string_view::npos; }, ' ');
  const std::vector<std::string_view> names = input::words_of(text);
  return {names.begin(), names.end()};
}

std::string joined_names(const Value& list) {
  const std::vector<std::string> names = names_in(list);
  return joined({names.begin(), names.end()}, ",");
}

std::string option_name(std::string_view written) {
  std::string name = canonical_key(written);
  std::ranges::replace(name, '.', '_');
  return name;
}

bool fits_pattern(std::string_view text, std::string_view pattern) {
  return fnmatch(lower_case(pattern).c_str(), lower_case(text).c_str(), 0) == 0;
}

bool is_on(const Value& flag) { return !flag.is_null() && flag.as_bool(); }

bool is_off(const Value& value) {
  if (value.is_null()) return true;
  if (value.is_list()) return value.items().empty();
  if (value.is_map()) {
    if (const Value* enabled = value.find("enabled")) return is_off(*enabled);
    return std::all_of(value.entries().begin(), value.entries().end(),
                       [](const auto& entry) { return is_off(entry.second); });
  }
  const std::string text = value.as_text();
  return text.empty() || same_name(text, "none") || parse_bool(text) == false ||
         parse_real(text) == 0;
}

}  // namespace shardsim::importers
