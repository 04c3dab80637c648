#include "sim/base/quantity.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "sim/base/text.hpp"

namespace shardsim {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::string digits;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool groups_digits = text[i] == '_' && i > 0 && i + 1 < text.size() &&
                               is_digit(text[i - 1]) && is_digit(text[i + 1]);
    if (!groups_digits) digits += text[i];
  }
  Number number{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (text.size() < suffix.size()) return false;
  if (!same_name(text.substr(text.size() - suffix.size()), suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

/// A number with an optional SI or IEC prefix after it: "25.6 G", "512Gi".
std::optional<double> parse_prefixed(std::string_view text) {
  const bool binary = remove_suffix(text, "i");
  double scale = 1;
  for (const std::string_view prefix : {"k", "m", "g", "t", "p"}) {
    scale *= binary ? 1024 : 1000;
    if (!remove_suffix(text, prefix)) continue;
    const std::optional<double> number = parse_real(text);
    return number ? std::optional(*number * scale) : std::nullopt;
  }
  return binary ? std::nullopt : parse_real(text);
}

}  // namespace

std::optional<bool> parse_bool(std::string_view text) {
  text = trimmed(text);
  if (same_name(text, "true") || same_name(text, "yes") || same_name(text, "on")) return true;
  if (same_name(text, "false") || same_name(text, "no") || same_name(text, "off")) return false;
  return std::nullopt;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  return parse_number<std::int64_t>(text);
}

std::optional<double> parse_real(std::string_view text) {
  const std::optional<double> number = parse_number<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<double> parse_bytes(std::string_view text) {
  text = trimmed(text);
  // A bare "80G" is left out: it is binary to Slurm and `free`, and decimal to Kubernetes.
  const bool has_unit = remove_suffix(text, "bytes") || remove_suffix(text, "b");
  return has_unit || text.ends_with('i') ? parse_prefixed(text) : parse_real(text);
}

std::optional<double> parse_rate(std::string_view text) {
  text = trimmed(text);
  const bool per_second = remove_suffix(text, "/s") || remove_suffix(text, "/sec");
  if (!per_second && text.ends_with("Bps")) return parse_bytes(text.substr(0, text.size() - 2));
  if (!per_second && !remove_suffix(text, "ps")) return parse_real(text);
  // Letter case counts only where the writer minded it: "Gb/s" is bits, "gb/s" is bytes.
  const bool small_b = text.ends_with("Gb") || text.ends_with("Mb") || text.ends_with("Tb");
  if (remove_suffix(text, "bit") || ((small_b || !per_second) && remove_suffix(text, "b"))) {
    const std::optional<double> bits = parse_prefixed(text);
    return bits ? std::optional(*bits / 8) : std::nullopt;
  }
  return per_second ? parse_bytes(text) : std::nullopt;
}

std::optional<double> parse_seconds(std::string_view text) {
  static constexpr auto time_units =
      std::to_array<std::pair<std::string_view, double>>({{"seconds", 1},
                                                          {"secs", 1},
                                                          {"minutes", 60},
                                                          {"mins", 60},
                                                          {"hours", 3600},
                                                          {"hrs", 3600},
                                                          {"days", 86'400},
                                                          {"weeks", 604'800},
                                                          {"years", 31'557'600}});
  const std::string written = lower_case(trimmed(text));
  const std::size_t end = written.find_last_of("0123456789.") + 1;
  const std::string_view unit = trimmed(std::string_view(written).substr(end));
  const std::optional<double> number = parse_real(std::string_view(written).substr(0, end));
  if (!number || unit.empty()) return number == 0.0 ? number : std::nullopt;
  for (const auto& [name, seconds] : time_units) {
    if (name.starts_with(unit)) return *number * seconds;
  }
  return std::nullopt;
}

}  // namespace shardsim
