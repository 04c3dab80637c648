// GPT-NeoX and Pythia: partial rotation, and attention beside or before the MLP.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"
#include "sim/model/architectures/transformer.hpp"

namespace shardsim::model {
namespace {

Sizes gpt_neox_sizes(const Config& config) {
  return read_sizes(config, {.vocabulary = 50432,
                             .hidden = 6144,
                             .layers = 44,
                             .heads = 64,
                             .inner = config.count("intermediate_size", 24576),
                             .activation = config.activation("hidden_act", Activation::gelu),
                             .tied = false});
}

class GptNeoX : public Transformer {
 public:
  GptNeoX(const Scope& root, const Config& config)
      : Transformer(root, "gpt_neox", config, gpt_neox_sizes(config)),
        parallel_(config.flag("use_parallel_residual", true)),
        attention_dropout_(config.fraction("attention_dropout", 0)),
        hidden_dropout_(config.fraction("hidden_dropout", 0)) {
    const Scope model = body(root);
    embed_in_ =
        Embedding(model, "embed_in", sizes_.vocabulary, sizes_.hidden, Embedding::Kind::vocabulary);
    emb_dropout_ = Dropout(model, "emb_dropout", hidden_dropout_);
    const LinearOptions linear{.bias = config.flag("attention_bias", true)};
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("layers.{}", number), 0), linear);
    final_norm_ = Norm(model, "final_layer_norm", sizes_.hidden, NormKind::layer);
    rotary_ =
        Rotary(model, "rotary_emb",
               rotated_features(sizes_.head_size, rotary_fraction(config, "rotary_pct", 0.25)));
    add_head(root, embed_in_);
  }

 private:
  struct Block {
    ModuleId id{}, attention{};
    Norm input_norm, post_attention_norm;
    FusedQkv qkv;
    Linear dense;
    Dropout attention_dropout, mlp_dropout;
    Mlp mlp;
  };

  void add_block(const Scope& scope, const LinearOptions& linear) {
    Block& block = blocks_.emplace_back(Block{.id = scope.id()});
    block.input_norm = Norm(scope, "input_layernorm", sizes_.hidden, NormKind::layer);
    block.post_attention_norm =
        Norm(scope, "post_attention_layernorm", sizes_.hidden, NormKind::layer);
    block.attention_dropout = Dropout(scope, "post_attention_dropout", hidden_dropout_);
    block.mlp_dropout = Dropout(scope, "post_mlp_dropout", hidden_dropout_);
    const Scope attention = scope.child("attention");
    block.attention = attention.id();
    block.qkv = FusedQkv(attention, "query_key_value", sizes_, linear);
    block.dense = Linear(attention, "dense", sizes_.hidden, sizes_.output(), linear);
    block.mlp = Mlp(scope, {"mlp", "dense_h_to_4h", "dense_4h_to_h"}, sizes_, {.bias = true});
  }

  /// GPTNeoXAttention._attn
  [[nodiscard]] Attended eager(Tensor q, Tensor k, const Tensor& v, const Tensor& mask) const {
    if (q.trace().behaviours().rotation_widens_scores) {
      for (Tensor* x : {&q, &k}) *x = to(*x, Dtype::fp32);
    }
    const Shape shape = q.shape.with(3, k.size(2));
    Tensor weights =
        filled(q.trace(), {shape[0] * shape[1], shape[2], shape[3]}, q.dtype, "attention scores");
    weights = baddbmm(weights, reshape(q, {-1, q.size(2), q.size(3)}),
                      transpose(reshape(k, {-1, k.size(2), k.size(3)}), 1, 2));
    weights = reshape(weights, shape) + mask;
    Tensor probabilities = to(softmax(weights), v.dtype);
    return weigh_values(probabilities, v, attention_dropout_);
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x, const Tensor& mask,
                                   const Angles& angles) const {
    const Call call(x.trace(), block.attention);
    const Tensor fused = block.qkv(x);
    Heads heads = block.qkv.split_interleaved(fused, false);
    apply_rotary(heads.q, heads.k, angles, Rotation::joined);
    AttentionOptions options{.mask = mask, .dropout = attention_dropout_};
    if (x.trace().behaviours().models_have_own_attention)
      options.eager = [=, this](auto& q, auto& k, auto& v) { return eager(q, k, v, mask); };
    Attended result = self_attend(heads, options);
    result.output = block.dense(result.output);
    return result;
  }

  [[nodiscard]] Tensor run(const Block& block, const Tensor& input, const Tensor& mask,
                           const Angles& angles) const {
    Attended attended = attention(block, block.input_norm(input), mask, angles);
    Tensor& x = attended.output;
    x = block.attention_dropout(x);
    if (!parallel_) x = x + input;
    Tensor branch = block.mlp(block.post_attention_norm(parallel_ ? input : x));
    branch = block.mlp_dropout(branch);
    return parallel_ ? branch + x + input : branch + x;
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    const Tensor tokens = embed_in_(token_ids(trace));
    const Tensor mask = attention_mask(trace, tokens.dtype, {.from_positions = true});
    Tensor x = emb_dropout_(tokens);
    const Angles angles = rotary_(trace, x.dtype);
    for (const Block& block : blocks_)
      x = run_layer(block.id, x,
                    [=, this, &block](auto& input) { return run(block, input, mask, angles); });
    return final_norm_(x);
  }

  bool parallel_;
  double attention_dropout_, hidden_dropout_;
  Embedding embed_in_;
  Dropout emb_dropout_;
  std::vector<Block> blocks_;
  Norm final_norm_;
  Rotary rotary_;
};

}  // namespace

std::unique_ptr<Net> build_gpt_neox(const Scope& root, const Config& config) {
  return std::make_unique<GptNeoX>(root, config);
}

}  // namespace shardsim::model
