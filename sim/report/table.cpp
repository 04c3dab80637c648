#include "sim/report/table.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "sim/analysis/summary.hpp"
#include "sim/base/text.hpp"
#include "sim/report/json.hpp"
#include "sim/report/prose.hpp"

namespace shardsim::report {
namespace {

constexpr std::size_t text_columns = 3;
/// What memory and time are made of: each column with its path in the summary.
constexpr auto part_columns = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"parameters_bytes", "memory_bytes.parameters"},
    {"gradients_bytes", "memory_bytes.gradients"},
    {"optimizer_bytes", "memory_bytes.optimizer"},
    {"activations_bytes", "memory_bytes.activations"},
    {"gathered_bytes", "memory_bytes.gathered"},
    {"buffers_bytes", "memory_bytes.buffers"},
    {"workspace_bytes", "memory_bytes.workspace"},
    {"compute_s", "time_split.compute_s"},
    {"communication_s", "time_split.communication_s"},
    {"offload_s", "time_split.offload_s"},
    {"idle_s", "time_split.idle_s"},
});
constexpr std::size_t command_width = 98;

bool is_word(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [&](unsigned char c) {
    return std::isalnum(c) != 0 || punctuation.find(static_cast<char>(c)) != std::string::npos;
  });
}

std::string csv_cell(const Value& cell) {
  if (cell.is_null()) return {};
  const bool is_text = cell.kind() == Value::Kind::text;
  std::string text = is_text ? cell.as_text() : to_json(cell);
  // OWASP's list of the characters that start a formula; spreadsheets skip spaces before them.
  const std::size_t start = text.find_first_not_of(' ');
  if (is_text && start != std::string::npos && text.find_first_of("=+-@\t\r\n") == start) {
    text.insert(0, "'");
  }
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

/// In characters of UTF-8.
std::size_t width_of(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](unsigned char c) { return c >> 6 != 2; });
}

}  // namespace

const std::vector<std::string>& summary_columns() {
  static const std::vector<std::string> columns = [] {
    analysis::Summary fullest;
    fullest.oom.emplace();
    fullest.pipeline.emplace();
    const Value summary = to_value(fullest);
    std::vector<std::string> names;
    for (const auto& [name, value] : summary.entries()) {
      if (!value.is_list() && !value.is_map()) names.push_back(name);
    }
    for (const auto& [name, path] : part_columns) names.emplace_back(name);
    names.insert(names.end(), {"oom_device", "oom_phase", "error"});
    return names;
  }();
  return columns;
}

Value::List summary_cells(const Value& row) {
  const std::vector<std::string>& names = summary_columns();
  Value::List cells;
  cells.reserve(names.size());
  for (std::size_t column = 0; column + part_columns.size() + text_columns < names.size();
       ++column) {
    const Value* cell = row.find(names[column]);
    cells.push_back(cell ? *cell : Value());
  }
  for (const auto& [name, path] : part_columns) cells.push_back(row.get(path));
  for (const char* path : {"oom.device", "oom.phase", "error"}) {
    const Value* cell = row.find_path(path);
    cells.push_back(cell ? *cell : Value::text(""));
  }
  return cells;
}

std::string csv_line(const Value::List& cells) {
  std::string line;
  for (std::size_t i = 0; i < cells.size(); ++i) line += (i > 0 ? "," : "") + csv_cell(cells[i]);
  return line + '\n';
}

std::string plain_text(const Value& value) {
  if (value.kind() == Value::Kind::text) return value.as_text();
  if (!value.is_list() && !value.is_map()) return to_json(value);
  const auto inner = [](const Value& part) {
    const bool needs_quotes = part.kind() == Value::Kind::text && !is_word(part.as_text(), " ./_-");
    return needs_quotes ? to_json(part) : plain_text(part);
  };
  std::vector<std::string> parts;
  if (value.is_list()) {
    for (const Value& item : value.items()) parts.push_back(inner(item));
  } else {
    for (const auto& [key, entry] : value.entries()) parts.push_back(key + ": " + inner(entry));
  }
  const std::string body = joined({parts.begin(), parts.end()});
  return value.is_list() ? '[' + body + ']' : '{' + body + '}';
}

std::string set_flags(const Value::Map& settings, std::string_view indent) {
  std::string text, line(indent);
  for (const auto& [key, value] : settings) {
    const std::string flag = "--set " + shell_word(printable(key + '=' + plain_text(value)));
    if (line.size() > indent.size() && line.size() + flag.size() > command_width) {
      text += line + "\\\n";
      line = indent;
    }
    line += flag + ' ';
  }
  line.back() = '\n';
  return text + line;
}

std::string gibibytes(Bytes bytes) {
  const double size = static_cast<double>(bytes) / GiB;
  return size < 999.95 ? fmt::format("{:.1f}", size) : with_commas(std::llround(size));
}

std::string rounded(double number) {
  const bool whole = number >= 99.95 && number < 1e18;
  return whole ? with_commas(std::llround(number)) : fmt::format("{:#.3g}", number);
}

TextTable::TextTable(const std::vector<Heading>& headings) : rows_(1) {
  for (const Heading& heading : headings) {
    aligns_.push_back(heading.align);
    rows_.front().push_back(heading.text);
  }
}

void TextTable::add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }

std::string TextTable::text() const {
  const auto aligned_cells = [this](const std::vector<std::string>& row) {
    return row.size() < aligns_.size() ? row.size() - 1 : row.size();
  };
  std::vector<std::size_t> widths(aligns_.size());
  for (const auto& row : rows_) {
    for (std::size_t column = 0; column < aligned_cells(row); ++column) {
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string& cell = row[column];
      const std::string gap(column < aligned_cells(row) ? widths[column] - width_of(cell) : 0, ' ');
      line += (aligns_[column] == Align::left ? cell + gap : gap + cell) + "  ";
    }
    line = printable(line);
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace shardsim::report
