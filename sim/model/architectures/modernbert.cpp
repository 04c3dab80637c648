// An encoder with rotation, a gated MLP, and a window in two layers of three.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"
#include "sim/model/architectures/transformer.hpp"
#include "sim/model/nn/decoder_layer.hpp"
#include "sim/model/ops/collectives.hpp"

namespace shardsim::model {
namespace {

Sizes modernbert_sizes(const Config& config) {
  return read_sizes(config,
                    {.vocabulary = 50368,
                     .hidden = 768,
                     .layers = 22,
                     .heads = 12,
                     .inner = config.count("intermediate_size", 1152),
                     .activation = config.activation("hidden_activation", Activation::gelu)});
}

Decoder modernbert_layers(const Config& config, const Sizes& sizes) {
  Decoder d{.hidden = sizes.hidden,
            .intermediate = sizes.inner,
            .layers = sizes.layers,
            .heads = sizes.heads,
            .activation = sizes.activation};
  d.attention_dropout = config.fraction("attention_dropout", 0);
  d.mlp_dropout = config.fraction("mlp_dropout", 0);
  d.names = {.attention = "attn",
             .qkv = "Wqkv",
             .output = "Wo",
             .mlp = {.gate = "Wi", .up = "", .down = "Wo"},
             .before_mixer = "attn_norm",
             .before_mlp = "mlp_norm"};
  d.norm = config.flag("norm_bias", false) ? NormKind::layer : NormKind::layer_no_bias;
  d.qkv_bias = d.output_bias = config.flag("attention_bias", false);
  d.mlp_bias = config.flag("mlp_bias", false);
  d.causal = false;
  d.rotation = Rotation::fp32;
  d.window = config.count("local_attention", 128);
  d.kinds = read_layer_types(config, d.layers, 0, 0);
  const Count period = config.count("global_attn_every_n_layers", 3);
  if (config.find("layer_types") == nullptr) {
    for (Count layer = 0; layer < d.layers; layer += period) d.kinds[layer].sliding = false;
  }
  d.kinds.front().normed_input = false;
  return completed(d);
}

class ModernBert final : public Transformer {
 public:
  ModernBert(const Scope& root, const Config& config)
      : Transformer(root, "model", config, modernbert_sizes(config)),
        d_(modernbert_layers(config, sizes_)),
        task_(choose_encoder_head(root)),
        embedding_dropout_(config.fraction("embedding_dropout", 0)),
        classifier_dropout_(config.fraction("classifier_dropout", 0)),
        head_activation_(config.activation("classifier_activation", Activation::gelu)),
        pools_mean_(config.text("classifier_pooling", "cls") == "mean") {
    const Scope model = body(root);
    tokens_ = Embedding(model, "embeddings.tok_embeddings", sizes_.vocabulary, d_.hidden,
                        Embedding::Kind::vocabulary);
    embedding_norm_ = Norm(model, "embeddings.norm", d_.hidden, d_.norm);
    layers_ = add_layers(model, "layers", d_);
    final_norm_ = Norm(model, "final_norm", d_.hidden, d_.norm);
    rotary_ = {Rotary(model, "rotary_emb", d_.head_size),
               Rotary(model, "rotary_emb_local", d_.head_size)};
    dense_ = Linear(root, "head.dense", d_.hidden, {Role::none, d_.hidden},
                    {.bias = config.flag("classifier_bias", false)});
    head_norm_ = Norm(root, "head.norm", d_.hidden, d_.norm);
    const bool predicts = task_ == Head::masked_lm;
    head_ = TaskHead(root, task_,
                     {.hidden = d_.hidden,
                      .vocabulary = sizes_.vocabulary,
                      .labels = sizes_.labels,
                      .name = predicts ? "decoder" : "classifier",
                      .tied = sizes_.tied ? tokens_.weight() : no<ParamId>,
                      .bias = config.flag("decoder_bias", true) || !predicts});
  }

  Output forward(Trace& trace) const override {
    const Tensor hidden = encode(trace);
    Tensor x = hidden;
    if (task_ == Head::classification) {
      x = leave_sequence_split(x);
      x = select(pools_mean_ ? sum(scale(x), 1) : x, 1);
    }
    x = dense_(x);
    x = activate(x, head_activation_);
    x = head_norm_(x);
    if (task_ != Head::masked_lm) x = dropout(x, classifier_dropout_);
    return head_(std::move(x));
  }

 private:
  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    Tensor x = embedding_norm_(tokens_(token_ids(trace)));
    x = dropout(x, embedding_dropout_);
    std::array<LayerInputs, 2> inputs;  // By whether a layer slides.
    for (const bool sliding : {false, true}) {
      inputs[sliding].mask = attention_mask(
          trace, x.dtype, {.causal = false, .window = sliding ? ceil_div(d_.window, 2) : 0});
      inputs[sliding].angles = rotary_[sliding](trace, x.dtype);
    }
    for (int i = 0; i < d_.layers; ++i) x = layers_[i](x, inputs[d_.kinds[i].sliding]);
    return final_norm_(x);
  }

  Decoder d_;
  Head task_;
  double embedding_dropout_, classifier_dropout_;
  Activation head_activation_;
  bool pools_mean_;
  Embedding tokens_;
  Norm embedding_norm_, final_norm_, head_norm_;
  std::vector<DecoderLayer> layers_;
  std::array<Rotary, 2> rotary_;
  Linear dense_;
};

}  // namespace

std::unique_ptr<Net> build_modernbert(const Scope& root, const Config& config) {
  return std::make_unique<ModernBert>(root, config);
}

}  // namespace shardsim::model
