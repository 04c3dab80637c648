#pragma once

#include <algorithm>
#include <string>

#include <fmt/core.h>

#include "sim/base/units.hpp"

namespace shardsim {

/// "4 or 8": the nearest valid sizes on each side of `size`, from 1 to `limit`. Empty if none is.
template <typename Valid>
std::string nearest_sizes(Count size, Count limit, const Valid& valid) {
  Count below = std::min(size - 1, limit), above = size + 1;
  while (below > 0 && !valid(below)) --below;
  while (above <= limit && !valid(above)) ++above;
  if (above > limit) return below > 0 ? std::to_string(below) : "";
  return below > 0 ? fmt::format("{} or {}", below, above) : std::to_string(above);
}

}  // namespace shardsim
