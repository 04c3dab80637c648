#include "sim/base/error.hpp"

namespace shardsim {

std::string Where::describe() const {
  std::string text = source ? *source : "";
  if (line > 0) text += fmt::format("{}{}", text.empty() ? "line " : ":", line);
  if (!key.empty()) text += text.empty() ? key : ": " + key;
  return text;
}

std::string InputError::locate(const Where& where, const std::string& message) {
  const std::string place = where.describe();
  return place.empty() ? message : place + ": " + message;
}

void broken_invariant(const char* expectation) {
  throw std::logic_error(fmt::format("internal error, expected that {}", expectation));
}

}  // namespace shardsim
