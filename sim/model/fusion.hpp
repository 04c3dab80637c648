#pragma once

#include "sim/model/tape.hpp"

namespace shardsim::model {

/// What torch.compile's scheduler does between matmuls: neighbouring pointwise kernels, with at
/// most one reduction, become one kernel. A tensor that lives only among them is never stored,
/// which saves its write and its read. Each layer is compiled apart.
void fuse_kernels(Tape& tape, const Weights& weights);

}  // namespace shardsim::model
