#include "sim/model/autograd/autograd.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

Tensor view_of(const Tensor& x, const Shape& shape, const Shape& strides) {
  return {
      .storage = x.storage, .shape = shape, .strides = strides, .dtype = x.dtype, .is_view = true};
}

Tensor copy_into(Tensor target, const Tensor& x, const char* name) {
  const bool plain = x.is_dense() && target.strides == x.strides;
  x.trace().launch(name, plain ? KernelClass::pointwise : KernelClass::strided, {&x, &target});
  return target;
}

/// slice_backward and select_backward: zeros, and a copy into a part of them.
constexpr auto scatter_gradient = [](Backward& b) {
  Tensor whole = filled(b.trace(), b.shape(0), b.grad().dtype, "slice gradient");
  b.trace().launch("copy_", KernelClass::strided, {&b.grad(), &b.grad()});
  b.give(0, std::move(whole));
};

void infer_size(Shape& shape, Count elements) {
  for (int dim = 0; dim < shape.rank(); ++dim)
    if (shape[dim] == -1) shape[dim] = elements / shape.with(dim, 1).elements();
  ensure(shape.elements() == elements, "a reshape keeps the number of elements");
}

}  // namespace

Tensor empty_like(const Tensor& x, Dtype dtype, const char* name) {
  Tensor result = x.trace().empty(x.shape, dtype, name);
  if (!x.is_contiguous() && x.bytes() == x.elements() * size_of(x.dtype))
    result.strides = strides_like(x.shape, x.strides);
  return result;
}

Tensor reshape(const Tensor& x, Shape shape) {
  infer_size(shape, x.elements());
  Op op({&x});
  const std::optional<Shape> strides = view_strides(x.shape, x.strides, shape);
  Tensor result = strides ? view_of(x, shape, *strides)
                          : compute("clone", KernelClass::strided, shape, x.dtype, {&x});
  return op.finish(std::move(result),
                   [](Backward& b) { b.give(0, reshape(b.grad(), b.shape(0))); });
}

Tensor transpose(const Tensor& x, int a, int b) {
  Op op({&x});
  Tensor result = view_of(x, x.shape, x.strides);
  std::swap(result.shape[a], result.shape[b]);
  std::swap(result.strides[a], result.strides[b]);
  return op.finish(std::move(result),
                   [a, b](Backward& back) { back.give(0, transpose(back.grad(), a, b)); });
}

Tensor permute(const Tensor& x, const Shape& order) {
  Op op({&x});
  Tensor result = view_of(x, x.shape, x.strides);
  Shape inverse = order;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const int source = static_cast<int>(order[dim]);
    result.shape[dim] = x.shape[source];
    result.strides[dim] = x.strides[source];
    inverse[source] = dim;
  }
  return op.finish(std::move(result),
                   [inverse](Backward& b) { b.give(0, permute(b.grad(), inverse)); });
}

Tensor unsqueeze(const Tensor& x, int dim) { return reshape(x, x.shape.inserting(dim, 1)); }

Tensor expand(const Tensor& x, const Shape& shape) {
  if (x.shape == shape) return x;
  ensure(broadcast(x.shape, shape) == shape, "only dimensions of size 1 expand");
  Op op({&x});
  Shape strides = shape;
  for (int dim = -shape.rank(); dim < 0; ++dim)
    strides[dim] = -dim <= x.rank() && x.shape[dim] == shape[dim] ? x.strides[dim] : 0;
  return op.finish(view_of(x, shape, strides), pass_gradient);
}

Tensor slice(const Tensor& x, int dim, Count length, Count step) {
  if (length == x.size(dim) && step == 1) return x;
  Op op({&x});
  return op.finish(
      view_of(x, x.shape.with(dim, length), x.strides.with(dim, x.strides[dim] * step)),
      scatter_gradient);
}

Tensor select(const Tensor& x, int dim) {
  Op op({&x});
  return op.finish(view_of(x, x.shape.without(dim), x.strides.without(dim)), scatter_gradient);
}

std::vector<Tensor> split(const Tensor& x, int dim, const std::vector<Count>& sizes) {
  Op op({&x});
  std::vector<Tensor> parts;
  parts.reserve(sizes.size());
  for (const Count size : sizes) parts.push_back(view_of(x, x.shape.with(dim, size), x.strides));
  op.finish_all(parts, [](Backward& b) {
    std::vector<Tensor> zeros;
    for (int i = 0; i < b.outputs(); ++i)
      if (!b.grad(i)) zeros.push_back(filled(b.trace(), b.output_shape(i), b.dtype(0), "zeros"));
    Tensor whole = b.trace().empty(b.shape(0), b.dtype(0), "cat");
    b.trace().launch("cat", KernelClass::strided, {&whole, &whole});
    b.give(0, std::move(whole));
  });
  return parts;
}

std::vector<Tensor> chunk(const Tensor& x, Count chunks) {
  const Count rows = x.size(0), most = ceil_div(rows, chunks);
  std::vector<Count> sizes;
  for (Count done = 0; done < rows; done += most) sizes.push_back(std::min(most, rows - done));
  return split(x, 0, sizes);
}

Tensor detach(const Tensor& x) {
  Tensor result = x;
  result.value = no<ValueId>;
  return result;
}

Tensor contiguous(const Tensor& x) {
  if (x.is_contiguous()) return x;
  Op op({&x});
  return op.finish(compute("clone", KernelClass::strided, x.shape, x.dtype, {&x}), pass_gradient);
}

Tensor clone(const Tensor& x) {
  Op op({&x});
  return op.finish(copy_into(empty_like(x, x.dtype, "clone"), x, "clone"), pass_gradient);
}

Tensor to(const Tensor& x, Dtype dtype) {
  if (x.dtype == dtype) return x;
  Op op({&x});
  Tensor result = empty_like(x, dtype, x.storage->weight ? "weight cast" : "cast");
  result.storage->weight = x.storage->weight;
  return op.finish(copy_into(std::move(result), x, "to"), pass_gradient);
}

Tensor cat(std::span<const Tensor* const> parts, int dim) {
  Op op(parts);
  const Tensor& first = *parts.front();
  Shape shape = first.shape.with(dim, 0);
  Dtype dtype = first.dtype;
  Bytes read = 0;
  for (const Tensor* part : parts) {
    shape[dim] += part->size(dim);
    if (size_of(part->dtype) > size_of(dtype)) dtype = part->dtype;
    read += part->bytes();
  }
  Tensor result = first.trace().empty(shape, dtype, "cat");
  first.trace().launch("cat", {.kind = KernelClass::strided, .dtype = dtype, .bytes = read},
                       {&result});
  return op.finish(std::move(result), [](Backward& b) {
    for (int i = 0; i < b.inputs(); ++i)
      if (b.needs(i)) b.give(i, view_of(b.grad(), b.shape(i), b.grad().strides));
  });
}

// ------------------------------------------------------------------------------------- autocast

Tensor autocast_down(const Tensor& x) {
  if (!x) return x;
  Trace& trace = x.trace();
  const std::optional<Dtype> target = trace.modes.autocast;
  if (!target || x.dtype == *target || x.dtype > Dtype::fp16) return x;
  // A compiled graph has its casts in it, and no cache.
  if (x.dtype != Dtype::fp32 || !trace.autograd().is_parameter(x) || trace.modes.muted ||
      trace.workload().kernels == Kernels::compiled)
    return to(x, *target);
  Tensor& cached = trace.weight_casts()[x.value];
  if (!cached) cached = to(x, *target);
  return cached;
}

Tensor autocast_up(const Tensor& x) {
  const bool half = x.dtype == Dtype::bf16 || x.dtype == Dtype::fp16;
  return x && half && x.trace().modes.autocast ? to(x, Dtype::fp32) : x;
}

}  // namespace shardsim::model
