// aten/src/ATen/native/transformers/attention.cpp, and cuda/sdp_utils.cpp for the choice of kernel.
#include "sim/model/autograd/op.hpp"
#include "sim/model/nn/attention.hpp"
#include "sim/model/ops/fused_attention.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

constexpr Count flash_head_limit = 256;
constexpr Count mask_alignment = 8;

Tensor additive(const Tensor& mask, Dtype dtype) {
  if (!mask || mask.dtype != Dtype::boolean) return mask;
  return compute("attention mask", KernelClass::pointwise, mask.shape, dtype, {&mask});
}

/// preprocess_mask: rows are padded to the kernel's alignment.
Tensor aligned(const Tensor& mask) {
  bool fits = true;
  for (int dim = 0; dim + 1 < mask.rank(); ++dim)
    fits = fits && mask.strides[dim] % mask_alignment == 0;
  if (fits) return mask;
  const Count length = mask.size(-1);
  Op op({&mask});
  const Tensor padded =
      compute("attention mask", KernelClass::strided,
              mask.shape.with(-1, round_up(length + 1, mask_alignment)), mask.dtype, {&mask});
  return op.finish(slice(padded, -1, length), pass_gradient);
}

/// _scaled_dot_product_attention_math, which works in fp32.
Tensor math_attention(const Tensor& q, const Tensor& k, const Tensor& v, Tensor mask, double p,
                      bool causal, bool enable_gqa) {
  const Tensor wide_q = to(q, Dtype::fp32);
  const Tensor wide_k = to(k, Dtype::fp32);
  const Tensor wide_v = to(v, Dtype::fp32);
  const Tensor queries = scale(wide_q);
  if (causal) mask = filled(q.trace(), {q.size(2), k.size(2)}, Dtype::fp32, "attention mask");
  const Count groups = enable_gqa ? q.size(1) / k.size(1) : 1;
  const auto interleaved = [groups](const Tensor& x) {
    return groups > 1 ? contiguous(repeat_kv(x, groups)) : x;
  };
  const Tensor keys = interleaved(wide_k);
  const Tensor values = interleaved(wide_v);

  Tensor weights = matmul(queries, scale(transpose(keys, 2, 3)));
  if (mask) weights = add_in_place(weights, mask);
  weights = softmax(weights);
  weights = dropout(weights, p);
  const Tensor returned_too = to(weights, q.dtype);
  return to(matmul(weights, values), q.dtype);
}

}  // namespace

Tensor repeat_kv(const Tensor& x, Count times) {
  if (times == 1) return x;
  const Tensor repeated = expand(unsqueeze(x, 2), x.shape.inserting(2, times));
  return reshape(repeated, x.shape.with(1, x.size(1) * times));
}

Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                    const Tensor& mask, double dropout, bool causal,
                                    bool enable_gqa) {
  const Tensor cast_mask = autocast_down(mask);
  const Tensor value = autocast_down(v);
  const Tensor key = autocast_down(k);
  const Tensor query = autocast_down(q);
  const Override off(q.trace().modes.autocast, {});

  Tensor bias = additive(cast_mask, query.dtype);
  const bool same_heads = query.size(1) == key.size(1);
  if (!bias && query.dtype != Dtype::fp32 && query.size(3) <= flash_head_limit &&
      query.size(3) == value.size(3) && (same_heads || enable_gqa))
    return fused_attention(query, key, value, {}, {.causal = causal});
  if (!same_heads || (bias && bias.strides[-1] != 1 && bias.size(-1) != 1))
    return math_attention(query, key, value, bias, dropout, causal, enable_gqa);
  if (bias) bias = expand(aligned(bias), query.shape.with(3, key.size(2)));
  return fused_attention(query, key, value, bias,
                         {.kind = FusedAttention::Kind::efficient, .causal = causal});
}

}  // namespace shardsim::model
