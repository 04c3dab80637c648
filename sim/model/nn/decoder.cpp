#include "sim/model/nn/decoder.hpp"

#include <algorithm>
#include <array>

#include "sim/model/nn/embedding.hpp"
#include "sim/model/nn/head.hpp"
#include "sim/model/nn/self_attention.hpp"

namespace shardsim::model {
namespace {

/// LlamaDecoderLayer
class DecoderLayer {
 public:
  DecoderLayer(const Scope& scope, const Decoder& d, DecoderLayerKind kind)
      : id_(scope.id()), dropout_(d.residual_dropout), attention_(scope, d, kind.sliding) {
    if (kind.sparse)
      experts_ = MixtureOfExperts(scope, "mlp", d.hidden, d.activation, d.experts);
    else
      mlp_ = GatedMlp(scope, "mlp",
                      {.hidden = d.hidden,
                       .width = d.intermediate,
                       .activation = d.activation,
                       .bias = d.mlp_bias,
                       .fused_gate_up = d.fused_projections});
    before_attention_ = Norm(scope, "input_layernorm", d.hidden, d.norm);
    (d.sandwich_norms ? after_attention_ : before_mlp_) =
        Norm(scope, "post_attention_layernorm", d.hidden, d.norm);
    if (d.sandwich_norms) {
      before_mlp_ = Norm(scope, "pre_feedforward_layernorm", d.hidden, d.norm);
      after_mlp_ = Norm(scope, "post_feedforward_layernorm", d.hidden, d.norm);
    }
  }

  Tensor operator()(const Tensor& input, const Angles& angles, const Tensor& mask,
                    const Tensor& positions) const {
    // A checkpoint holds `position_ids` with the other arguments, although nothing reads it.
    return run_layer(id_, input, [this, angles, mask, held = positions](const Tensor& x) {
      auto [y, weights] = attention_(before_attention_(x), angles, mask);
      if (after_attention_) y = after_attention_(y);
      y = x + dropout(y, dropout_);

      const Tensor residual = y;
      y = before_mlp_(y);
      y = mlp_ ? mlp_(y) : experts_(y);
      if (after_mlp_) y = after_mlp_(y);
      return residual + dropout(y, dropout_);
    });
  }

 private:
  ModuleId id_;
  double dropout_;
  SelfAttention attention_;
  GatedMlp mlp_;
  MixtureOfExperts experts_;
  Norm before_attention_, after_attention_, before_mlp_, after_mlp_;
};

/// LlamaModel under one of its heads.
class DecoderNetwork final : public Net {
 public:
  DecoderNetwork(const Scope& root, Decoder decoder) : d_(std::move(decoder)) {
    const Scope body = root.child("model");
    body_ = body.id();
    embedding_ =
        Embedding(body, "embed_tokens", d_.vocabulary, d_.hidden, Embedding::Kind::vocabulary);
    if (d_.scaled_embedding) body.buffer(size_of(Dtype::fp32));

    layers_.reserve(d_.layers);
    for (int i = 0; i < d_.layers; ++i) {
      const DecoderLayerKind kind = d_.kinds[i];
      const int variant = kind.sliding + 2 * kind.sparse;
      layers_.emplace_back(body.layer("layers." + std::to_string(i), variant), d_, kind);
      has_kind_[kind.sliding] = true;
    }
    norm_ = Norm(body, "norm", d_.hidden, d_.norm);

    const auto rotated = static_cast<Count>(static_cast<double>(d_.head_size) * d_.rotary_fraction);
    const Count features = d_.latent ? d_.latent->rope_size : std::max<Count>(rotated, 1);
    rotary_ = Rotary(body, "rotary_emb", features);
    if (d_.rotary_per_kind && has_kind_[0] && has_kind_[1])
      sliding_rotary_ = Rotary(body, "rotary_emb_local", features);

    head_ = TaskHead(root, root.choose_head(Head::causal_lm),
                     {.hidden = d_.hidden,
                      .vocabulary = d_.vocabulary,
                      .labels = d_.labels,
                      .tied = d_.tied ? embedding_.weight() : no<ParamId>,
                      .softcap = d_.logit_softcap,
                      .llama_style = true});
  }

  Output forward(Trace& trace) const override {
    const Tensor hidden = hidden_states(trace);
    return head_(hidden);
  }

 private:
  Tensor hidden_states(Trace& trace) const {
    const Call call(trace, body_);
    Tensor embedded = embedding_(trace.input({trace.batch(), trace.tokens()}), d_.scaled_embedding);
    const Tensor positions = filled(trace, {1, trace.tokens()}, Dtype::int64, "positions");

    // Each is indexed by whether a layer slides.
    std::array<Tensor, 2> masks;
    if (has_kind_[0] || d_.mask_per_kind) masks[0] = attention_mask(trace, embedded.dtype);
    if (has_kind_[1]) masks[1] = attention_mask(trace, embedded.dtype, {.window = d_.window});
    std::array<Angles, 2> angles{rotary_(trace, embedded.dtype)};
    angles[1] = sliding_rotary_ ? sliding_rotary_(trace, embedded.dtype) : angles[0];

    // transformers holds `inputs_embeds` to the end.
    Tensor x = trace.blueprint().megatron_core() ? std::move(embedded) : embedded;
    for (int i = 0; i < d_.layers; ++i)
      x = layers_[i](x, angles[d_.kinds[i].sliding], masks[d_.kinds[i].sliding], positions);
    return norm_(x);
  }

  Decoder d_;
  ModuleId body_{};
  std::array<bool, 2> has_kind_{};
  Embedding embedding_;
  std::vector<DecoderLayer> layers_;
  Norm norm_;
  Rotary rotary_, sliding_rotary_;
  TaskHead head_;
};

}  // namespace

Decoder read_decoder(const Config& config, Decoder defaults) {
  Decoder d = std::move(defaults);
  d.vocabulary = config.count("vocab_size", d.vocabulary);
  d.hidden = config.count("hidden_size", d.hidden);
  d.intermediate = config.count("intermediate_size", d.intermediate);
  d.layers = config.layers("num_hidden_layers", d.layers);
  d.heads = config.count("num_attention_heads", d.heads);
  const bool grouped = d.kv_heads != 0 && !config.is_null("num_key_value_heads");
  d.kv_heads = config.count("num_key_value_heads", grouped ? d.kv_heads : d.heads);
  (void)config.divide(d.heads, d.kv_heads, "num_key_value_heads");
  d.head_size = config.count("head_dim", d.head_size);
  if (d.head_size == 0 && d.hidden < d.heads)
    (void)config.divide(d.hidden, d.heads, "num_attention_heads");
  d.activation = config.activation("hidden_act", d.activation);
  d.tied = config.flag("tie_word_embeddings", d.tied);
  d.attention_dropout = config.fraction("attention_dropout", d.attention_dropout);
  d.labels = config.labels();
  return d;
}

std::unique_ptr<Net> build_decoder(const Scope& root, const Decoder& decoder) {
  Decoder d = decoder;
  if (d.kv_heads == 0 || d.latent) d.kv_heads = d.heads;
  if (d.head_size == 0) d.head_size = d.hidden / d.heads;
  if (d.kinds.empty())
    d.kinds.assign(d.layers, {.sliding = d.window > 0, .sparse = d.experts.experts > 0});
  ensure(std::ssize(d.kinds) == d.layers, "every layer has a kind");

  Facts& facts = root.facts();
  facts.hidden = d.hidden;
  facts.heads = d.heads;
  facts.kv_heads = d.kv_heads;
  facts.vocabulary = d.vocabulary;
  if (std::any_of(d.kinds.begin(), d.kinds.end(), [](auto kind) { return kind.sparse; }))
    facts.experts = d.experts.experts;
  return std::make_unique<DecoderNetwork>(root, std::move(d));
}

}  // namespace shardsim::model
