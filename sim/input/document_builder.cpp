#include "sim/input/document_builder.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/input/yaml.hpp"

namespace shardsim::input {
namespace {

/// Every value holds its dotted key, so a long one is cut short.
constexpr std::size_t longest_key = 200;
constexpr std::size_t most_repeated = 100;

/// Long text counts as several values, so that aliases of it cannot fill memory either.
Count weight_of(const std::string& text) { return std::ssize(text) / 256; }

}  // namespace

Where DocumentBuilder::place_at(int line) const {
  Where where = place_;
  if (where.line > 0) where.line += std::max(line, 0);
  return where;
}

Where DocumentBuilder::next_place(int line) const {
  if (open_.empty()) return place_at(line);
  const Collection& parent = open_.back();
  Where where = place_at(parent.key ? parent.key_line : line);
  where.key = parent.where.key;
  if (where.key.size() > longest_key) return where;
  if (!parent.is_map) {
    where.key += fmt::format("[{}]", parent.items.size());
  } else if (parent.key && parent.key != "<<" && parent.key->size() <= longest_key) {
    where.key += where.key.empty() ? *parent.key : '.' + *parent.key;
  }
  return where;
}

bool DocumentBuilder::wants_key() const {
  return !open_.empty() && open_.back().is_map && !open_.back().key;
}

void DocumentBuilder::key(const std::string& name, int line) {
  Collection& map = open_.back();
  map.key = name;
  map.key_line = line;
  values_ += weight_of(name);
  if (map.keys.insert(name).second) return;
  if (repeated_ == nullptr || repeated_->size() == most_repeated)
    throw InputError(next_place(line), "duplicate key {}; keep one of the two", excerpt(name));
  repeated_->push_back(next_place(line));
  std::erase_if(map.entries, [&](const auto& entry) { return entry.first == name; });
}

DocumentBuilder::Part DocumentBuilder::scalar(Value value) {
  const Count values = 1 + (value.kind() == Value::Kind::text ? weight_of(value.as_text()) : 0);
  count(values, 0, value.where());
  Part part{std::move(value), values};
  add(part);
  return part;
}

void DocumentBuilder::repeat(const Part& part, int line) {
  count(part.values, part.depth, next_place(line));
  add({part.value.placed(next_place(line)), part.values, part.depth});
}

void DocumentBuilder::open(Value::Kind kind, int line) {
  Where where = next_place(line);
  if (wants_key()) throw InputError(where, "found a list or mapping as a key; expected a name");
  count(1, 1, where);
  open_.push_back({.is_map = kind == Value::Kind::map,
                   .where = std::move(where),
                   .values_before = values_ - 1});
}

DocumentBuilder::Part DocumentBuilder::close() {
  Collection done = std::move(open_.back());
  open_.pop_back();
  if (done.merged.is_list()) {
    for (const Value& defaults : done.merged.items()) merge(done, defaults);
  } else if (!done.merged.is_null()) {
    merge(done, done.merged);
  }
  Part part{done.is_map ? Value::map(std::move(done.entries), std::move(done.where))
                        : Value::list(std::move(done.items), std::move(done.where)),
            values_ - done.values_before, done.depth + 1};
  add(part);
  return part;
}

void DocumentBuilder::count(Count values, int depth, const Where& where) {
  values_ += values;
  if (values_ > max_values) {
    throw InputError(where, "with aliases expanded the document is over the limit of {} values",
                     max_values);
  }
  if (std::ssize(open_) + depth > max_nesting) {
    throw InputError({where.source, where.line}, "nesting is over the limit of {} levels",
                     max_nesting);
  }
}

void DocumentBuilder::add(const Part& part) {
  if (open_.empty()) {
    document_ = part.value;
    return;
  }
  Collection& parent = open_.back();
  parent.depth = std::max(parent.depth, part.depth);
  if (!parent.is_map) {
    parent.items.push_back(part.value);
  } else if (parent.key == "<<") {
    parent.merged = part.value;
  } else {
    parent.entries.emplace_back(std::move(*parent.key), part.value);
  }
  parent.key.reset();
}

void DocumentBuilder::merge(Collection& into, const Value& defaults) {
  for (const auto& entry : defaults.entries()) {
    if (into.keys.insert(entry.first).second) into.entries.push_back(entry);
  }
}

}  // namespace shardsim::input
