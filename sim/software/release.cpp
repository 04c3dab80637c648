#include "sim/software/release.hpp"

#include <charconv>

#include "sim/base/text.hpp"

namespace shardsim {

std::optional<Release> parse_release(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('v')) text.remove_prefix(1);
  Release version{{Release::last, Release::last, Release::last}};
  for (int& part : version.parts) {
    int number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || number < 0 || number >= Release::last) break;
    part = number;
    text.remove_prefix(end - text.data());
    if (!text.starts_with('.')) break;
    text.remove_prefix(1);
  }
  if (version.parts[0] == Release::last) return std::nullopt;
  return version;
}

}  // namespace shardsim
