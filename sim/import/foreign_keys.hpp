// Reads one mapping of another tool's configuration, and remembers which keys were read, so that
// the rest can be reported instead of silently ignored.
//
//   ForeignKeys keys(config);
//   const Value stage = keys.take("stage");
//   keys.pass({"log_*"});   // Harmless.
//   into.finish(keys);      // Warns of every other key.
#pragma once

#include <initializer_list>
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

  /// The value under the first of these spellings that is there, or null.
  Value take(std::span<const std::string_view> spellings);
  Value take(Names spellings) { return take(std::span(spellings)); }
  Value take(std::string_view name) { return take({name}); }
  bool flag(std::string_view name, bool fallback);

  /// Keys that cannot affect memory or time. A trailing `*` stands for any ending.
  void pass(Names names);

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
};

/// Whether `value` is the text `word`, in any letter case.
bool says(const Value& value, std::string_view word);
bool says_any(const Value& value, std::initializer_list<std::string_view> words);

/// The items of a list, or of a text that lists them with commas or blanks, in brackets or not.
std::vector<std::string> names_in(const Value& list);

/// Refuses anything but null and a truth value.
bool is_on(const Value& flag);

/// Null, false, "no", "none", 0, empty, `enabled: false`, or a mapping of such values.
bool is_off(const Value& value);

}  // namespace shardsim::importers
