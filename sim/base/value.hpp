// A parsed YAML or JSON document in which every value knows its place. Only `sim/input` and
// `sim/output` know the syntax; every other folder reads and builds these.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/base/error.hpp"
#include "sim/base/units.hpp"

namespace shardsim {

/// Immutable and cheap to copy; safe to share between threads.
class Value {
 public:
  enum class Kind : std::uint8_t { null, boolean, integer, real, text, list, map };
  using List = std::vector<Value>;
  using Map = std::vector<std::pair<std::string, Value>>;  ///< In the order written.

  Value() = default;
  static Value null(Where where);
  static Value boolean(bool value, Where where = {});
  static Value integer(std::int64_t value, Where where = {});
  static Value real(double value, Where where = {});
  /// A real that `as_written` gives back as it was `written`, so that 2.10 stays apart from 2.1.
  static Value real(double value, Where where, std::string written);
  static Value text(std::string value, Where where = {});
  static Value list(List items, Where where = {});
  static Value map(Map entries, Where where = {});

  [[nodiscard]] Kind kind() const;
  [[nodiscard]] bool is_null() const { return kind() == Kind::null; }
  [[nodiscard]] bool is_list() const { return kind() == Kind::list; }
  [[nodiscard]] bool is_map() const { return kind() == Kind::map; }
  [[nodiscard]] const Where& where() const;
  /// The same contents, said to come from `where`.
  [[nodiscard]] Value placed(Where where) const;

  // Each conversion accepts what people write ("4096" quoted, 5e8, `no`, 80GB, 25.6 GB/s) and
  // otherwise throws InputError with the place, the value found and what was expected.
  [[nodiscard]] bool as_bool() const;
  [[nodiscard]] Count as_count(Count min, Count max) const;
  [[nodiscard]] double as_real(double min, double max) const;
  [[nodiscard]] Bytes as_bytes() const;
  [[nodiscard]] Rate as_rate() const;
  [[nodiscard]] std::string as_text() const;
  /// The same, but a number is spelt as in its file.
  [[nodiscard]] std::string as_written() const;
  /// The index of the name that matches, whatever the letter case; suggests the nearest if none.
  [[nodiscard]] std::size_t as_choice(const std::vector<std::string_view>& names) const;
  [[nodiscard]] const List& items() const;
  [[nodiscard]] const Map& entries() const;

  /// The entry of a mapping; null when it is absent. An explicit `null` is found.
  [[nodiscard]] const Value* find(std::string_view key) const;
  /// The same along a dotted `path`; null also where something on the way is no mapping.
  [[nodiscard]] const Value* find_path(std::string_view path) const;
  /// The same as a value, which is null where `find_path` finds nothing.
  [[nodiscard]] Value get(std::string_view path) const {
    const Value* found = find_path(path);
    return found != nullptr ? *found : Value();
  }
  /// The entry of a mapping that must be there.
  [[nodiscard]] const Value& at(std::string_view key) const;
  /// Refuses the first key that is not listed, suggesting the nearest that is.
  void allow_only(const std::vector<std::string_view>& keys) const;

  /// A copy in which the dotted `path` holds `value`, with mappings created on the way.
  [[nodiscard]] Value with(std::string_view path, Value value) const;
  /// A copy that lacks the dotted `path`.
  [[nodiscard]] Value without(std::string_view path) const;

  /// Compact JSON text.
  [[nodiscard]] std::string to_string() const;
  /// Compares contents, not places.
  bool operator==(const Value& other) const;

 private:
  struct Node;
  std::shared_ptr<const Node> node_;
};

}  // namespace shardsim
