#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace shardsim {

/// A release of a library, for comparing with others.
struct Release {
  /// Stands for a part that was left out, so that "2.4" is the last release of the 2.4 series.
  static constexpr int last = 1'000'000;

  std::array<int, 3> parts{};

  auto operator<=>(const Release&) const = default;
};

/// Reads a version as pip prints it. What follows the numbers is dropped, so "2.7.0a0+cu126" and
/// "5.16.0.dev0" count as the releases that they lead up to. Nothing if it starts with no number.
std::optional<Release> parse_release(std::string_view text);

}  // namespace shardsim
