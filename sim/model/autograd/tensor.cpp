#include "sim/model/autograd/tensor.hpp"

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {
namespace {

bool has_strides(const Tensor& tensor, const Shape& strides) {
  for (int dim = 0; dim < tensor.rank(); ++dim)
    if (tensor.size(dim) != 1 && tensor.strides[dim] != strides[dim]) return false;
  return true;
}

}  // namespace

void release(Storage* storage) noexcept { storage->trace->release(storage); }

Bytes Tensor::bytes() const {
  Bytes total = size_of(dtype);
  for (int dim = 0; dim < rank(); ++dim)
    if (strides[dim] != 0) total *= shape[dim];
  return total;
}

bool Tensor::is_contiguous() const {
  Count step = 1;
  for (int dim = rank() - 1; dim >= 0; --dim) {
    if (shape[dim] != 1 && strides[dim] != step) return false;
    step *= shape[dim];
  }
  return true;
}

bool Tensor::is_dense() const {
  return is_contiguous() || has_strides(*this, strides_like(shape, strides));
}

}  // namespace shardsim::model
