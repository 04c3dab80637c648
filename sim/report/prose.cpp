#include "sim/report/prose.hpp"

#include <fmt/core.h>

#include "sim/base/text.hpp"

namespace shardsim::report {
namespace {

constexpr std::size_t line_width = 100;

template <typename Pieces>
std::string fill(std::string_view lead, const Pieces& pieces, std::string_view separator) {
  std::string text(lead);
  std::size_t column = lead.size();
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    std::string piece = printable(pieces[i]);
    if (i + 1 < pieces.size()) piece += separator;
    if (i > 0 && column + 1 + piece.size() > line_width) {
      text += '\n' + std::string(lead.size(), ' ');
      column = lead.size();
    } else if (i > 0) {
      piece.insert(0, " ");
    }
    text += piece;
    column += piece.size();
  }
  return text + '\n';
}

}  // namespace

std::string paragraph(std::string_view lead, std::string_view text) {
  // A unit stays on the line of its number.
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    const std::string_view bare = word.substr(0, word.find_first_of(",.;:)"));
    const bool is_unit = bare == "GiB" || bare == "MiB" || bare == "s" || bare == "ms";
    if (is_unit && !words.empty()) {
      words.back().append(" ").append(word);
    } else {
      words.emplace_back(word);
    }
  }
  return fill(lead, words, "");
}

std::string paragraph(std::string_view lead, const std::vector<std::string>& items) {
  return fill(lead, items, ",");
}

std::string with_commas(Count number) {
  std::string digits = std::to_string(number);
  const std::ptrdiff_t first = number < 0 ? 1 : 0;
  for (std::ptrdiff_t at = std::ssize(digits) - 3; at > first; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string percent(double part, double whole) {
  const double share = whole > 0 ? 100 * part / whole : 0;
  return fmt::format("{:.{}f}%", share, share > 0 && share < 9.95 ? 1 : 0);
}

}  // namespace shardsim::report
