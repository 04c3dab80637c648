// GPT-2, and GPTBigCode, which has nn.Linear for its Conv1D and may share one key and value head.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/transformer.hpp"

namespace shardsim::model {
namespace {

struct Variant {
  bool big_code = false;
  bool multi_query = false;
  bool upcast_scores = false;  ///< `reorder_and_upcast_attn`
};

Sizes gpt2_sizes(const Config& config, const Variant& variant) {
  return read_sizes(
      config,
      {.vocabulary = 50257,
       .hidden = 768,
       .layers = 12,
       .heads = 12,
       .kv_heads = variant.multi_query ? 1 : 0,
       .inner = config.count("n_inner", 0),
       .positions = config.count({"max_position_embeddings", "n_positions"}, 1024),
       .activation = config.activation(
           "activation_function", variant.big_code ? Activation::gelu : Activation::gelu_new)});
}

class Gpt2 : public Transformer {
 public:
  Gpt2(const Scope& root, const Config& config, const Variant& variant)
      : Transformer(root, "transformer", config, gpt2_sizes(config, variant)),
        variant_(variant),
        attention_dropout_(config.fraction("attn_pdrop", 0.1)),
        residual_dropout_(config.fraction("resid_pdrop", 0.1)) {
    const Scope model = body(root);
    wte_ = Embedding(model, "wte", sizes_.vocabulary, sizes_.hidden, Embedding::Kind::vocabulary);
    wpe_ = Embedding(model, "wpe", sizes_.positions, sizes_.hidden, Embedding::Kind::table);
    drop_ = Dropout(model, "drop", config.fraction("embd_pdrop", 0.1));
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("h.{}", number), 0));
    ln_f_ = Norm(model, "ln_f", sizes_.hidden, NormKind::layer);
    if (variant.big_code) model.buffer(sizes_.positions * sizes_.positions);  // An unused mask.
    add_head(root, wte_);
  }

 private:
  struct Block {
    ModuleId id{}, attention{};
    Norm ln_1, ln_2;
    FusedQkv c_attn;
    Linear c_proj;
    Dropout attn_dropout, resid_dropout;
    Mlp mlp;
  };

  void add_block(const Scope& scope) {
    const LinearOptions linear{.bias = true, .transposed = !variant_.big_code};
    Block& block = blocks_.emplace_back(Block{.id = scope.id()});
    block.ln_1 = Norm(scope, "ln_1", sizes_.hidden, NormKind::layer);
    const Scope attention = scope.child("attn");
    block.attention = attention.id();
    block.c_attn = FusedQkv(attention, "c_attn", sizes_, linear);
    block.c_proj = Linear(attention, "c_proj", sizes_.hidden, sizes_.output(), linear);
    block.attn_dropout = Dropout(attention, "attn_dropout", attention_dropout_);
    block.resid_dropout = Dropout(attention, "resid_dropout", residual_dropout_);
    block.ln_2 = Norm(scope, "ln_2", sizes_.hidden, NormKind::layer);
    block.mlp = Mlp(scope, {"mlp", "c_fc", "c_proj"}, sizes_, linear, residual_dropout_);
  }

  /// GPT2Attention._upcast_and_reordered_attn
  static Tensor upcast_scores(Tensor& q, Tensor& k) {
    const Override off(q.trace().modes.autocast, {});
    const Shape shape = q.shape.with(3, k.size(2));
    const Tensor blank =
        q.trace().empty({shape[0] * shape[1], shape[2], shape[3]}, Dtype::fp32, "attention scores");
    q = reshape(q, {-1, q.size(2), q.size(3)});
    k = reshape(transpose(k, 2, 3), {-1, k.size(3), k.size(2)});
    const Tensor wide_q = to(q, Dtype::fp32);
    const Tensor wide_k = to(k, Dtype::fp32);
    return reshape(baddbmm(blank, wide_q, wide_k), shape);
  }

  [[nodiscard]] Attended eager(const Block& block, Tensor q, Tensor k, const Tensor& v,
                               const Tensor& mask) const {
    Tensor weights = variant_.upcast_scores ? upcast_scores(q, k) : scale(attention_scores(q, k));
    weights = weights + mask;
    weights = softmax(weights);
    weights = to(weights, v.dtype);
    weights = block.attn_dropout(weights);
    return weigh_values(weights, v, 0);
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x, const Tensor& mask) const {
    const Call call(x.trace(), block.attention);
    const Tensor fused = block.c_attn(x);
    Heads heads = variant_.big_code && !variant_.multi_query
                      ? block.c_attn.split_interleaved(fused, false)
                      : block.c_attn.split_runs(fused);
    AttentionOptions options{.mask = mask, .dropout = attention_dropout_};
    if (!variant_.big_code)
      options.eager = [=, this, &block](auto& q, auto& k, auto& v) {
        return eager(block, q, k, v, mask);
      };
    Attended result = self_attend(heads, options);
    result.output = block.c_proj(result.output);
    result.output = block.resid_dropout(result.output);
    return result;
  }

  [[nodiscard]] Tensor run(const Block& block, const Tensor& input, const Tensor& mask) const {
    Tensor x = block.ln_1(input);
    const Attended attended = attention(block, x, mask);
    x = attended.output + input;
    const Tensor residual = x;
    x = block.ln_2(x);
    const Tensor branch = block.mlp(x);
    return residual + branch;
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    const Tensor tokens = wte_(token_ids(trace));
    const Tensor ids = position_ids(tokens);
    const Tensor positions = wpe_(ids);
    Tensor x = tokens + positions;
    const Tensor mask = attention_mask(trace, tokens.dtype, {.from_positions = true});
    x = drop_(x);
    for (const Block& block : blocks_)
      x = run_layer(block.id, x,
                    [=, this, &block](auto& input) { return run(block, input, mask); });
    return ln_f_(x);
  }

  Variant variant_;
  double attention_dropout_, residual_dropout_;
  Embedding wte_, wpe_;
  Dropout drop_;
  std::vector<Block> blocks_;
  Norm ln_f_;
};

}  // namespace

std::unique_ptr<Net> build_gpt2(const Scope& root, const Config& config) {
  return std::make_unique<Gpt2>(
      root, config, Variant{.upcast_scores = config.flag("reorder_and_upcast_attn", false)});
}

std::unique_ptr<Net> build_gpt_bigcode(const Scope& root, const Config& config) {
  return std::make_unique<Gpt2>(
      root, config, Variant{.big_code = true, .multi_query = config.flag("multi_query", true)});
}

}  // namespace shardsim::model
