// How a scenario key is declared. One row gives its name, the variable that it fills, the form of
// its value and its meaning:
//
//   key(keys::micro_batch, workload.micro_batch, Whole{1, 4096}, "Samples in one forward pass.");
//
// The parser, `show`, the JSON Schema and the reference page are each a KeyVisitor over the same
// rows, so they cannot disagree. input/scenario/key_table.cpp has the general rows, and each
// framework has those of its own options.
#pragma once

#include <string_view>

#include "sim/scenario/forms.hpp"

namespace shardsim {

/// A variable of a scenario together with its form.
class Field {
 public:
  virtual void read(const Value& value) const = 0;
  /// Refuses what `read` would refuse, and changes nothing.
  virtual void check(const Value& value) const = 0;
  [[nodiscard]] virtual Value show() const = 0;
  [[nodiscard]] virtual Value schema() const = 0;

 protected:
  ~Field() = default;
};

template <typename Variable, typename Form>
class FieldOf final : public Field {
 public:
  FieldOf(Variable& variable, const Form& form) : variable_(variable), form_(form) {}

  void read(const Value& value) const override { read_into(value, variable_); }
  void check(const Value& value) const override {
    Variable scratch{};
    read_into(value, scratch);
  }
  [[nodiscard]] Value show() const override {
    if constexpr (is_optional) {
      return variable_ ? form_.show(*variable_) : Value();
    } else {
      return form_.show(variable_);
    }
  }
  [[nodiscard]] Value schema() const override { return form_.schema(); }

 private:
  /// Forms deal in plain values, apart from the one that decides whether a group is there.
  static constexpr bool is_optional = requires(Variable variable) { variable.has_value(); } &&
                                      !std::is_same_v<Form, form::Presence>;

  void read_into(const Value& value, Variable& variable) const {
    if constexpr (is_optional) {
      form_.read(value, variable.emplace());
    } else {
      form_.read(value, variable);
    }
  }

  Variable& variable_;
  Form form_;
};

/// When a key has an effect. Where it has none it is checked, ignored and warned about.
struct Condition {
  bool holds = true;
  std::string_view text;  ///< Completes "applies only ...".
};

struct KeyRow {
  std::string_view name;  ///< Dotted.
  std::string_view meaning;
  std::string_view fallback;  ///< The default in words, where it is no constant.
  Condition applies;
};

class KeyVisitor {
 public:
  /// One row of the table.
  template <typename Variable, typename Form>
  void operator()(std::string_view name, Variable& variable, const Form& form,
                  std::string_view meaning, std::string_view fallback = {}) {
    visit({name, meaning, fallback, condition_}, FieldOf<Variable, Form>(variable, form));
  }

  /// The rows that follow apply only under this condition.
  void only(bool holds, std::string_view text) { condition_ = {holds, text}; }
  void always() { condition_ = {}; }

 protected:
  ~KeyVisitor() = default;

 private:
  virtual void visit(const KeyRow& key, const Field& field) = 0;

  Condition condition_;
};

}  // namespace shardsim
