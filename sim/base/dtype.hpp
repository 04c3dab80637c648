#pragma once

#include "sim/base/units.hpp"

namespace shardsim {

/// `tf32` is stored as fp32 and names only the arithmetic of a kernel.
enum class Dtype : std::uint8_t { fp64, fp32, tf32, bf16, fp16, fp8, int64, int32, int8, boolean };

constexpr Bytes size_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::fp64:
    case Dtype::int64:
      return 8;
    case Dtype::fp32:
    case Dtype::tf32:
    case Dtype::int32:
      return 4;
    case Dtype::bf16:
    case Dtype::fp16:
      return 2;
    default:
      return 1;
  }
}

}  // namespace shardsim
