// Attention as one kernel. Queries, keys and values are [batch, heads, tokens, head size].
#pragma once

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

struct FusedAttention {
  enum class Kind : std::uint8_t {
    flash,      ///< ATen's, whose result has the queries' layout.
    efficient,  ///< ATen's memory-efficient kernel, which takes fp32 and a bias.
    extension   ///< flash-attn or Transformer Engine.
  };
  Kind kind = Kind::flash;
  bool causal = false;
  Count window = 0;
  /// Keys and values are this rank's part of the sequence, and come from the others round a ring or
  /// by an all-gather, in forward and again in backward.
  bool context_parallel = false;
};

/// `bias` may be `None`. The result is [batch, heads, tokens, value size].
Tensor fused_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                       const FusedAttention& how);

}  // namespace shardsim::model
