// Phi-1 and Phi-2: attention and the MLP side by side after one norm, with partial rotation.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"
#include "sim/model/architectures/transformer.hpp"

namespace shardsim::model {
namespace {

Sizes phi_sizes(const Config& config) {
  return read_sizes(config, {.vocabulary = 51200,
                             .hidden = 2048,
                             .layers = 24,
                             .heads = 32,
                             .kv_heads = config.count("num_key_value_heads", 0),
                             .head_size = config.count("head_dim", 0),
                             .inner = config.count("intermediate_size", 8192),
                             .activation = config.activation("hidden_act", Activation::gelu_new),
                             .tied = false});
}

class Phi : public Transformer {
 public:
  Phi(const Scope& root, const Config& config)
      : Transformer(root, "model", config, phi_sizes(config)),
        attention_dropout_(config.fraction("attention_dropout", 0)),
        residual_dropout_(config.fraction("resid_pdrop", 0)) {
    const Scope model = body(root);
    embed_ = Embedding(model, "embed_tokens", sizes_.vocabulary, sizes_.hidden,
                       Embedding::Kind::vocabulary);
    const bool qk_norm = config.flag("qk_layernorm", false);
    embed_dropout_ = Dropout(model, "embed_dropout", config.fraction("embd_pdrop", 0));
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("layers.{}", number), 0), qk_norm);
    rotary_ = Rotary(
        model, "rotary_emb",
        rotated_features(sizes_.head_size, rotary_fraction(config, "partial_rotary_factor", 0.5)));
    final_norm_ = Norm(model, "final_layernorm", sizes_.hidden, NormKind::layer);
    add_head(root, embed_, /*bias=*/true, /*llama_style=*/true);
  }

 private:
  struct Block {
    ModuleId id{}, attention{};
    Linear q, k, v, dense;
    Norm q_norm, k_norm, input_norm;
    Mlp mlp;
    Dropout resid_dropout;
  };

  void add_block(const Scope& scope, bool qk_norm) {
    const LinearOptions linear{.bias = true};
    const Scope attention = scope.child("self_attn");
    Block& block = blocks_.emplace_back(Block{.id = scope.id(), .attention = attention.id()});
    block.q = Linear(attention, "q_proj", sizes_.hidden, sizes_.query(), linear);
    block.k = Linear(attention, "k_proj", sizes_.hidden, sizes_.key(), linear);
    block.v = Linear(attention, "v_proj", sizes_.hidden, sizes_.value(), linear);
    block.dense = Linear(attention, "dense", sizes_.query().width, sizes_.output(), linear);
    if (qk_norm) {
      block.q_norm = Norm(attention, "q_layernorm", sizes_.head_size, NormKind::layer);
      block.k_norm = Norm(attention, "k_layernorm", sizes_.head_size, NormKind::layer);
    }
    block.mlp = Mlp(scope, {"mlp", "fc1", "fc2"}, sizes_, linear);
    block.input_norm = Norm(scope, "input_layernorm", sizes_.hidden, NormKind::layer);
    block.resid_dropout = Dropout(scope, "resid_dropout", residual_dropout_);
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x, const Tensor& mask,
                                   const Angles& angles) const {
    const Call call(x.trace(), block.attention);
    Heads heads = project_heads(x, {&block.q, &block.k, &block.v}, sizes_.head_size);
    if (block.q_norm) {
      heads.q = block.q_norm(heads.q);
      heads.k = block.k_norm(heads.k);
    }
    // The rotated and the passing parts stay in variables of their own until the end.
    Heads rotated, passing;
    if (x.trace().fusing()) {
      apply_rotary(heads.q, heads.k, angles);
    } else {
      const Count width = angles.cos.size(-1), rest = sizes_.head_size - width;
      rotated.q = slice(heads.q, 3, width);
      passing.q = slice(heads.q, 3, rest);
      rotated.k = slice(heads.k, 3, width);
      passing.k = slice(heads.k, 3, rest);
      apply_rotary(rotated.q, rotated.k, angles);
      heads.q = cat({&rotated.q, &passing.q}, 3);
      heads.k = cat({&rotated.k, &passing.k}, 3);
    }
    Attended result = self_attend(heads, {.mask = mask, .dropout = attention_dropout_});
    result.output = block.dense(result.output);
    return result;
  }

  [[nodiscard]] Tensor run(const Block& block, const Tensor& input, const Tensor& mask,
                           const Angles& angles) const {
    const Tensor x = block.input_norm(input);
    Attended attended = attention(block, x, mask, angles);
    attended.output = block.resid_dropout(attended.output);
    const Tensor branch = block.resid_dropout(block.mlp(x));
    return attended.output + branch + input;
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    Tensor tokens = embed_(token_ids(trace));
    const Tensor mask = attention_mask(trace, tokens.dtype, {.from_positions = true});
    tokens = embed_dropout_(tokens);
    const Angles angles = rotary_(trace, tokens.dtype);
    Tensor x = tokens;
    for (const Block& block : blocks_)
      x = run_layer(block.id, x,
                    [=, this, &block](auto& input) { return run(block, input, mask, angles); });
    return final_norm_(x);
  }

  double attention_dropout_, residual_dropout_;
  Embedding embed_;
  Dropout embed_dropout_;
  std::vector<Block> blocks_;
  Rotary rotary_;
  Norm final_norm_;
};

}  // namespace

std::unique_ptr<Net> build_phi(const Scope& root, const Config& config) {
  return std::make_unique<Phi>(root, config);
}

}  // namespace shardsim::model
