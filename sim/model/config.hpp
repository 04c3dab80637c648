// Reads a Hugging Face config. A key that is absent or null takes the default given.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/base/value.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

class Config {
 public:
  /// One key, or its spellings in order of precedence: `{"n_embd", "hidden_size"}`.
  struct Key {
    Key(const char* name, const char* second = nullptr, const char* third = nullptr)
        : names{name, second, third} {}
    const char* names[3];
  };

  explicit Config(Value document) : document_(std::move(document)) {}

  /// Null when absent or null.
  [[nodiscard]] const Value* find(const Key& key) const;
  /// Whether the key is written as null, which some configs use to switch a default off.
  [[nodiscard]] bool is_null(const char* key) const;
  [[nodiscard]] Where where(const Key& key) const;

  /// From `least` to 2^24.
  [[nodiscard]] Count count(const Key& key, Count fallback, Count least = 1) const;
  /// From 1 to 4,096.
  [[nodiscard]] int layers(const Key& key, int fallback) const;
  /// From 0 to 1.
  [[nodiscard]] double fraction(const Key& key, double fallback) const;
  [[nodiscard]] bool flag(const Key& key, bool fallback) const;
  [[nodiscard]] std::string text(const Key& key, std::string_view fallback) const;
  [[nodiscard]] Activation activation(const Key& key, Activation fallback) const;
  /// `num_labels`, or the size of `id2label`, or 2.
  [[nodiscard]] Count labels() const;
  /// A nested mapping; empty when absent.
  [[nodiscard]] Config section(const Key& key) const;
  [[nodiscard]] Config with(std::string_view key, Value value) const {
    return Config(document_.with(key, std::move(value)));
  }
  /// `whole / parts`, refusing a remainder in the name of `key`, which gave `parts`.
  [[nodiscard]] Count divide(Count whole, Count parts, const Key& key) const;

  /// Whether the key has been asked for.
  [[nodiscard]] bool was_read(std::string_view key) const;

 private:
  Value document_;
  mutable std::vector<std::string_view> read_;
};

/// By its name in transformers' ACT2FN.
Activation parse_activation(const Value& name);

}  // namespace shardsim::model
