#include "sim/model/traced/row_reader.hpp"

#include <algorithm>
#include <charconv>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"

namespace shardsim::model {

std::string_view RowReader::word() {
  if (!has_word()) refuse("another word");
  const std::size_t start = at_, end = std::min(text_.find_first_of(" ;", at_), text_.size());
  at_ = std::min(text_.find_first_not_of(' ', end), text_.size());
  return std::string_view(text_).substr(start, end - start);
}

std::size_t RowReader::choice(std::initializer_list<std::string_view> names) {
  const auto* const found = std::ranges::find(names, word());
  if (found == names.end()) refuse("one of " + joined(names));
  return found - names.begin();
}

int RowReader::number(int least, int most) {
  const std::string_view digits = word();
  int value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end() || value < least || value > most)
    refuse(fmt::format("a number from {} to {}", least, most));
  return value;
}

double RowReader::real() {
  const std::optional<double> value = parse_real(word());
  if (!value) refuse("a number");
  return *value;
}

void RowReader::pass(char separator) {
  if (at_end() || text_[at_] != separator) refuse(fmt::format("'{}'", separator));
  at_ = std::min(text_.find_first_not_of(' ', at_ + 1), text_.size());
}

void RowReader::expect_end() const {
  if (!at_end()) refuse("the end");
}

void RowReader::refuse(std::string_view expected) const {
  refuse_damaged(where_,
                 fmt::format("expected {} near character {} of {}", expected, at_, excerpt(text_)));
}

void refuse_damaged(const Where& where, std::string_view fault) {
  throw InputError(where, "{}. The graph is damaged; trace the model again", fault);
}

}  // namespace shardsim::model
