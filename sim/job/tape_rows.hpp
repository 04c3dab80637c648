// Which row of the program's tables each tensor and kernel of a tape takes.
//
// A job of many lengths has a tape for each, and would keep a row for every temporary of every
// layer. Sharing rows between the layers leaves about a third of them.
#pragma once

#include <vector>

#include "sim/model/tape.hpp"

namespace shardsim::job {

/// By tensor and by kernel. Rows count from 0, and each new one is the next in order.
struct TapeRows {
  std::vector<std::uint32_t> tensors, kernels;
};

/// A row for each.
TapeRows separate_rows(const model::Tape& tape);

/// Equal kernels share a row. So do GPU tensors that the tape allocates and frees, if they are
/// never alive together and differ in nothing but the numbers in their modules' names.
TapeRows shared_rows(const model::Tape& tape, const model::Weights& weights);

}  // namespace shardsim::job
