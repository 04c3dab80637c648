// BLOOM: ALiBi, a norm on the embedding, and a GELU written as an autograd.Function.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/transformer.hpp"

namespace shardsim::model {
namespace {

class Bloom : public Transformer {
 public:
  Bloom(const Scope& root, const Config& config)
      : Transformer(root, "transformer", config,
                    read_sizes(config, {.vocabulary = 250880,
                                        .hidden = 64,
                                        .layers = 2,
                                        .heads = 8,
                                        .activation = Activation::gelu_bloom})),
        normed_residual_(config.flag("apply_residual_connection_post_layernorm", false)),
        attention_dropout_(config.fraction("attention_dropout", 0)),
        hidden_dropout_(config.fraction("hidden_dropout", 0)) {
    const Scope model = body(root);
    embed_ = Embedding(model, "word_embeddings", sizes_.vocabulary, sizes_.hidden,
                       Embedding::Kind::vocabulary);
    embedding_norm_ = Norm(model, "word_embeddings_layernorm", sizes_.hidden, NormKind::layer);
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("h.{}", number), 0));
    ln_f_ = Norm(model, "ln_f", sizes_.hidden, NormKind::layer);
    add_head(root, embed_);
  }

 private:
  struct Block {
    ModuleId id{}, attention{};
    Norm input_norm, post_attention_norm;
    FusedQkv qkv;
    Linear dense;
    Mlp mlp;
  };

  void add_block(const Scope& scope) {
    const LinearOptions linear{.bias = true};
    Block& block = blocks_.emplace_back(Block{.id = scope.id()});
    block.input_norm = Norm(scope, "input_layernorm", sizes_.hidden, NormKind::layer);
    const Scope attention = scope.child("self_attention");
    block.attention = attention.id();
    block.qkv = FusedQkv(attention, "query_key_value", sizes_, linear);
    block.dense = Linear(attention, "dense", sizes_.hidden, sizes_.output(), linear);
    block.post_attention_norm =
        Norm(scope, "post_attention_layernorm", sizes_.hidden, NormKind::layer);
    block.mlp = Mlp(scope, {"mlp", "dense_h_to_4h", "dense_4h_to_h"}, sizes_, linear);
  }

  /// Variables of BloomAttention.forward, which outlive the output projection.
  using Locals = std::vector<Tensor>;

  [[nodiscard]] Attended eager(const Heads& heads, const Alibi& alibi, Locals* locals) const {
    const auto flat = [](const Tensor& x) { return reshape(x, {-1, x.size(2), x.size(3)}); };
    const Tensor q = flat(heads.q);
    const Tensor k = flat(heads.k);
    const Tensor v = flat(heads.v);
    const Tensor scores = baddbmm(flat(alibi.bias), q, transpose(k, 1, 2));
    q.trace().rename(scores, "attention scores");
    const Tensor masked = reshape(scores, heads.q.shape.with(3, k.size(1))) + alibi.mask;
    Tensor weights = to(softmax(masked, Dtype::fp32), q.dtype);
    weights = dropout(weights, attention_dropout_);
    const Tensor context = reshape(matmul(flat(weights), v), heads.q.shape);
    if (locals != nullptr) *locals = {scores, masked};
    return {transpose(context, 1, 2), weights};
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x, const Tensor& residual,
                                   const Alibi& alibi) const {
    const Call call(x.trace(), block.attention);
    const Tensor fused = block.qkv(x);
    Heads heads = block.qkv.split_interleaved(fused, true);
    const auto locals = std::make_shared<Locals>();  // Gone if the core is recomputed later.
    Attended result = self_attend(
        heads, {.mask = alibi.mask,
                .dropout = attention_dropout_,
                .eager = [this, alibi, held = std::weak_ptr(locals)](auto& q, auto& k, auto& v) {
                  return eager({q, k, v}, alibi, held.lock().get());
                }});
    const Tensor projected = block.dense(result.output);
    return {residual + dropout(projected, hidden_dropout_), result.weights};
  }

  [[nodiscard]] Attended run(const Block& block, const Tensor& input, const Alibi& alibi) const {
    Tensor x = block.input_norm(input);
    const Attended attended = attention(block, x, normed_residual_ ? x : input, alibi);
    x = block.post_attention_norm(attended.output);
    const Tensor branch = block.mlp(x);
    return {(normed_residual_ ? x : attended.output) + dropout(branch, hidden_dropout_),
            attended.weights};
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    const Tensor tokens = embed_(token_ids(trace));
    Tensor x = embedding_norm_(tokens);
    const Alibi alibi =
        make_alibi(trace, {trace.batch(), blocks_[0].qkv.heads()}, x.dtype, tokens.dtype);
    Tensor weights;
    for (const Block& block : blocks_)
      x = run_layer_keeping(block.id, x, weights,
                            [=, this, &block](auto& input) { return run(block, input, alibi); });
    return ln_f_(x);
  }

  bool normed_residual_;
  double attention_dropout_, hidden_dropout_;
  Embedding embed_;
  Norm embedding_norm_, ln_f_;
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<Net> build_bloom(const Scope& root, const Config& config) {
  return std::make_unique<Bloom>(root, config);
}

}  // namespace shardsim::model
