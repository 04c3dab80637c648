#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"
#include "sim/model/ops/projection.hpp"

namespace shardsim::model {
namespace {

/// The length of a matrix's contiguous dimension.
Count row_length(const Tensor& x) { return x.strides[-1] == 1 ? x.size(-1) : x.size(-2); }

/// [batch, m, k] by [batch, k, n], plus an optional `bias`, without autograd.
Tensor batched_product(const Tensor& a, const Tensor& b, const Tensor& bias = {}) {
  Trace& trace = a.trace();
  ensure(a.size(2) == b.size(1) && a.size(0) == b.size(0), "a matmul's shapes agree");
  Tensor result = trace.empty({a.size(0), a.size(1), b.size(2)}, a.dtype, "bmm");
  Kernel kernel = matmul_kernel(trace, a.dtype, a.size(0), a.size(1), b.size(2), a.size(2));
  kernel.aligned = rows_align(a.dtype, {row_length(a), row_length(b), b.size(2)});
  trace.launch("bmm", kernel, {&a, &b, &bias, &result});
  return result;
}

Tensor bmm(const Tensor& a, const Tensor& b, const Tensor& bias) {
  Op op({&a, &b, &bias});
  op.save(a, b.requires_grad());
  op.save(b, a.requires_grad());
  return op.finish(batched_product(a, b, bias), [](Backward& back) {
    const Tensor& grad = back.grad();
    if (back.needs(1)) back.give(1, batched_product(transpose(back.saved(0), 1, 2), grad));
    if (back.needs(0)) back.give(0, batched_product(grad, transpose(back.saved(1), 1, 2)));
    back.give(2, grad);
  });
}

/// Broadcasts the batch dimensions and folds them into one, which may copy.
Tensor as_batch(const Tensor& x, Shape batch) {
  batch.push_back(x.size(-2));
  batch.push_back(x.size(-1));
  return reshape(expand(x, batch), {-1, x.size(-2), x.size(-1)});
}

}  // namespace

bool rows_align(Dtype dtype, std::initializer_list<Count> lengths) {
  constexpr Bytes vector_load = 16;
  for (const Count length : lengths)
    if (length * size_of(dtype) % vector_load != 0) return false;
  return true;
}

Kernel matmul_kernel(const Trace& trace, Dtype dtype, Count batch, Count m, Count n, Count k) {
  const bool tf32 = dtype == Dtype::fp32 && trace.workload().precision == Precision::tf32;
  return {.kind = KernelClass::matmul,
          .dtype = tf32 ? Dtype::tf32 : dtype,
          .flops = Shape{2, batch, m, n, k}.elements(),
          .batch = batch,
          .m = m,
          .n = n,
          .k = k};
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  const Tensor right = autocast_down(b);
  const Tensor left = autocast_down(a);
  if (right.rank() == 2) {
    const Tensor rows = reshape(left, {1, -1, left.size(-1)});
    const Tensor product = bmm(rows, unsqueeze(right, 0), {});
    return reshape(product, left.shape.with(-1, right.size(1)));
  }
  Shape shape = broadcast(left.shape.without(-1).without(-1), right.shape.without(-1).without(-1));
  const Tensor lefts = as_batch(left, shape);
  const Tensor rights = as_batch(right, shape);
  shape.push_back(left.size(-2));
  shape.push_back(right.size(-1));
  return reshape(bmm(lefts, rights, {}), shape);
}

Tensor baddbmm(const Tensor& bias, const Tensor& a, const Tensor& b) {
  const Tensor right = autocast_down(b);
  const Tensor left = autocast_down(a);
  return bmm(left, right, autocast_down(bias));
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Affine affine{weight, bias};
  return std::move(multiply(x, {&affine, 1}, {})[0]);
}

Tensor embedding(const Tensor& table, const Tensor& ids) {
  Op op({&table});
  op.save(ids);
  Tensor rows =
      table.trace().empty(ids.shape.inserting(-1, table.size(1)), table.dtype, "embedding");
  table.trace().launch("embedding", KernelClass::strided, {&rows, &ids, &rows});
  return op.finish(std::move(rows), [](Backward& b) {
    Tensor gradient = filled(b.trace(), b.shape(0), b.dtype(0), "gradient");
    b.trace().launch("embedding_backward", KernelClass::strided,
                     {&b.grad(), &b.saved(0), &b.grad()});
    b.give(0, std::move(gradient));
  });
}

}  // namespace shardsim::model
