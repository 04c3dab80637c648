// Tables with one row for each simulation, as CSV and for a terminal.
#pragma once

#include <string>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim::report {

/// The scalars of the JSON summary, the parts of the peak and of the step, then `oom_device`,
/// `oom_phase` and `error`.
const std::vector<std::string>& summary_columns();
/// Those of a JSON row; null where it has none, but for the last three, which are then empty.
Value::List summary_cells(const Value& row);

/// A line of RFC 4180. Text that a spreadsheet would take for a formula gets a leading apostrophe.
std::string csv_line(const Value::List& cells);

/// A value as people write it after `--set KEY=`: `none`, `{optimizer: cpu}`.
std::string plain_text(const Value& value);
/// "--set KEY=VALUE" for each, quoted for a shell, on lines that a shell joins.
std::string set_flags(const Value::Map& settings, std::string_view indent);

/// "12.3", for a column whose heading says GiB.
std::string gibibytes(Bytes bytes);
/// Three significant digits, or a whole number with commas.
std::string rounded(double number);

class TextTable {
 public:
  enum class Align : std::uint8_t { left, right };
  struct Heading {
    std::string text;
    Align align = Align::right;
  };

  explicit TextTable(const std::vector<Heading>& headings);

  /// The last cell of a row that is short runs on over the remaining columns.
  void add(std::vector<std::string> cells);
  /// Control characters become spaces.
  [[nodiscard]] std::string text() const;

 private:
  std::vector<Align> aligns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace shardsim::report
