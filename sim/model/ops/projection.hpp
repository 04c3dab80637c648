// The matmuls of linear layers: plain, tensor-parallel, in FP8, on quantised weights, and grouped.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

struct Affine {
  Tensor weight;  ///< [out, in], or [experts, out, in] with the rows divided evenly among them.
  Tensor bias;
};

enum class Split : std::uint8_t { none, column, row };

struct Multiplication {
  /// Brings the collectives of Megatron's ColumnParallelLinear or RowParallelLinear.
  Split split = Split::none;
  bool transposed = false;  ///< The weight is [in, out].
  bool fp8 = false;
  bool functional = true;  ///< It goes through `F.linear`.
};

/// x W^T + b for up to three weights, as one autograd node.
std::array<Tensor, 3> multiply(const Tensor& x, std::span<const Affine> affines,
                               const Multiplication& how);

/// The same on a frozen weight, which is quantised as the workload says.
Tensor multiply_quantised(const Tensor& x, const Affine& affine, bool transposed);

/// Whether rows of these lengths suit the tensor cores' loads.
bool rows_align(Dtype dtype, std::initializer_list<Count> lengths);

}  // namespace shardsim::model
