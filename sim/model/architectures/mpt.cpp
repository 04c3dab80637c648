// MPT, with the keys that llm-foundry honours and transformers ignores: biases, positions, widths.
#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/transformer.hpp"
#include "sim/model/ops/extras.hpp"

namespace shardsim::model {
namespace {

Sizes mpt_sizes(const Config& config) {
  Sizes sizes =
      read_sizes(config, {.vocabulary = 50368, .hidden = 2048, .layers = 24, .heads = 16});
  const Config attention = config.section("attn_config");
  if (const Value* type = attention.find("attn_type")) {
    const std::array<Count, 3> kv_heads{0, 1, attention.count("kv_n_heads", 0)};
    sizes.kv_heads = kv_heads[type->as_choice(
        {"multihead_attention", "multiquery_attention", "grouped_query_attention"})];
  }
  if (const Value* ratio = config.find("expansion_ratio"))
    sizes.inner = static_cast<Count>(ratio->as_real(1, 64) * static_cast<double>(sizes.hidden));
  sizes.inner = config.section("ffn_config").count("ffn_hidden_size", sizes.inner);
  // ALiBi switches learned positions off.
  if (!attention.flag("alibi", true) && config.flag("learned_pos_emb", true))
    sizes.positions = config.count("max_seq_len", 2048);
  return sizes;
}

class Mpt : public Transformer {
 public:
  Mpt(const Scope& root, const Config& config)
      : Transformer(root, "transformer", config, mpt_sizes(config)) {
    const Config attention = config.section("attn_config");
    alibi_ = attention.flag("alibi", true);
    clip_ = attention.find("clip_qkv") != nullptr;
    embedding_dropout_ = config.fraction("emb_pdrop", 0);
    attention_dropout_ = attention.fraction("attn_pdrop", 0);
    // transformers applies `attn_pdrop` to the residual branches too.
    residual_dropout_ = std::max(config.fraction("resid_pdrop", 0), attention_dropout_);
    for (const char* key : {"qk_ln", "qk_gn", "rope", "prefix_lm"}) {
      if (attention.flag(key, false))
        root.facts().warnings.push_back(
            fmt::format("the model's attn_config.{} is not modelled: it is taken as false", key));
    }
    if (const std::string type = config.section("ffn_config").text("ffn_type", "mptmlp");
        type != "mptmlp" && type != "te_ln_mlp") {
      root.facts().warnings.push_back(
          fmt::format("the model's ffn_config.ffn_type {} is not modelled: each MLP has two "
                      "projections, no gate and no experts",
                      excerpt(type)));
    }

    const Scope model = body(root);
    const bool bias = !config.flag("no_bias", true);
    const NormKind norm = bias ? NormKind::layer : NormKind::layer_no_bias;
    wte_ = Embedding(model, "wte", sizes_.vocabulary, sizes_.hidden, Embedding::Kind::vocabulary);
    if (sizes_.positions > 0)
      wpe_ = Embedding(model, "wpe", sizes_.positions, sizes_.hidden, Embedding::Kind::table);
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("blocks.{}", number), 0), {.bias = bias}, norm);
    norm_f_ = Norm(model, "norm_f", sizes_.hidden, norm);
    add_head(root, wte_);
  }

 private:
  struct Block {
    ModuleId id{}, attention{};
    Norm norm_1, norm_2;
    FusedQkv qkv;
    Linear out;
    Mlp ffn;
  };

  void add_block(const Scope& scope, const LinearOptions& linear, NormKind norm) {
    Block& block = blocks_.emplace_back(Block{.id = scope.id()});
    block.norm_1 = Norm(scope, "norm_1", sizes_.hidden, norm);
    const Scope attention = scope.child("attn");
    block.attention = attention.id();
    block.qkv = FusedQkv(attention, "Wqkv", sizes_, linear);
    block.out = Linear(attention, "out_proj", sizes_.hidden, sizes_.output(), linear);
    block.norm_2 = Norm(scope, "norm_2", sizes_.hidden, norm);
    block.ffn = Mlp(scope, {"ffn", "up_proj", "down_proj"}, sizes_, linear);
  }

  [[nodiscard]] Attended eager(const Heads& heads, const Alibi& alibi) const {
    const Count group = heads.q.size(1) / heads.k.size(1);
    Tensor scores = attention_scores(heads.q, repeat_kv(heads.k, group));
    scores = scale(scores);
    if (alibi.bias) scores = scores + alibi.bias;
    scores = masked_fill(scores, alibi.mask);
    Tensor weights = softmax(to(scores, Dtype::fp32));
    weights = to(weights, heads.v.dtype);
    return weigh_values(weights, repeat_kv(heads.v, group), attention_dropout_);
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x, const Alibi& alibi) const {
    const Call call(x.trace(), block.attention);
    Tensor fused = block.qkv(x);
    if (clip_) fused = clamp(fused);
    Heads heads = block.qkv.split_runs(fused);
    Attended result = self_attend(
        heads, {.mask = alibi.mask,
                .dropout = attention_dropout_,
                .transformers_flash = false,  // Only llm-foundry has it.
                .eager = [=, this](auto& q, auto& k, auto& v) { return eager({q, k, v}, alibi); }});
    result.output = block.out(result.output);
    return result;
  }

  [[nodiscard]] Attended run(const Block& block, const Tensor& input, const Alibi& alibi) const {
    Tensor x = block.norm_1(input);
    const Attended attended = attention(block, x, alibi);
    const Tensor residual = dropout(attended.output, residual_dropout_) + input;
    x = block.norm_2(residual);
    const Tensor branch = block.ffn(x);
    return {dropout(branch, residual_dropout_) + residual, attended.weights};
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    Tensor tokens = wte_(token_ids(trace));
    if (wpe_) tokens = tokens + wpe_(position_ids(tokens));
    tokens = dropout(tokens, embedding_dropout_);
    Alibi alibi = alibi_ ? make_alibi(trace, {1, blocks_[0].qkv.heads()}, Dtype::fp32, tokens.dtype)
                         : Alibi{.mask = attention_mask(trace, tokens.dtype)};
    if (alibi.mask && trace.workload().attention == Attention::eager)
      alibi.mask = elementwise("attention mask", {&alibi.mask}, Dtype::boolean);
    Tensor x = tokens, weights;
    for (const Block& block : blocks_)
      x = run_layer_keeping(block.id, x, weights,
                            [=, this, &block](auto& input) { return run(block, input, alibi); });
    return norm_f_(x);
  }

  bool alibi_ = true, clip_ = false;
  double embedding_dropout_ = 0, attention_dropout_ = 0, residual_dropout_ = 0;
  Embedding wte_, wpe_;
  std::vector<Block> blocks_;
  Norm norm_f_;
};

}  // namespace

std::unique_ptr<Net> build_mpt(const Scope& root, const Config& config) {
  return std::make_unique<Mpt>(root, config);
}

}  // namespace shardsim::model
