// modeling_qwen3_next.py, torch_chunk_gated_delta_rule, and fla/ops/gated_delta_rule/chunk.py.
#include <algorithm>
#include <array>

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/extras.hpp"
#include "sim/model/ops/recurrent.hpp"

namespace shardsim::model {
namespace {

constexpr Count delta_chunk = 64;

/// The sizes of one call. `rows` is batch x heads.
struct DeltaSizes {
  Count rows = 0, chunks = 0, key = 0, value = 0;
  Dtype dtype = Dtype::fp32;  ///< Of the matmuls.

  [[nodiscard]] Shape states() const { return {rows, chunks, key, value}; }
  [[nodiscard]] Shape per_token(Count width) const { return {rows, chunks, delta_chunk, width}; }

  /// One (m x k) by (k x n) product for each row, in `count` chunks and as many launches.
  void multiply(Trace& trace, Count count, Count m, Count n, Count k) const {
    constexpr Count most_launches = 1 << 15;
    if (count <= 0) return;
    Kernel kernel = matmul_kernel(trace, dtype, rows * count, m, n, k);
    kernel.launches = fuses_scans(trace) ? 1 : std::min(count, most_launches);
    kernel.bytes = Shape{rows, count, m * k + k * n + m * n, size_of(dtype)}.elements();
    trace.launch("bmm", kernel, {});
  }

  /// The four products of each pass of the loop over chunks. Backward does each twice, but the
  /// first chunk's state takes no gradient and the last chunk's gives none.
  void multiply_along_chunks(Trace& trace, bool backward) const {
    const Count all = backward ? 2 * chunks : chunks, spared = backward ? 1 : 0;
    multiply(trace, 2 * (all - spared), delta_chunk, value, key);
    multiply(trace, all, delta_chunk, value, delta_chunk);
    multiply(trace, all - 2 * spared, key, value, delta_chunk);
  }
};

// ------------------------------------------------------------------------------------- fallback

/// x.transpose(1, 2).to(dtype, memory_format=contiguous_format), which copies only to cast.
Tensor transposed_cast(const Tensor& x, Dtype dtype) {
  Tensor result = to(transpose(x, 1, 2), dtype);
  if (x.dtype != dtype) result.strides = contiguous_strides(result.shape);
  return result;
}

Tensor l2_normalised(const Tensor& x) {
  Tensor inverse = x * x;
  inverse = sum(inverse, -1);
  inverse = offset(inverse);
  inverse = rsqrt(inverse);
  return x * inverse;
}

Tensor solve_triangular(const Tensor& system, const Tensor& right) {
  const auto solve = [](const Tensor& a, const Tensor& b) {
    return compute("solve_triangular", KernelClass::reduction, b.shape, b.dtype, {&a, &b, &b});
  };
  Op op({&system, &right});
  op.save(system);
  Tensor result = solve(system, right);
  op.save(result);
  return op.finish(std::move(result), [solve](Backward& b) {
    const Tensor of_right = solve(b.saved(0), b.grad());
    if (b.needs(0)) {
      const Tensor product = matmul(of_right, transpose(b.saved(1), -1, -2));
      const Tensor negated = scale(product);
      b.give(0, elementwise("tril", {&negated}));
    }
    b.give(1, of_right);
  });
}

void chunk_loop_backward(Backward& b, const DeltaSizes& sizes) {
  Trace& trace = b.trace();
  // Each pass copies the output's gradient, and turns the gradient of each slice that it read into
  // a whole tensor of zeros, which it adds to the others. So the traffic is quadratic in length.
  const Tensor copy = clone(b.grad());
  Bytes each_pass = 2 * copy.bytes();
  for (int input = 0; input < b.inputs(); ++input) {
    if (!b.needs(input)) continue;
    Tensor gradient = trace.empty(b.shape(input), b.dtype(input), "slice gradient");
    each_pass += 4 * gradient.bytes();
    b.give(input, std::move(gradient));
  }
  const Tensor zeros = filled(trace, sizes.per_token(sizes.key), Dtype::fp32, "slice gradient");
  trace.launch("slice gradients", {.bytes = Shape::product(each_pass, sizes.chunks)}, {});
  sizes.multiply_along_chunks(trace, true);
  constexpr Count other_kernels = 30;
  add_launches(trace, other_kernels * sizes.chunks);
}

/// The Python loop that carries the state from chunk to chunk, as one operator.
Tensor chunk_loop(const Tensor& values, const std::array<const Tensor*, 4>& factors,
                  const Tensor& decay) {
  Trace& trace = values.trace();
  const std::optional<Dtype> autocast = trace.modes.autocast;
  const DeltaSizes sizes{values.size(0) * values.size(1), values.size(2), factors[0]->size(4),
                         values.size(4), autocast.value_or(Dtype::fp32)};
  Op op({&values, factors[0], factors[1], factors[2], factors[3], &decay});
  Tensor output = filled(trace, values.shape, Dtype::fp32, "delta rule output");
  // Without a backward, each pass frees what the one before made.
  DeltaSizes kept = sizes;
  if (!op.recorded()) kept.chunks = 1;
  op.save(filled(trace, kept.states(), Dtype::fp32, "delta rule states"));
  op.save(decay);
  for (const Tensor* factor : factors) op.save(op.recorded() ? to(*factor, sizes.dtype) : *factor);
  if (autocast) {  // Every matmul saves a cast of its own. The last update of the state is dropped.
    op.save(filled(trace, kept.states().with(0, 2 * sizes.rows), *autocast, "delta rule states"));
    op.save(filled(trace, {sizes.rows, 2 * kept.chunks - 1, delta_chunk, sizes.value}, *autocast,
                   "delta rule values"));
  } else {
    op.save(filled(trace, kept.per_token(sizes.value), Dtype::fp32, "delta rule values"));
  }
  sizes.multiply_along_chunks(trace, false);
  add_launches(trace, (autocast ? 13 : 5) * sizes.chunks);
  return op.finish(std::move(output), [sizes](Backward& b) { chunk_loop_backward(b, sizes); });
}

Tensor delta_rule_in_pytorch(Tensor q, Tensor k, Tensor v, Tensor decay, Tensor beta) {
  const Dtype dtype = q.dtype;
  const Count tokens = q.size(1), padded = round_up(tokens, delta_chunk);
  if (const Count times = v.size(2) / q.size(2); times > 1) {
    q = repeat_interleave(q, 2, times);
    k = repeat_interleave(k, 2, times);
  }
  for (Tensor* x : {&q, &k, &v, &beta, &decay}) *x = transposed_cast(*x, Dtype::fp32);
  q = l2_normalised(q);
  k = l2_normalised(k);
  q = scale(q);
  const Shape chunks{q.size(0), q.size(1), padded / delta_chunk, delta_chunk, -1};
  for (Tensor* x : {&q, &k, &v, &beta, &decay}) *x = reshape(pad(*x, 2, padded), chunks);
  const Tensor v_beta = v * beta;
  const Tensor k_beta = k * beta;

  const Tensor total = cumsum(decay);
  Tensor pairwise = total - transpose(total, 3, 4);
  pairwise =
      masked_fill(pairwise, filled(q.trace(), {delta_chunk, delta_chunk}, Dtype::boolean, "mask"));
  pairwise = exp(pairwise);
  const Tensor system = matmul(k_beta, transpose(k, 3, 4)) * pairwise;
  const Tensor within = matmul(q, transpose(k, 3, 4)) * pairwise;
  const Tensor decayed = k_beta * exp(total);
  const Tensor new_values = solve_triangular(system, v_beta);
  const Tensor solved_keys = solve_triangular(system, decayed);
  q = q * exp(total);
  k = k * exp(slice(total, 3, 1) - total);

  Tensor output = chunk_loop(new_values, {&solved_keys, &q, &within, &k}, exp(slice(total, 3, 1)));
  output = slice(reshape(output, {chunks[0], chunks[1], padded, -1}), 2, tokens);
  return transposed_cast(output, dtype);
}

// ---------------------------------------------------------------------------------------- fused

/// What forward computes and drops, and backward computes again: the WY representation, the state
/// at each chunk and the corrected values.
std::array<Tensor, 4> fused_intermediates(Trace& trace, const DeltaSizes& sizes) {
  sizes.multiply(trace, sizes.chunks, delta_chunk, sizes.key + sizes.value, delta_chunk);
  return {filled(trace, sizes.per_token(sizes.key), sizes.dtype, "delta rule keys"),
          filled(trace, sizes.per_token(sizes.value), sizes.dtype, "delta rule values"),
          filled(trace, sizes.states(), sizes.dtype, "delta rule states"),
          filled(trace, sizes.per_token(sizes.value), sizes.dtype, "delta rule values")};
}

void fused_delta_rule_backward(Backward& b, const DeltaSizes& sizes) {
  Trace& trace = b.trace();
  const Override dispatch(trace.modes.dispatch, Dispatch::extension);
  const std::array<Tensor, 4> again = fused_intermediates(trace, sizes);
  sizes.multiply(trace, 2 * sizes.chunks, delta_chunk, sizes.value, sizes.key);
  const std::array<Tensor, 4> their_gradients = fused_intermediates(trace, sizes);
  sizes.multiply_along_chunks(trace, true);
  sizes.multiply(trace, 4 * sizes.chunks, delta_chunk, delta_chunk, sizes.key);
  for (int input = 0; input < b.inputs(); ++input)
    if (b.needs(input))
      b.give(input, filled(trace, b.shape(input), b.dtype(input), "delta rule gradient"));
}

Tensor fused_delta_rule(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& decay,
                        const Tensor& beta) {
  Trace& trace = q.trace();
  const Override dispatch(trace.modes.dispatch, Dispatch::extension);
  const DeltaSizes sizes{v.size(0) * v.size(2), ceil_div(v.size(1), delta_chunk), k.size(3),
                         v.size(3), v.dtype};
  Op op({&q, &k, &v, &decay, &beta});
  for (const Tensor* x : {&q, &k}) {
    op.save(compute("l2norm", KernelClass::reduction, x->shape, x->dtype, {x}));
    op.save(trace.empty(x->shape.with(3, 1), Dtype::fp32, "norm statistics"));
  }
  op.save(contiguous(v));
  op.save(cumsum(decay));
  op.save(beta);
  sizes.multiply(trace, 2 * sizes.chunks, delta_chunk, delta_chunk, sizes.key);
  op.save(filled(trace, sizes.per_token(delta_chunk), sizes.dtype, "delta rule inverses"));
  const std::array<Tensor, 4> dropped = fused_intermediates(trace, sizes);
  sizes.multiply_along_chunks(trace, false);
  return op.finish(trace.empty(v.shape, v.dtype, "delta rule output"),
                   [sizes](Backward& b) { fused_delta_rule_backward(b, sizes); });
}

}  // namespace

Tensor gated_delta_rule(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& decay,
                        const Tensor& beta) {
  return fuses_scans(q.trace()) ? fused_delta_rule(q, k, v, decay, beta)
                                : delta_rule_in_pytorch(q, k, v, decay, beta);
}

}  // namespace shardsim::model
