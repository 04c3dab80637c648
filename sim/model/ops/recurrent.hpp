// The operators of layers that carry a state along the sequence instead of attending: gated delta
// nets and Mamba-2. Each runs as transformers' PyTorch fallback, or as the fused kernels of
// flash-linear-attention, mamba-ssm and causal-conv1d.
#pragma once

#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

/// Whether the fused kernels run. torch.compile has none: it compiles the fallback.
bool fuses_scans(const Trace& trace);

/// A depthwise convolution over the tokens of [batch, tokens, channels], and SiLU. `weight` is
/// [channels, 1, taps]; `bias` may be `None`.
Tensor causal_conv(const Tensor& x, const Tensor& weight, const Tensor& bias);

/// Keeps the fp32 `state` and the convolution's last inputs in the calling module's cache, if any.
void cache_state(Trace& trace, const Shape& state, const Tensor& conv_input, Count taps);
/// One token of generation, which updates the cached state. The result is like `like`.
Tensor recurrent_step(const Tensor& like, const Shape& state);

/// `q` and `k` are [batch, tokens, key heads, key size], `v` and the result [batch, tokens, heads,
/// value size], `decay` and `beta` [batch, tokens, heads].
Tensor gated_delta_rule(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& decay,
                        const Tensor& beta);

/// Of one rank.
struct ScanSizes {
  Count heads = 0, head_size = 0, groups = 0, state_size = 0, chunk = 0;

  [[nodiscard]] Count inner() const { return heads * head_size; }
  [[nodiscard]] Count conv_width() const { return inner() + 2 * groups * state_size; }
};

struct ScanWeights {
  Tensor conv, conv_bias, dt_bias, a_log, d, norm;
};

/// A Mamba-2 layer between its two projections: the convolution, the scan and the gated norm.
/// `projected` is [batch, tokens, inner + conv width + heads], the result [batch, tokens, inner].
Tensor mamba2_mix(const Tensor& projected, const ScanWeights& weights, const ScanSizes& sizes);

}  // namespace shardsim::model
