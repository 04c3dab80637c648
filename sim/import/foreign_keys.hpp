// Reads one mapping of another tool's configuration, and remembers which keys were read, so that
// the rest can be reported instead of silently ignored.
//
//   ForeignKeys keys(config);
//   const Value stage = keys.take("stage");
//   keys.pass({"log_*"});   // Harmless.
//   into.finish(keys);      // Warns of every other key.
#pragma once

#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim::importers {

class ForeignKeys {
 public:
  using Names = std::initializer_list<std::string_view>;

  /// `mapping` may be null. Letter case does not matter, and keys may carry `prefix` or not.
  explicit ForeignKeys(const Value& mapping, std::string_view prefix = {});

  /// The value under the first of these spellings that is there, or null. What the user wrote wins
  /// over a default.
  Value take(std::span<const std::string_view> spellings);
  Value take(Names spellings) { return take(std::span(spellings)); }
  Value take(std::string_view name) { return take({name}); }
  bool flag(std::string_view name, bool fallback);

  /// Adds the keys of another mapping, which may be null, in place of any of the same names.
  void add(const Value& mapping);
  /// What `take` would give, without counting it as read.
  [[nodiscard]] Value peek(std::string_view name) const;

  /// Keys that cannot affect memory or time. A trailing `*` stands for any ending.
  void pass(Names names);

  /// The keys that were not asked for and are no defaults, with their names.
  [[nodiscard]] Value::Map untaken() const;
  /// What the user wrote, under its own name and each other spelling that `take` was given.
  [[nodiscard]] const std::map<std::string, Value, std::less<>>& written() const {
    return written_;
  }

  /// The keys that were not asked for, apart from those that only switch something off.
  [[nodiscard]] std::vector<Value> rest() const;
  /// Refuses a key of at least `least_length` letters that is a slip for one that was taken.
  void refuse_misspellings(std::size_t least_length = 0) const;

 private:
  struct Entry {
    std::string name;
    Value value;
    bool taken = false;
  };

  std::vector<Entry> entries_;
  std::vector<std::string> known_;
  std::map<std::string, Value, std::less<>> written_;
};

/// Whether `value` is the text `word`, in any letter case.
bool says(const Value& value, std::string_view word);
bool says_any(const Value& value, std::initializer_list<std::string_view> words);

/// The items of a list, or of a text that lists them with commas or blanks, in brackets or not.
std::vector<std::string> names_in(const Value& list);
/// The same with commas between them, as a scenario takes them.
std::string joined_names(const Value& list);

/// An option's name as it is looked up: in lower case, with `_` for `-` and for `.`.
std::string option_name(std::string_view written);

/// Whether `text` matches a shell pattern, in any letter case.
bool fits_pattern(std::string_view text, std::string_view pattern);

/// Refuses anything but null and a truth value.
bool is_on(const Value& flag);

/// Null, false, "no", "none", 0, empty, `enabled: false`, or a mapping of such values.
bool is_off(const Value& value);

}  // namespace shardsim::importers
