#include "sim/input/scenario/key_index.hpp"

#include <unordered_set>

#include "sim/base/text.hpp"
#include "sim/input/scenario/key_table.hpp"

namespace shardsim {
namespace {

class Describer final : public KeyVisitor {
 public:
  std::vector<KeyDescription> keys;

 private:
  void visit(const KeyRow& key, const Field& field) override {
    keys.push_back({key.name, key.meaning, key.applies.text, key.fallback,
                    key.fallback.empty() ? field.show() : Value(), field.schema()});
  }
};

struct NameSets {
  std::unordered_set<std::string_view> keys, groups;
};

std::string_view parent_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? std::string_view() : name.substr(0, dot);
}

std::string_view leaf_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

const NameSets& name_sets() {
  static const NameSets sets = [] {
    NameSets made;
    for (const UnmodelledKey& key : unmodelled_keys()) made.keys.insert(key.name);
    for (const KeyDescription& key : key_descriptions()) {
      made.keys.insert(key.name);
      for (auto group = parent_of(key.name); !group.empty(); group = parent_of(group)) {
        made.groups.insert(group);
      }
    }
    return made;
  }();
  return sets;
}

/// Every key and group, in the order of the table.
std::vector<std::string_view> all_names() {
  std::vector<std::string_view> names;
  for (const KeyDescription& key : key_descriptions()) {
    for (auto name = key.name; !name.empty(); name = parent_of(name)) {
      if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
    }
  }
  return names;
}

}  // namespace

const std::vector<KeyDescription>& key_descriptions() {
  static const std::vector<KeyDescription> keys = [] {
    Scenario defaults;
    Describer describer;
    visit_keys(defaults, describer);
    return describer.keys;
  }();
  return keys;
}

bool is_key(std::string_view name) { return name_sets().keys.contains(name); }
bool is_key_group(std::string_view name) { return name_sets().groups.contains(name); }

void refuse_unknown_key(std::string_view name, const Where& where) {
  const std::vector<std::string_view> names = all_names();
  std::vector<std::string_view> siblings, leaves;
  for (const std::string_view known : names) {
    if (parent_of(known) == parent_of(name)) siblings.push_back(leaf_of(known));
    leaves.push_back(leaf_of(known));
  }
  std::string remedy = suggestion(leaf_of(name), siblings);
  const std::string_view elsewhere = nearest_name(leaf_of(name), leaves);
  const bool misplaced =
      elsewhere == leaf_of(name) || nearest_name(leaf_of(name), siblings).empty();
  if (!elsewhere.empty() && misplaced && leaf_of(name).size() > 1) {
    const auto position = std::find(leaves.begin(), leaves.end(), elsewhere) - leaves.begin();
    remedy = fmt::format("did you mean '{}'?", names[position]);
  } else if (siblings.empty()) {
    remedy = "see docs/scenario.md for the keys";
  }
  throw InputError(where, "unknown key {}; {}", excerpt(name), remedy);
}

}  // namespace shardsim
