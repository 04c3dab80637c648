// A long run of alike layers is traced as five units: the first, the pattern with a neighbour on
// each side, and the last. The pattern's events are then copied for the units that were skipped.
#pragma once

#include <array>
#include <vector>

#include "sim/model/autograd/model_part.hpp"

namespace shardsim::model {

struct Mark {
  std::size_t events = 0, tensors = 0;
};

/// One pass over the pattern and its two neighbours: where each starts, and where the last ends.
struct Window {
  bool backward = false;
  std::array<Mark, 4> marks;
};

/// False, with the tape spoilt, if the three units did not behave alike.
[[nodiscard]] bool expand_repeat(Tape& tape, const Repeat& repeat,
                                 const std::vector<Window>& windows);

}  // namespace shardsim::model
