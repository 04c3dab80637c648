// Falcon in its three layouts: multi-query (7B), grouped with two norms (40B), and ALiBi (RW).
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/transformer.hpp"
#include "sim/model/ops/extras.hpp"

namespace shardsim::model {
namespace {

/// The older spelling of the 40B layout has `n_head_kv` and no flag.
bool is_grouped(const Config& config) {
  return config.flag("new_decoder_architecture", config.find("n_head_kv") != nullptr);
}

Sizes falcon_sizes(const Config& config) {
  const Count kv_heads = is_grouped(config) ? config.count({"num_kv_heads", "n_head_kv"}, 0)
                         : config.flag("multi_query", true) ? 1
                                                            : 0;
  return read_sizes(config, {.vocabulary = 65024,
                             .hidden = 4544,
                             .layers = 32,
                             .heads = 71,
                             .kv_heads = kv_heads,
                             .inner = config.count("ffn_hidden_size", 0),
                             .activation = config.activation("activation", Activation::gelu)});
}

class Falcon : public Transformer {
 public:
  Falcon(const Scope& root, const Config& config)
      : Transformer(root, "transformer", config, falcon_sizes(config)),
        grouped_(is_grouped(config)),
        alibi_(config.flag("alibi", false)),
        parallel_(grouped_ || config.flag("parallel_attn", true)),
        attention_dropout_(config.fraction("attention_dropout", 0)),
        hidden_dropout_(config.fraction("hidden_dropout", 0)) {
    const Scope model = body(root);
    embed_ = Embedding(model, "word_embeddings", sizes_.vocabulary, sizes_.hidden,
                       Embedding::Kind::vocabulary);
    const LinearOptions linear{.bias = config.flag("bias", false), .separate_bias = true};
    const bool two_norms = grouped_ && config.count("num_ln_in_parallel_attn", 2) == 2;
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("h.{}", number), 0), linear, two_norms);
    ln_f_ = Norm(model, "ln_f", sizes_.hidden, NormKind::layer);
    rotary_ = Rotary(model, "rotary_emb", sizes_.head_size);
    add_head(root, embed_);
  }

 private:
  struct Block {
    ModuleId id{}, attention{};
    FusedQkv qkv;
    Linear dense;
    Mlp mlp;
    Norm attention_norm, mlp_norm;
  };
  struct Positions {
    Alibi alibi;
    Angles angles;
  };

  void add_block(const Scope& scope, const LinearOptions& linear, bool two_norms) {
    const Scope attention = scope.child("self_attention");
    Block& block = blocks_.emplace_back(Block{.id = scope.id(), .attention = attention.id()});
    block.qkv = FusedQkv(attention, "query_key_value", sizes_, linear);
    block.dense = Linear(attention, "dense", sizes_.hidden, sizes_.output(), linear);
    block.mlp = Mlp(scope, {"mlp", "dense_h_to_4h", "dense_4h_to_h"}, sizes_, linear);
    if (!parallel_)
      block.mlp_norm = Norm(scope, "post_attention_layernorm", sizes_.hidden, NormKind::layer);
    block.attention_norm =
        Norm(scope, two_norms ? "ln_attn" : "input_layernorm", sizes_.hidden, NormKind::layer);
    if (two_norms) block.mlp_norm = Norm(scope, "ln_mlp", sizes_.hidden, NormKind::layer);
  }

  /// FalconAttention._split_heads. Indexing with a list copies the keys and values, and the grouped
  /// layout then repeats them for every query head.
  [[nodiscard]] Heads split_groups(const FusedQkv& qkv, const Tensor& fused) const {
    if (fused.trace().fusing()) return qkv.split_runs(fused);
    if (!grouped_ && sizes_.kv_heads == sizes_.heads) return qkv.split_interleaved(fused, true);
    const Count group = qkv.heads() / qkv.kv_heads();
    const Tensor all =
        reshape(fused, {fused.size(0), fused.size(1), qkv.kv_heads(), group + 2, qkv.head_size()});
    const Heads parts{slice(all, 3, group), clone(slice(all, 3, 1)), clone(slice(all, 3, 1))};
    const auto flat = [&](const Tensor& x) {
      const Shape shape{x.size(0), x.size(1), -1, x.size(4)};
      return transpose(reshape(grouped_ ? expand(x, parts.q.shape) : x, shape), 1, 2);
    };
    return {flat(parts.q), flat(parts.k), flat(parts.v)};
  }

  [[nodiscard]] Attended eager(const Heads& heads, const Alibi& alibi, Dtype dtype) const {
    Tensor scores = attention_scores(heads.q, heads.k);
    if (!alibi_) {
      scores = scale_in_place(scores);
      scores = softmax(scores + alibi.mask, dtype);
      return weigh_values(scores, heads.v, 0);
    }
    const Tensor wide = to(scores, Dtype::fp32);
    const Tensor logits = scale_in_place(wide + alibi.bias);
    Tensor weights = softmax(logits + alibi.mask, dtype);
    return weigh_values(weights, heads.v, attention_dropout_);
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x,
                                   const Positions& positions) const {
    const Call call(x.trace(), block.attention);
    const Tensor fused = block.qkv(x);
    Heads heads = split_groups(block.qkv, fused);
    if (!alibi_) apply_rotary(heads.q, heads.k, positions.angles);
    const Alibi& alibi = positions.alibi;
    const double p = alibi_ ? attention_dropout_ : 0;
    const Dtype dtype = x.dtype;
    AttentionOptions options{.mask = alibi.mask, .dropout = p};
    options.eager = [=, this](auto& q, auto& k, auto& v) { return eager({q, k, v}, alibi, dtype); };
    // Without enable_gqa, only the math kernel takes one key head for many query heads.
    options.sdpa = [=](auto& q, auto& k, auto& v) {
      return Attended{
          transpose(scaled_dot_product_attention(q, k, v, alibi.mask, p, !alibi.mask), 1, 2)};
    };
    Attended result = self_attend(heads, options);
    result.output = block.dense(result.output);
    return result;
  }

  [[nodiscard]] Attended run(const Block& block, const Tensor& input,
                             const Positions& positions) const {
    const Tensor normed = block.attention_norm(input);
    Tensor x = parallel_ && block.mlp_norm ? block.mlp_norm(input) : normed;
    const Attended attended = attention(block, normed, positions);
    Tensor residual = input;
    if (!parallel_) {
      residual = residual + dropout(attended.output, attention_dropout_);
      x = block.mlp_norm(residual);
    }
    Tensor branch = block.mlp(x);
    if (parallel_) branch = add_in_place(branch, attended.output);
    return {residual + dropout(branch, hidden_dropout_), attended.weights};
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    const Tensor tokens = embed_(token_ids(trace));
    Positions positions;
    if (alibi_) {
      positions.alibi =
          make_alibi(trace, {trace.batch(), blocks_[0].qkv.heads()}, tokens.dtype, tokens.dtype);
      if (trace.workload().attention == Attention::eager) fold_bias(positions.alibi, tokens.dtype);
    } else {
      positions.alibi.mask = attention_mask(trace, tokens.dtype, {.always = true});
    }
    positions.angles = rotary_(trace, tokens.dtype);
    Tensor x = tokens, weights;
    for (const Block& block : blocks_)
      x = run_layer_keeping(block.id, x, weights, [=, this, &block](auto& input) {
        return run(block, input, positions);
      });
    return ln_f_(x);
  }

  bool grouped_, alibi_, parallel_;
  double attention_dropout_, hidden_dropout_;
  Embedding embed_;
  std::vector<Block> blocks_;
  Norm ln_f_;
  Rotary rotary_;
};

}  // namespace

std::unique_ptr<Net> build_falcon(const Scope& root, const Config& config) {
  return std::make_unique<Falcon>(root, config);
}

}  // namespace shardsim::model
