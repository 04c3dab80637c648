// Plays the kernels of a graph file at one batch and length, in forward and in backward.
#pragma once

#include <vector>

#include "sim/model/autograd/op.hpp"
#include "sim/model/traced/steps.hpp"

namespace shardsim::model::traced {

using Storages = std::vector<StorageRef>;

/// Small and trivially copied, so that a node's backward can capture it.
struct KernelPlayer {
  Count batch = 1, length = 0;
  Dtype half = Dtype::bf16;

  [[nodiscard]] Count evaluate(const Formula& formula) const;
  [[nodiscard]] Dtype resolve(Dtype dtype) const { return dtype == Dtype::bf16 ? half : dtype; }

  void launch(Trace& trace, const Launch& step, Storages& storages) const;
  void run_backward(Backward& b, const NodeBackward& program) const;
};

/// A contiguous tensor over `storage`.
Tensor tensor_over(StorageRef storage, const Shape& shape, Dtype dtype);

}  // namespace shardsim::model::traced
