// GPT-J: attention and the MLP side by side after one norm, with scores in fp32.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"
#include "sim/model/architectures/transformer.hpp"

namespace shardsim::model {
namespace {

Sizes gptj_sizes(const Config& config) {
  return read_sizes(config,
                    {.vocabulary = 50400,
                     .hidden = 4096,
                     .layers = 28,
                     .heads = 16,
                     .inner = config.count("n_inner", 0),
                     .activation = config.activation("activation_function", Activation::gelu_new),
                     .tied = false});
}

class GptJ : public Transformer {
 public:
  GptJ(const Scope& root, const Config& config)
      : Transformer(root, "transformer", config, gptj_sizes(config)),
        rotated_(optional_count(config, "rotary_dim", 64)),
        positions_(config.count({"max_position_embeddings", "n_positions"}, 2048)),
        embedding_dropout_(config.fraction("embd_pdrop", 0)),
        attention_dropout_(config.fraction("attn_pdrop", 0)),
        residual_dropout_(config.fraction("resid_pdrop", 0)) {
    if (rotated_ == 0) rotated_ = sizes_.head_size;
    if (rotated_ > sizes_.head_size || rotated_ % 2 != 0)
      throw InputError(config.where("rotary_dim"),
                       "cannot rotate {} features; give an even number up to the head size, {}",
                       rotated_, sizes_.head_size);
    const Scope model = body(root);
    wte_ = Embedding(model, "wte", sizes_.vocabulary, sizes_.hidden, Embedding::Kind::vocabulary);
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("h.{}", number), 0));
    ln_f_ = Norm(model, "ln_f", sizes_.hidden, NormKind::layer);
    add_head(root, wte_, true);
  }

 private:
  struct Block {
    ModuleId id{}, attention{};
    Norm ln_1;
    Linear k, v, q, out;
    Mlp mlp;
  };

  void add_block(const Scope& scope) {
    Block& block = blocks_.emplace_back(Block{.id = scope.id()});
    block.ln_1 = Norm(scope, "ln_1", sizes_.hidden, NormKind::layer);
    const Scope attention = scope.child("attn");
    block.attention = attention.id();
    block.k = Linear(attention, "k_proj", sizes_.hidden, sizes_.key());
    block.v = Linear(attention, "v_proj", sizes_.hidden, sizes_.value());
    block.q = Linear(attention, "q_proj", sizes_.hidden, sizes_.query());
    block.out = Linear(attention, "out_proj", sizes_.hidden, sizes_.output());
    attention.buffer(positions_ * rotated_ * size_of(Dtype::fp32));  // The table of angles.
    block.mlp = Mlp(scope, {"mlp", "fc_in", "fc_out"}, sizes_, {.bias = true}, residual_dropout_);
  }

  /// apply_rotary_pos_emb over the first features of each head: neighbours form the pairs.
  [[nodiscard]] Tensor rotate(const Tensor& x) const {
    const Shape angles{1, 1, x.size(2), rotated_};
    const Tensor sin = filled(x.trace(), angles, x.dtype, "sin");
    const Tensor cos = filled(x.trace(), angles, x.dtype, "cos");
    const Tensor direct = x * cos;
    const Tensor even = unsqueeze(slice(x, 3, rotated_ / 2, 2), 4);
    Tensor swapped = unsqueeze(scale(slice(x, 3, rotated_ / 2, 2)), 4);
    swapped = reshape(cat({&swapped, &even}, 4), x.shape);
    swapped = swapped * sin;
    return direct + swapped;
  }

  /// Returns the rotated parts, which Python's variables go on holding.
  std::pair<Tensor, Tensor> rotate(Heads& heads) const {
    if (heads.q.trace().fusing()) {
      const Tensor angles = heads.q.trace().external({1, heads.q.size(2), rotated_}, heads.q.dtype);
      apply_rotary(heads.q, heads.k, {angles, angles});
      return {};
    }
    const Count rest = sizes_.head_size - rotated_;
    const Tensor k_pass = slice(heads.k, 3, rest);
    const Tensor q_pass = slice(heads.q, 3, rest);
    const Tensor k = rotate(slice(heads.k, 3, rotated_));
    const Tensor q = rotate(slice(heads.q, 3, rotated_));
    heads.k = cat({&k, &k_pass}, 3);
    heads.q = cat({&q, &q_pass}, 3);
    return {q, k};
  }

  [[nodiscard]] Attended eager(const Tensor& q, const Tensor& k, const Tensor& v,
                               const Tensor& mask) const {
    const Tensor wide_q = to(q, Dtype::fp32);
    const Tensor wide_k = to(k, Dtype::fp32);
    Tensor weights = attention_scores(wide_q, wide_k);
    weights = scale(weights);
    weights = weights + mask;
    weights = softmax(weights);
    weights = to(weights, v.dtype);
    return weigh_values(weights, v, attention_dropout_);
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x, const Tensor& mask) const {
    const Call call(x.trace(), block.attention);
    Heads heads = project_heads(x, {&block.q, &block.k, &block.v}, sizes_.head_size);
    const Heads unrotated{heads.q, heads.k};
    const auto held = rotate(heads);
    Attended result = self_attend(
        heads, {.mask = mask,
                .dropout = attention_dropout_,
                .eager = [=, this](auto& q, auto& k, auto& v) { return eager(q, k, v, mask); }});
    result.output = block.out(result.output);
    result.output = dropout(result.output, residual_dropout_);
    return result;
  }

  [[nodiscard]] Attended run(const Block& block, const Tensor& input, const Tensor& mask) const {
    const Tensor x = block.ln_1(input);
    const Attended attended = attention(block, x, mask);
    const Tensor branch = block.mlp(x);
    return {attended.output + branch + input, attended.weights};
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    const Tensor tokens = wte_(token_ids(trace));
    const Tensor mask = attention_mask(trace, tokens.dtype);
    Tensor x = dropout(tokens, embedding_dropout_);
    Tensor weights;
    for (const Block& block : blocks_)
      x = run_layer_keeping(block.id, x, weights,
                            [=, this, &block](auto& input) { return run(block, input, mask); });
    return ln_f_(x);
  }

  Count rotated_, positions_;
  double embedding_dropout_, attention_dropout_, residual_dropout_;
  Embedding wte_;
  std::vector<Block> blocks_;
  Norm ln_f_;
};

}  // namespace

std::unique_ptr<Net> build_gptj(const Scope& root, const Config& config) {
  return std::make_unique<GptJ>(root, config);
}

}  // namespace shardsim::model
