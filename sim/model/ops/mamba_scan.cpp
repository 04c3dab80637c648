// modeling_mamba2.py, mamba2_chunk_scan, and mamba_ssm/ops/triton/ssd_combined.py.
#include <array>

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/extras.hpp"
#include "sim/model/ops/recurrent.hpp"

namespace shardsim::model {
namespace {

// ------------------------------------------------------------------------------------- fallback

/// exp(segment_sum(x)): a lower triangle for each row of `x`.
Tensor decay_between(const Tensor& x) {
  const Count length = x.size(-1);
  const auto triangle = [&] { return filled(x.trace(), {length, length}, Dtype::boolean, "mask"); };
  Tensor sums = masked_fill(expand(unsqueeze(x, -1), x.shape.inserting(-1, length)), triangle());
  Tensor masked = cumsum(sums);
  masked = masked_fill(masked, triangle());
  sums = {};
  return exp(masked);
}

/// [batch, chunks, tokens, heads, n] with the heads before the tokens, as einsum multiplies it.
Tensor by_head(const Tensor& x) { return transpose(x, 2, 3); }

/// `x` is [batch, tokens, heads, head size], `b` and `c` [batch, tokens, groups, state size].
Tensor scan_in_pytorch(Tensor x, Tensor dt, Tensor b, Tensor c, const ScanWeights& weights,
                       const ScanSizes& sizes) {
  const Count batch = x.size(0), tokens = x.size(1), padded = round_up(tokens, sizes.chunk);
  const Count chunks = padded / sizes.chunk;
  Tensor a = scale(exp(to(weights.a_log, Dtype::fp32)));
  dt = dt + to(weights.dt_bias, dt.dtype);
  dt = softplus(dt);
  dt = clamp(dt);
  x = to(x, Dtype::fp32);
  for (Tensor* shared : {&b, &c})
    *shared = repeat_interleave(to(*shared, Dtype::fp32), 2, sizes.heads / sizes.groups);
  const Tensor skip = pad(x, 1, padded) * unsqueeze(weights.d, -1);
  x = x * to(unsqueeze(dt, -1), Dtype::fp32);
  a = to(dt, Dtype::fp32) * a;
  for (Tensor* each : {&x, &a, &b, &c})
    *each = reshape(pad(*each, 1, padded), {batch, chunks, sizes.chunk, sizes.heads, -1});

  a = reshape(by_head(a), {batch, chunks, sizes.heads, sizes.chunk});
  const Tensor total = cumsum(a);
  const Tensor decay = decay_between(a);
  const Tensor scores = matmul(by_head(c), transpose(by_head(b), 3, 4));
  const Tensor mixing = scores * decay;
  const Tensor within = by_head(matmul(mixing, by_head(x)));

  const Tensor last = slice(total, 3, 1);
  const Tensor decayed = b * by_head(unsqueeze(exp(last - total), -1));
  Tensor states = transpose(matmul(transpose(by_head(decayed), 3, 4), by_head(x)), 3, 4);
  const Tensor zeros = filled(x.trace(), states.shape.with(1, 1), states.dtype, "zeros");
  states = cat({&zeros, &states}, 1);
  const Tensor across = decay_between(pad(transpose(select(total, 3), 1, 2), 2, chunks + 1));
  const Shape flat{batch, chunks + 1, sizes.heads, -1};
  Tensor carried = matmul(across, transpose(reshape(states, flat), 1, 2));
  carried = reshape(transpose(carried, 1, 2), states.shape);
  states = slice(carried, 1, chunks);

  const Tensor from_states = by_head(matmul(by_head(c), transpose(states, 3, 4)));
  const Tensor earlier = from_states * by_head(unsqueeze(exp(total), -1));
  Tensor y = contiguous(within + earlier);
  y = reshape(y, skip.shape) + skip;
  return reshape(slice(y, 1, tokens), {batch, tokens, -1});
}

/// MambaRMSNormGated, over each group.
Tensor gated_group_norm(const Tensor& x, const Tensor& gate, const Tensor& weight, Count groups) {
  Tensor y = to(x, Dtype::fp32) * activate(to(gate, Dtype::fp32), Activation::silu);
  y = reshape(y, {x.size(0), x.size(1), groups, -1});
  Tensor inverse = mean(pow(y), -1);
  inverse = rsqrt(offset(inverse));
  y = y * inverse;
  return weight * to(reshape(y, x.shape), x.dtype);
}

// ---------------------------------------------------------------------------------------- fused

/// The scan's matmuls, `times` over, and the tensors that they pass through.
std::array<Tensor, 4> fused_scan_pass(const Tensor& projected, const ScanSizes& s, Count times) {
  Trace& trace = projected.trace();
  const Count chunks = projected.size(0) * ceil_div(projected.size(1), s.chunk);
  std::array<Tensor, 4> made{
      compute("causal_conv1d", KernelClass::pointwise, projected.shape.with(2, s.conv_width()),
              projected.dtype, {&projected}),
      filled(trace, {chunks, s.inner(), s.state_size}, Dtype::fp32, "scan states"),
      filled(trace, {chunks, s.inner(), s.state_size}, projected.dtype, "scan states"),
      filled(trace, {chunks, s.groups, s.chunk, s.chunk}, Dtype::fp32, "scan scores")};
  const auto multiply = [&](Count each_chunk, Count m, Count n, Count k, const Tensor& other) {
    trace.launch("ssd_scan",
                 matmul_kernel(trace, projected.dtype, times * chunks * each_chunk, m, n, k),
                 {made.data(), &other});
  };
  multiply(s.groups, s.chunk, s.chunk, s.state_size, made[3]);
  multiply(s.heads, s.head_size, s.state_size, s.chunk, made[1]);
  multiply(s.heads, s.chunk, s.head_size, s.chunk + s.state_size, made[2]);
  return made;
}

/// mamba_split_conv1d_scan_combined. It includes the output projection, and computes that one's
/// input again in backward. So the result shares its memory with the scan's, which is saved.
Tensor fused_mamba2(const Tensor& projected, const ScanWeights& w, const ScanSizes& sizes) {
  Trace& trace = projected.trace();
  const Override dispatch(trace.modes.dispatch, Dispatch::extension);
  const auto normalised = [](const Tensor& scanned) {
    return compute("gated norm", KernelClass::reduction, scanned.shape, scanned.dtype,
                   {&scanned, &scanned});
  };
  Op op({&projected, &w.conv, &w.conv_bias, &w.dt_bias, &w.a_log, &w.d, &w.norm});
  op.save(projected);
  const std::array<Tensor, 4> dropped = fused_scan_pass(projected, sizes, 1);
  Tensor scanned =
      filled(trace, projected.shape.with(2, sizes.inner()), projected.dtype, "scan output");
  op.save(scanned);
  normalised(scanned);
  return op.finish(std::move(scanned), [sizes, normalised](Backward& b) {
    const Override issuer(b.trace().modes.dispatch, Dispatch::extension);
    for (int input = 0; input < b.inputs(); ++input)
      if (b.needs(input))
        b.give(input, b.trace().empty(b.shape(input), b.dtype(input), "gradient"));
    const Tensor projection_input = normalised(b.saved(1));
    const Tensor of_scan = normalised(b.grad());
    const std::array<Tensor, 4> again = fused_scan_pass(b.saved(0), sizes, 1);
    fused_scan_pass(b.saved(0), sizes, 2);
  });
}

}  // namespace

Tensor mamba2_mix(const Tensor& projected, const ScanWeights& weights, const ScanSizes& sizes) {
  Trace& trace = projected.trace();
  const Shape state{projected.size(0), sizes.inner(), sizes.state_size};
  cache_state(trace, state, slice(detach(projected), 2, sizes.conv_width()), weights.conv.size(2));
  if (fuses_scans(trace) && trace.pass() == 0) return fused_mamba2(projected, weights, sizes);

  const Count shared = sizes.groups * sizes.state_size;
  const std::vector<Tensor> parts =
      split(projected, 2, {sizes.inner(), sizes.conv_width(), sizes.heads});
  const std::vector<Tensor> mixed = split(causal_conv(parts[1], weights.conv, weights.conv_bias), 2,
                                          {sizes.inner(), shared, shared});
  const auto in = [](const Tensor& x, Count count) {
    return reshape(x, {x.size(0), x.size(1), count, -1});
  };
  Tensor y =
      trace.pass() > 0
          ? recurrent_step(mixed[0], state)
          : clone(scan_in_pytorch(in(mixed[0], sizes.heads), parts[2], in(mixed[1], sizes.groups),
                                  in(mixed[2], sizes.groups), weights, sizes));
  return fuses_scans(trace)
             ? normalise(y, weights.norm, {}, {.name = "gated norm", .extension = true})
             : gated_group_norm(y, parts[0], weights.norm, sizes.groups);
}

}  // namespace shardsim::model
