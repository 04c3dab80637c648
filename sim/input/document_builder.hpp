// Turns a parser's events into a Value, and enforces the limits while it does.
#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim::input {

class DocumentBuilder {
 public:
  /// A finished value, and what it would amount to with its aliases expanded.
  struct Part {
    Value value;
    Count values = 1;
    int depth = 0;
  };

  /// With `repeated`, a key that is given twice keeps its last value and is listed there.
  explicit DocumentBuilder(Where place, std::vector<Where>* repeated = nullptr)
      : place_(std::move(place)), repeated_(repeated) {}

  /// Lines count from 0 within the text that is parsed.
  [[nodiscard]] Where place_at(int line) const;
  /// The place of the next value. In a mapping its line is the key's.
  [[nodiscard]] Where next_place(int line) const;
  [[nodiscard]] bool wants_key() const;

  void key(const std::string& name, int line);
  Part scalar(Value value);
  void repeat(const Part& part, int line);
  void open(Value::Kind kind, int line);
  Part close();

  [[nodiscard]] const Value& document() const { return document_; }

 private:
  struct Collection {
    bool is_map = false;
    Where where;
    Count values_before = 0;
    int depth = 0;
    Value::List items;
    Value::Map entries;
    std::unordered_set<std::string> keys;
    std::optional<std::string> key;
    int key_line = 0;
    Value merged;  ///< The value of YAML's `<<`.
  };

  void count(Count values, int depth, const Where& where);
  void add(const Part& part);
  static void merge(Collection& into, const Value& defaults);

  Where place_;
  std::vector<Where>* repeated_;
  std::vector<Collection> open_;
  Count values_ = 0;
  Value document_;
};

}  // namespace shardsim::input
