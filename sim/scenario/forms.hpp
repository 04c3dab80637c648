// The forms that a setting can take. Each has `read(value, variable)`, `show(variable)`, which is
// null for a setting that is absent, and `schema()`, its JSON Schema.
#pragma once

#include <algorithm>

#include "sim/scenario/names.hpp"

namespace shardsim::form {

Value one_of(const std::vector<std::string_view>& names);
/// A mapping that may hold these keys, each given with its schema.
Value mapping_of(Value::Map properties);
Value typed(std::string_view type);

struct Flag {
  static void read(const Value& value, bool& flag) { flag = value.as_bool(); }
  static Value show(bool flag) { return Value::boolean(flag); }
  static Value schema() { return typed("boolean"); }
};

struct Whole {
  Count min = 1, max = 1;

  template <typename Integer>
  void read(const Value& value, Integer& count) const {
    count = static_cast<Integer>(value.as_count(min, max));
  }
  /// A count below the least stands for none.
  [[nodiscard]] Value show(Count count) const {
    return count < min ? Value() : Value::integer(count);
  }
  [[nodiscard]] Value schema() const;
};

struct Real {
  double min = 0, max = 1;

  void read(const Value& value, double& number) const { number = value.as_real(min, max); }
  static Value show(double number) { return Value::real(number); }
  [[nodiscard]] Value schema() const;
};

/// The version of the scenario format.
struct Version {
  static void read(const Value& value, int& version);
  static Value show(int version) { return Value::integer(version); }
  static Value schema() { return Whole{1, 1}.schema(); }
};

/// Gbit/s, as a plain number or as a rate with its unit.
struct Gigabits {
  static void read(const Value& value, double& gbps);
  static Value show(double gbps) { return Value::real(gbps); }
  static Value schema();
};

/// Memory or disk space. Less than a MiB is taken for a missing unit.
struct Size {
  static void read(const Value& value, Bytes& bytes);
  static Value show(Bytes bytes);
  static Value schema();
};

struct Speed {
  static void read(const Value& value, Rate& rate);
  static Value show(Rate rate);
  static Value schema();
};

/// Seconds, written with a unit: `50000 h`, `10 min`.
struct TimeSpan {
  double least = 0;

  void read(const Value& value, double& seconds) const;
  static Value show(double seconds);
  static Value schema();
};

/// One of the first `offered` values that `spellings` lists; by default, any.
template <typename Enum>
struct Choice {
  std::size_t offered = spellings(Enum{}).size();

  void read(const Value& value, Enum& setting) const {
    setting = named<Enum>(value);
    if (!offers(setting)) setting = spellings(setting)[value.as_choice(names())].value;
  }
  static Value show(Enum setting) { return Value::text(std::string(name_of(setting))); }
  [[nodiscard]] Value schema() const { return one_of(names()); }

  [[nodiscard]] bool offers(Enum setting) const {
    const auto first = spellings(setting).begin();
    return std::any_of(first, first + offered, [&](auto known) { return known.value == setting; });
  }
  [[nodiscard]] std::vector<std::string_view> names() const {
    std::vector<std::string_view> printed;
    for (const auto& [name, value] : spellings(Enum{})) {
      if (offers(value) && name == name_of(value)) printed.push_back(name);
    }
    return printed;
  }
};

/// A list of whole numbers; an empty one is absent.
struct Wholes {
  Whole item;

  template <typename Integer>
  void read(const Value& value, std::vector<Integer>& counts) const {
    counts.clear();
    for (const Value& given : value.items()) item.read(given, counts.emplace_back());
  }
  template <typename Integer>
  static Value show(const std::vector<Integer>& counts) {
    Value::List items;
    for (const Integer count : counts) items.push_back(Value::integer(count));
    return items.empty() ? Value() : Value::list(std::move(items));
  }
  [[nodiscard]] Value schema() const { return typed("array").with("items", item.schema()); }
};

/// A list of names, or one text with commas between them.
struct Names {
  static void read(const Value& value, std::vector<std::string>& names);
  static Value show(const std::vector<std::string>& names);
  static Value schema();
};

/// Kept as it is written, for another part of the program to read.
struct Verbatim {
  std::string_view type;

  static void read(const Value& value, Value& kept) { kept = value; }
  static Value show(const Value& kept) { return kept; }
  [[nodiscard]] Value schema() const { return typed(type); }
};

/// A preset, a path or a mapping. Once resolved, it is shown as its preset's name or in full.
struct Reference {
  std::string_view title = "a preset, a path or a mapping";

  static void read(const Value& value, Value& reference) { reference = value; }
  static Value show(const Value& document);
  [[nodiscard]] Value schema() const;
};

/// Whether an optional group of keys is there: a mapping or `true`, against `false` or `none`.
struct Presence {
  static bool is_present(const Value& value);

  template <typename Group>
  static void read(const Value& value, std::optional<Group>& group) {
    if (is_present(value)) group.emplace();
  }
  template <typename Group>
  static Value show(const std::optional<Group>& group) {
    return group ? Value::map({}) : Value();
  }
  static Value schema();
};

/// `Names`, of which there may be none.
struct OptionalNames : Names {
  static void read(const Value& value, std::vector<std::string>& names) {
    if (!value.is_list() || !value.items().empty()) Names::read(value, names);
  }
  static Value show(const std::vector<std::string>& names) {
    return names.empty() ? Value() : Names::show(names);
  }
};

struct Lengths {
  /// Keeps at most 1,000 of `all`, evenly spaced and with the longest, and sets the range.
  static void take(std::vector<Count> all, SeqLen& lengths);
  static void read(const Value& value, SeqLen& lengths);
  static Value show(const SeqLen& lengths);
  static Value schema();
};

struct Recomputation {
  static void read(const Value& value, Checkpointing& checkpointing);
  static Value show(const Checkpointing& checkpointing);
  static Value schema();
};

struct Wrapping {
  static void read(const Value& value, Wrap& wrap);
  static Value show(const Wrap& wrap);
  static Value schema();
};

struct StateDictKind {
  static void read(const Value& value, bool& sharded);
  static Value show(bool sharded) { return Value::text(sharded ? "sharded" : "full"); }
  static Value schema() { return one_of({"full", "sharded"}); }
};

struct Stragglers {
  static void read(const Value& value, std::vector<Straggler>& stragglers);
  static Value show(const std::vector<Straggler>& stragglers);
  static Value schema();
};

/// FSDP2's `reshard_after_forward`: a flag or a number of ranks.
struct Resharding {
  static void read(const Value& value, Options& options);
  static Value show(const Options& options);
  static Value schema();
};

/// A DeepSpeed size in elements. `auto` is left for the parser, which knows the model.
struct AutoSize {
  Whole size;

  static bool is_auto(const Value& value);
  void read(const Value& value, Count& count) const {
    if (!is_auto(value)) size.read(value, count);
  }
  static Value show(Count count) { return Value::integer(count); }
  [[nodiscard]] Value schema() const;
};

}  // namespace shardsim::form
