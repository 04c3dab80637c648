#include "sim/model/nn/self_attention.hpp"

#include "sim/model/ops/collectives.hpp"

namespace shardsim::model {

SelfAttention::SelfAttention(const Scope& parent, const Decoder& decoder, bool sliding)
    : decoder_(&decoder), window_(sliding ? decoder.window : 0) {
  const Scope scope = parent.child("self_attn");
  id_ = scope.id();
  if (decoder.latent)
    add_latent_projections(scope);
  else
    add_projections(scope);
}

void SelfAttention::add_projections(const Scope& scope) {
  const Decoder& d = *decoder_;
  const LinearOptions options{.bias = d.qkv_bias};
  const Slice q{Role::q_proj, d.heads * d.head_size, d.head_size};
  const Slice k{Role::k_proj, d.kv_heads * d.head_size, d.head_size};
  const Slice v{Role::v_proj, k.width, d.head_size};
  if (!d.fused_projections) {
    q_ = Linear(scope, "q_proj", d.hidden, q, options);
    k_ = Linear(scope, "k_proj", d.hidden, k, options);
    v_ = Linear(scope, "v_proj", d.hidden, v, options);
  }
  o_ = Linear(scope, "o_proj", q.width, {Role::o_proj, d.hidden}, {.bias = d.output_bias});
  if (d.fused_projections) qkv_ = Linear::fused(scope, "qkv_proj", d.hidden, {q, k, v}, options);
  if (d.qk_norm) {
    q_norm_ = Norm(scope, "q_norm", d.head_size, d.norm);
    k_norm_ = Norm(scope, "k_norm", d.head_size, d.norm);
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

Attended SelfAttention::operator()(const Tensor& x, const Angles& angles,
                                   const Tensor& mask) const {
  const Call call(x.trace(), id_);
  const AttentionOptions options{.mask = mask,
                                 .window = window_,
                                 .dropout = decoder_->attention_dropout,
                                 .cached = false,
                                 .softcap = decoder_->attention_softcap};
  if (decoder_->latent) return attend_latent(x, angles, options);

  Tensor fused;
  auto [q, k, v] = heads(x, fused);
  apply_rotary(q, k, angles, decoder_->fused_projections);
  extend_cache(k, v, window_);
  return project_output(attend(q, k, v, options));
}

std::array<Tensor, 3> SelfAttention::heads(const Tensor& x, Tensor& fused) const {
  const Decoder& d = *decoder_;
  std::array<Tensor, 3> qkv;
  if (qkv_) {
    fused = qkv_(x);
    const Count queries = d.heads / x.trace().strategy().tp * d.head_size;
    const Count keys = (fused.size(-1) - queries) / 2;
    qkv = {slice(fused, -1, queries), slice(fused, -1, keys), slice(fused, -1, keys)};
  } else {
    qkv = project(x, {&q_, &k_, &v_});
  }
  for (Tensor& part : qkv) part = reshape(part, {part.size(0), part.size(1), -1, d.head_size});
  if (q_norm_) {
    qkv[0] = q_norm_(qkv[0]);
    qkv[1] = k_norm_(qkv[1]);
  }
  for (Tensor& part : qkv) part = transpose(part, 1, 2);
  return qkv;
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

Attended SelfAttention::project_output(Attended attended) const {
  attended.output = merge_heads(attended.output);
  attended.output = o_(attended.output);
  return attended;
}

}  // namespace shardsim::model
