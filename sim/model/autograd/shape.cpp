#include "sim/model/autograd/shape.hpp"

namespace shardsim::model {

Shape Shape::without(int dim) const {
  Shape rest;
  for (int i = 0; i < rank_; ++i)
    if (i != position(dim)) rest.push_back(sizes_[i]);
  return rest;
}

Shape Shape::inserting(int dim, Count size) const {
  const int place = dim < 0 ? dim + rank_ + 1 : dim;
  Shape longer;
  for (int i = 0; i <= rank_; ++i) longer.push_back(i == place ? size : sizes_[i - (i > place)]);
  return longer;
}

std::string Shape::describe() const {
  std::string text = "[";
  for (int dim = 0; dim < rank_; ++dim) text += (dim > 0 ? ", " : "") + std::to_string(sizes_[dim]);
  return text + "]";
}

void Shape::too_large() {
  throw InputError(Where{.key = "workload"},
                   "a tensor or a matmul of this job is far beyond any machine; lower micro_batch, "
                   "seq_len or input_shape, or check the model's sizes");
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  Count step = 1;
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    strides[dim] = step;
    step = Shape::product(step, shape[dim]);
  }
  return strides;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return broadcast(b, a);
  Shape result = a;
  for (int dim = -b.rank(); dim < 0; ++dim) {
    ensure(a[dim] == b[dim] || a[dim] == 1 || b[dim] == 1, "the operands' shapes broadcast");
    if (a[dim] == 1) result[dim] = b[dim];
  }
  return result;
}

Shape strides_like(const Shape& shape, const Shape& strides) {
  Shape dense = shape;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    dense[dim] = 1;
    for (int other = 0; other < shape.rank(); ++other)
      if (strides[other] < strides[dim] || (strides[other] == strides[dim] && other > dim))
        dense[dim] *= shape[other];
  }
  return dense;
}

// As at::detail::computeStride: each run of dimensions that is contiguous in itself must be matched
// by a run of new dimensions with as many elements.
std::optional<Shape> view_strides(const Shape& shape, const Shape& strides, const Shape& wanted) {
  if (shape.rank() == 0 || shape.elements() == 0) return contiguous_strides(wanted);
  Shape result = wanted;
  int next = wanted.rank() - 1;
  Count base = strides[-1], have = 1, covered = 1;
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    have *= shape[dim];
    if (dim > 0 && (shape[dim - 1] == 1 || strides[dim - 1] == have * base)) continue;
    for (; next >= 0 && (covered < have || wanted[next] == 1); --next) {
      result[next] = covered * base;
      covered *= wanted[next];
    }
    if (covered != have) return std::nullopt;
    if (dim > 0) base = strides[dim - 1];
    have = covered = 1;
  }
  return result;
}

}  // namespace shardsim::model
