// Reads one row of a graph file, such as "kernel 3 | 5 12 |": words with spaces between them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim::model {

/// Stands for a storage, a value or a parameter that there is none of.
inline constexpr int absent = -1;

/// Every method throws InputError at the row's place when it finds something else.
class RowReader {
 public:
  explicit RowReader(const Value& row) : where_(row.where()), text_(row.as_text()) {}

  [[nodiscard]] Count length() const { return std::ssize(text_); }
  [[nodiscard]] bool at_end() const { return at_ >= text_.size(); }
  /// False at a `|`, at a `;` and at the end.
  [[nodiscard]] bool has_word() const {
    return !at_end() && text_[at_] != '|' && text_[at_] != ';';
  }

  std::string_view word();
  /// The position of the next word among `names`.
  std::size_t choice(std::initializer_list<std::string_view> names);
  int number(int least, int most);
  bool flag() { return number(0, 1) == 1; }
  double real();
  /// Passes `|`, or the `;` between steps.
  void pass(char separator);
  void expect_end() const;

  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  const Where& where_;
  std::string text_;
  std::size_t at_ = 0;
};

/// For a row that is well formed, but does not fit the rest of the file.
[[noreturn]] void refuse_damaged(const Where& where, std::string_view fault);

}  // namespace shardsim::model
