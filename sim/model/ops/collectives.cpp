#include "sim/model/ops/collectives.hpp"

#include <algorithm>

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

/// A collective from a contiguous copy of `x` into a new tensor.
Tensor exchange(TransferKind kind, const Tensor& x, const Shape& shape, Axis axis) {
  const Tensor sent = contiguous(x);
  Tensor received = x.trace().empty(shape, x.dtype, "exchanged activations");
  x.trace().transfer(kind, std::max(sent.bytes(), received.bytes()), axis);
  return received;
}

Tensor exchange_both_ways(TransferKind forward, TransferKind backward, const Tensor& x,
                          const Shape& shape, Axis axis) {
  if (axis_size(x.trace(), axis) == 1) return x;
  Op op({&x});
  return op.finish(exchange(forward, x, shape, axis), [backward, axis](Backward& b) {
    b.give(0, exchange(backward, b.grad(), b.shape(0), axis));
  });
}

Shape whole(const Tensor& x, int dim, Axis axis) {
  return x.shape.with(dim, x.size(dim) * axis_size(x.trace(), axis));
}

Shape part(const Tensor& x, int dim, Axis axis) {
  return x.shape.with(dim, ceil_div(x.size(dim), axis_size(x.trace(), axis)));
}

void all_reduce(const Tensor& x) {
  x.trace().transfer(TransferKind::all_reduce, x.bytes(), Axis::tensor);
}

}  // namespace

int axis_size(const Trace& trace, Axis axis) {
  const Strategy& strategy = trace.strategy();
  if (trace.modes.in_tower) return 1;
  return axis == Axis::tensor ? strategy.tp : axis == Axis::context ? strategy.cp : strategy.ep;
}

Tensor all_gather(const Tensor& x, int dim, Axis axis) {
  return exchange_both_ways(TransferKind::all_gather, TransferKind::reduce_scatter, x,
                            whole(x, dim, axis), axis);
}

Tensor reduce_scatter(const Tensor& x, int dim, Axis axis) {
  return exchange_both_ways(TransferKind::reduce_scatter, TransferKind::all_gather, x,
                            part(x, dim, axis), axis);
}

Tensor all_to_all(const Tensor& x, const Shape& shape, Axis axis) {
  return exchange_both_ways(TransferKind::all_to_all, TransferKind::all_to_all, x, shape, axis);
}

Tensor scatter(const Tensor& x, int dim) {
  Op op({&x});
  Tensor mine = x.trace().empty(part(x, dim, Axis::tensor), x.dtype, "sequence shard");
  x.trace().launch("clone", KernelClass::pointwise, {&mine, &mine});
  return op.finish(std::move(mine), [](Backward& b) {
    b.give(0, exchange(TransferKind::all_gather, b.grad(), b.shape(0), Axis::tensor));
  });
}

Tensor unscatter(const Tensor& x, int dim) {
  Op op({&x});
  return op.finish(exchange(TransferKind::all_gather, x, whole(x, dim, Axis::tensor), Axis::tensor),
                   [dim](Backward& b) { b.give(0, scatter(b.grad(), dim)); });
}

Tensor enter_tensor_parallel(const Tensor& x) {
  if (x.trace().strategy().tp == 1) return x;
  if (x.trace().sequence_split) return all_gather(x, 1, Axis::tensor);
  Op op({&x});
  return op.finish(x, [](Backward& b) {
    all_reduce(b.grad());
    b.give(0, b.grad());
  });
}

Tensor leave_tensor_parallel(const Tensor& x) {
  if (x.trace().strategy().tp == 1) return x;
  if (x.trace().sequence_split) return reduce_scatter(x, 1, Axis::tensor);
  Op op({&x});
  all_reduce(x);
  return op.finish(x, pass_gradient);
}

Tensor enter_sequence_split(const Tensor& x) {
  Trace& trace = x.trace();
  if (trace.sequence_split || !trace.splits_sequence()) return x;
  trace.sequence_split = true;
  return scatter(x, 1);
}

Tensor leave_sequence_split(const Tensor& x) {
  return std::exchange(x.trace().sequence_split, false) ? unscatter(x, 1) : x;
}

}  // namespace shardsim::model
