// PyTorch's operators under their own names, with CUDA's autocast rules, saved tensors and backward
// temporaries (tools/autograd/derivatives.yaml, ATen/autocast_mode.h).
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

// ------------------------------------------------------------------------ for writing operators

/// One kernel over the broadcast inputs, without autograd. The result follows their layout, and has
/// their promoted dtype unless one is given.
Tensor elementwise(const char* name, Operands inputs, std::optional<Dtype> dtype = {});
/// One kernel that makes a contiguous tensor from `inputs`, without autograd.
Tensor compute(const char* name, KernelClass kind, const Shape& shape, Dtype dtype,
               Operands inputs);
/// torch.empty_like: dense, with the dimensions in the same order.
Tensor empty_like(const Tensor& x, Dtype dtype, const char* name);
/// zeros, ones, full, arange.
Tensor filled(Trace& trace, const Shape& shape, Dtype dtype, const char* name);
/// Autocast's cast for matmuls and convolutions, cached for trainable weights. Keeps `None`.
Tensor autocast_down(const Tensor& x);
/// Autocast's cast for the operators that it runs in fp32. Keeps `None`.
Tensor autocast_up(const Tensor& x);
/// What will issue the backward of an operator that runs now: a compiled model has an eager loss.
Dispatch backward_dispatch(const Trace& trace);
/// `batch` products of (m x k) by (k x n). fp32 runs as TF32 under `precision: tf32`.
Kernel matmul_kernel(const Trace& trace, Dtype dtype, Count batch, Count m, Count n, Count k);

// ------------------------------------------------------------------------------ views and copies

/// Also `view`: copies only where the strides demand it. One size may be -1.
Tensor reshape(const Tensor& x, Shape shape);
Tensor transpose(const Tensor& x, int a, int b);
Tensor permute(const Tensor& x, const Shape& order);
Tensor unsqueeze(const Tensor& x, int dim);
Tensor expand(const Tensor& x, const Shape& shape);
/// A slice of `length` entries, `step` apart. Where it starts does not matter.
Tensor slice(const Tensor& x, int dim, Count length, Count step = 1);
/// `x[…, i, …]`.
Tensor select(const Tensor& x, int dim);
std::vector<Tensor> split(const Tensor& x, int dim, const std::vector<Count>& sizes);
/// At most `chunks` parts of the first dimension.
std::vector<Tensor> chunk(const Tensor& x, Count chunks);
Tensor detach(const Tensor& x);
Tensor contiguous(const Tensor& x);
Tensor clone(const Tensor& x);
/// `x` itself when it has that dtype.
Tensor to(const Tensor& x, Dtype dtype);
Tensor cat(std::span<const Tensor* const> parts, int dim);
inline Tensor cat(Operands parts, int dim) { return cat({parts.begin(), parts.size()}, dim); }

// ------------------------------------------------------------------------------------ pointwise

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
/// `a += b`; assign the result to `a`.
Tensor add_in_place(const Tensor& a, const Tensor& b);
/// `a[…, :n] += b`, where `n` is `b`'s last size; assign the result to `a`.
Tensor add_to_slice(const Tensor& a, const Tensor& b);
/// Times or over a Python number, or negated.
Tensor scale(const Tensor& x);
/// Plus a Python number.
Tensor offset(const Tensor& x);
/// To a constant power.
Tensor pow(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor relu_in_place(const Tensor& x);
/// Also `where(mask, x, number)`.
Tensor masked_fill(const Tensor& x, const Tensor& mask);
/// Nothing outside training or when `p` is 0.
Tensor dropout(const Tensor& x, double p);

enum class Saves : std::uint8_t { input, output };
/// Any function with one kernel each way: gelu and silu save their input.
Tensor unary(const Tensor& x, const char* name, const char* backward_name, Saves saves);

/// transformers' ACT2FN. `gelu` includes `gelu_pytorch_tanh`; the next four are written in Python.
enum class Activation : std::uint8_t {
  relu,
  gelu,
  silu,
  tanh,
  sigmoid,
  gelu_new,
  gelu_fast,
  quick_gelu,
  relu_squared,
  gelu_bloom  ///< An autograd.Function over the Python formula.
};
/// One kernel each way when `kernels` fuses.
Tensor activate(const Tensor& x, Activation activation);
/// activation(gate) * up. With `up` as `None`, `gate` holds both side by side.
Tensor gated_activation(const Tensor& gate, const Tensor& up, Activation activation);

// ----------------------------------------------------------------------------------- reductions

/// Both keep the dimension, with size 1.
Tensor sum(const Tensor& x, int dim);
Tensor mean(const Tensor& x, int dim);
/// What autograd does to the gradient of a broadcast input.
Tensor sum_to(const Tensor& x, const Shape& shape);
/// Over the last dimension.
Tensor softmax(const Tensor& x, std::optional<Dtype> dtype = {});
Tensor log_softmax(const Tensor& x);
/// Over the last `dims` dimensions; `weight` and `bias` may be `None`.
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, int dims = 1);
struct Normalisation {
  const char* name = "";
  int dims = 1;
  int statistics = 1;      ///< fp32 values saved per row: the deviation, and perhaps the mean.
  bool extension = false;  ///< A fused kernel from outside ATen.
};
/// Any norm that is one kernel and saves its input, without autocast.
Tensor normalise(const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const Normalisation& how);
/// F.cross_entropy: classes in dimension 1, mean over int64 labels. See also `classification_loss`.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);

// ------------------------------------------------------------------------- matmuls and lookups

/// Operands of two or more dimensions, broadcast as torch.matmul does. Also `bmm`.
Tensor matmul(const Tensor& a, const Tensor& b);
Tensor baddbmm(const Tensor& bias, const Tensor& a, const Tensor& b);
/// `weight` is [out, in]; `bias` may be `None`. Models call `Linear`, which the settings act on.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias);
/// Also `table[ids]`.
Tensor embedding(const Tensor& table, const Tensor& ids);

}  // namespace shardsim::model
