#include "sim/model/nn/self_attention.hpp"

#include <algorithm>

#include "sim/model/ops/collectives.hpp"

namespace shardsim::model {

SelfAttention::SelfAttention(const Scope& parent, const Decoder& decoder,
                             const DecoderLayerKind& kind)
    : decoder_(&decoder), kind_(kind) {
  const Scope scope = parent.child(decoder.names.attention);
  id_ = scope.id();
  if (decoder.sinks) sinks_ = scope.parameter("sinks", {scope.local(decoder.heads)}, decoder.heads);
  if (decoder.latent) {
    add_latent_projections(scope);
  } else {
    add_projections(scope);
    add_norms(scope);
  }
}

void SelfAttention::add_projections(const Scope& scope) {
  const Decoder& d = *decoder_;
  const Count size = kind_.head_size, query_size = d.gated_output ? 2 * size : size;
  const LinearOptions options{.bias = d.qkv_bias, .clipped = d.clipped_linears};
  const Slice q{Role::q_proj, d.heads * query_size, query_size};
  const Slice k{Role::k_proj, kind_.kv_heads * size, size};
  const Slice v{Role::v_proj, k.width, size};
  local_queries_ = scope.local(d.heads) * size;
  const bool fused = !d.names.qkv.empty();
  if (!fused) q_ = Linear(scope, "q_proj", d.hidden, q, options);
  if (!fused && !kind_.reuses_kv) {
    k_ = Linear(scope, "k_proj", d.hidden, k, options);
    if (!kind_.keys_as_values) v_ = Linear(scope, "v_proj", d.hidden, v, options);
  }
  if (fused && !d.sliced_qkv)
    qkv_ = Linear::fused(scope, d.names.qkv, d.hidden, {q, k, v}, options);
  o_ = Linear(scope, d.names.output, d.heads * size, {Role::o_proj, d.hidden},
              {.bias = d.output_bias, .clipped = d.clipped_linears});
  if (d.sliced_qkv) qkv_ = Linear::fused(scope, d.names.qkv, d.hidden, {q, k, v}, options);
}

void SelfAttention::add_norms(const Scope& scope) {
  const Decoder& d = *decoder_;
  const Count size = kind_.head_size;
  if (d.qk_norm == QkNorm::whole) {
    q_norm_ = Norm(scope, "q_norm", d.heads * size, d.norm, local_queries_);
    k_norm_ =
        Norm(scope, "k_norm", kind_.kv_heads * size, d.norm, scope.local(kind_.kv_heads) * size);
  } else if (d.qk_norm == QkNorm::after_rotation) {
    if (kind_.rotates) q_norm_ = Norm(scope, "qk_norm", size, NormKind::rms_plain);
  } else if (d.qk_norm != QkNorm::none) {
    q_norm_ = Norm(scope, "q_norm", size, d.norm);
    if (kind_.reuses_kv) return;
    k_norm_ = Norm(scope, "k_norm", size, d.norm);
    if (d.qk_norm == QkNorm::with_values)
      v_norm_ = Norm(scope, "v_norm", size, NormKind::rms_plain);
  }
}

void SelfAttention::add_latent_projections(const Scope& scope) {
  const Decoder& d = *decoder_;
  const LatentAttention& latent = *d.latent;
  const LinearOptions options{.bias = d.qkv_bias};
  const Count query_size = latent.nope_size + latent.rope_size;
  const Slice q{Role::q_proj, d.heads * query_size, query_size};
  if (latent.q_rank == 0) {
    q_ = Linear(scope, "q_proj", d.hidden, q);
  } else {
    q_down_ = Linear(scope, "q_a_proj", d.hidden, {Role::none, latent.q_rank}, options);
    q_norm_ = Norm(scope, "q_a_layernorm", latent.q_rank, d.norm);
    q_ = Linear(scope, "q_b_proj", latent.q_rank, q);
  }
  kv_down_ = Linear(scope, "kv_a_proj_with_mqa", d.hidden,
                    {Role::none, latent.kv_rank + latent.rope_size}, options);
  k_norm_ = Norm(scope, "kv_a_layernorm", latent.kv_rank, d.norm);
  kv_up_ = Linear::fused(scope, "kv_b_proj", latent.kv_rank,
                         {{Role::k_proj, d.heads * latent.nope_size, latent.nope_size},
                          {Role::v_proj, d.heads * latent.value_size, latent.value_size}});
  o_ = Linear(scope, "o_proj", d.heads * latent.value_size, {Role::o_proj, d.hidden},
              {.bias = d.output_bias});
}

Attended SelfAttention::operator()(const Tensor& x, const LayerInputs& inputs) const {
  const Decoder& d = *decoder_;
  const Call call(x.trace(), id_);
  const AttentionOptions options{.mask = inputs.mask,
                                 .causal = d.causal,
                                 .window = kind_.sliding ? d.window : 0,
                                 .dropout = d.attention_dropout,
                                 .cached = false,
                                 .softcap = d.attention_softcap,
                                 .sinks = x.trace().parameter(sinks_),
                                 .fp32_softmax = d.fp32_softmax};
  if (d.latent) return attend_latent(x, inputs.angles, options);

  Tensor rest;
  auto [q, k, v] = heads(x, rest);
  position(q, k, inputs.angles);
  if (kind_.reuses_kv) {
    k = (*inputs.shared_kv)[kind_.sliding][0];
    v = (*inputs.shared_kv)[kind_.sliding][1];
  } else if (d.causal) {
    extend_cache(k, v, options.window);
  }
  if (kind_.stores_kv) (*inputs.shared_kv)[kind_.sliding] = {k, v};
  if (!inputs.segments.empty()) return project_output({attend_within(q, k, v, inputs.segments)});
  return project_output(attend(q, k, v, options), d.gated_output ? rest : Tensor{});
}

std::array<Tensor, 3> SelfAttention::heads(const Tensor& x, Tensor& rest) const {
  const Decoder& d = *decoder_;
  const Count size = kind_.head_size;
  std::array<Tensor, 3> qkv;
  auto& [q, k, v] = qkv;
  // Otherwise the three projections may share a collective, a matmul or a cast.
  const Trace& trace = x.trace();
  const bool apart =
      !trace.blueprint().megatron_core() && trace.workload().kernels != Kernels::compiled;
  const bool keys_later =
      trace.strategy().tp == 1 && (d.gated_output || (d.norms_in_turn && apart));
  if (qkv_) {
    rest = qkv_(x);
    const Count keys = (rest.size(-1) - local_queries_) / 2;
    if (d.sliced_qkv)
      qkv = {slice(rest, -1, local_queries_), slice(rest, -1, keys), slice(rest, -1, keys)};
    else
      std::ranges::move(split(rest, -1, {local_queries_, keys, keys}), qkv.begin());
  } else if (keys_later) {
    q = q_(x);
  } else {
    qkv = v_ ? project(x, {&q_, &k_, &v_}) : k_ ? project(x, {&q_, &k_}) : project(x, {&q_});
    if (!v) v = k;
  }
  if (d.gated_output) {
    const std::vector<Tensor> halves =
        split(reshape(q, {q.size(0), q.size(1), -1, 2 * size}), -1, {size, size});
    rest = reshape(halves[1], {q.size(0), q.size(1), -1});
    q = halves[0];
  }
  const std::array norms{&q_norm_, &k_norm_, &v_norm_};
  for (std::size_t i = 0; i < qkv.size(); ++i) {
    Tensor& part = qkv[i];
    if (keys_later && i > 0) part = i == 1 ? k_(x) : v_(x);
    if (!part) break;
    const bool normed = *norms[i] && d.qk_norm != QkNorm::after_rotation;
    if (normed && d.qk_norm == QkNorm::whole) part = (*norms[i])(part);
    part = reshape(part, {part.size(0), part.size(1), -1, size});
    if (normed && d.qk_norm != QkNorm::whole) part = (*norms[i])(part);
    part = transpose(part, 1, 2);
  }
  return qkv;
}

void SelfAttention::position(Tensor& q, Tensor& k, const Angles& angles) const {
  const Decoder& d = *decoder_;
  if (kind_.rotates && k) apply_rotary(q, k, angles, d.rotation);
  if (kind_.rotates && !k) q = rotated(q, angles, d.rotation);
  if (q_norm_ && d.qk_norm == QkNorm::after_rotation) {
    for (Tensor* part : {&q, &k}) *part = transpose(q_norm_(transpose(*part, 1, 2)), 1, 2);
  }
  // Llama 4 scales the queries by position in the layers that do not rotate.
  if (d.scaled_queries || (!kind_.rotates && d.rotation == Rotation::complex)) q = scale(q);
}

Attended SelfAttention::attend_latent(const Tensor& x, const Angles& angles,
                                      const AttentionOptions& options) const {
  const LatentAttention& latent = *decoder_->latent;
  Tensor queries = x;
  if (q_down_) queries = q_norm_(q_down_(x));
  queries = split_heads(q_(queries), latent.nope_size + latent.rope_size);
  std::vector<Tensor> q = split(queries, -1, {latent.nope_size, latent.rope_size});

  const std::vector<Tensor> compressed = split(kv_down_(x), -1, {latent.kv_rank, latent.rope_size});
  Tensor summary = unsqueeze(k_norm_(compressed[0]), 1);
  Tensor key_turn = unsqueeze(enter_tensor_parallel(compressed[1]), 1);
  apply_rotary(q[1], key_turn, angles);
  if (latent.keeps_dtype) {
    q[1] = to(q[1], q[0].dtype);
    key_turn = to(key_turn, q[0].dtype);
  }
  extend_cache(summary, key_turn, 0);
  const Tensor query = cat({&q[0], &q[1]}, -1);

  const Tensor expanded = kv_up_(reshape(summary, summary.shape.without(1)));
  std::vector<Tensor> kv = split(split_heads(expanded, latent.nope_size + latent.value_size), -1,
                                 {latent.nope_size, latent.value_size});
  key_turn = expand(key_turn, kv[0].shape.with(3, latent.rope_size));
  const Tensor key = cat({&kv[0], &key_turn}, -1);
  return project_output(attend(query, key, kv[1], options));
}

Attended SelfAttention::project_output(Attended attended, const Tensor& gate) const {
  attended.output = merge_heads(attended.output);
  if (gate) attended.output = attended.output * sigmoid(gate);
  attended.output = o_(attended.output);
  return attended;
}

}  // namespace shardsim::model
