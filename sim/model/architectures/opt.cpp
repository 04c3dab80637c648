// OPT: learned positions, norms before or after each branch, and perhaps a narrower embedding.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/transformer.hpp"

namespace shardsim::model {
namespace {

constexpr Count position_offset = 2;

Sizes opt_sizes(const Config& config) {
  return read_sizes(config,
                    {.vocabulary = 50272,
                     .hidden = 768,
                     .layers = 12,
                     .heads = 12,
                     .inner = config.count("ffn_dim", 3072),
                     .positions = config.count("max_position_embeddings", 2048),
                     .activation = config.activation("activation_function", Activation::relu)});
}

class Opt : public Transformer {
 public:
  Opt(const Scope& root, const Config& config)
      : Transformer(root, "model.decoder", config, opt_sizes(config)),
        pre_norm_(config.flag("do_layer_norm_before", true)),
        dropout_(config.fraction("dropout", 0.1)),
        attention_dropout_(config.fraction("attention_dropout", 0)) {
    const Scope model = body(root);
    const Count width = config.count("word_embed_proj_dim", sizes_.hidden);
    const NormKind norm = config.flag("layer_norm_elementwise_affine", true)
                              ? NormKind::layer
                              : NormKind::layer_plain;
    tokens_ =
        Embedding(model, "embed_tokens", sizes_.vocabulary, width, Embedding::Kind::vocabulary);
    positions_ = Embedding(model, "embed_positions", sizes_.positions + position_offset,
                           sizes_.hidden, Embedding::Kind::table);
    if (width != sizes_.hidden) {
      project_out_ = Linear(model, "project_out", sizes_.hidden, {Role::none, width});
      project_in_ = Linear(model, "project_in", width, {Role::none, sizes_.hidden});
    }
    if (pre_norm_ && !config.flag("_remove_final_layer_norm", false))
      final_norm_ = Norm(model, "final_layer_norm", sizes_.hidden, norm);
    const LinearOptions linear{.bias = config.flag("enable_bias", true)};
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("layers.{}", number), 0), linear, norm);
    head_ = TaskHead(root, root.choose_head(Head::causal_lm),
                     {.hidden = width,
                      .vocabulary = sizes_.vocabulary,
                      .labels = sizes_.labels,
                      .tied = sizes_.tied ? tokens_.weight() : no<ParamId>});
  }

 private:
  struct Block {
    ModuleId id{}, attention{};
    Linear k, v, q, out, fc1, fc2;
    Norm attention_norm, final_norm;
    StatelessModule activation_fn;
  };

  void add_block(const Scope& scope, const LinearOptions& linear, NormKind norm) {
    const Scope attention = scope.child("self_attn");
    Block& block = blocks_.emplace_back(Block{.id = scope.id(), .attention = attention.id()});
    block.k = Linear(attention, "k_proj", sizes_.hidden, sizes_.key(), linear);
    block.v = Linear(attention, "v_proj", sizes_.hidden, sizes_.value(), linear);
    block.q = Linear(attention, "q_proj", sizes_.hidden, sizes_.query(), linear);
    block.out = Linear(attention, "out_proj", sizes_.hidden, sizes_.output(), linear);
    block.attention_norm = Norm(scope, "self_attn_layer_norm", sizes_.hidden, norm);
    block.fc1 = Linear(scope, "fc1", sizes_.hidden, {Role::up_proj, sizes_.inner}, linear);
    block.activation_fn = StatelessModule(scope, "activation_fn");
    block.fc2 = Linear(scope, "fc2", sizes_.inner, {Role::down_proj, sizes_.hidden}, linear);
    block.final_norm = Norm(scope, "final_layer_norm", sizes_.hidden, norm);
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x, const Tensor& mask) const {
    const Call call(x.trace(), block.attention);
    Heads heads = project_heads(x, {&block.q, &block.k, &block.v}, sizes_.head_size);
    if (!x.trace().fusing()) heads.q = scale(heads.q);
    const bool clamps = x.trace().behaviours().models_have_own_attention;
    Attended result = self_attend(heads, {.mask = mask,
                                          .dropout = attention_dropout_,
                                          .clamped = clamps,
                                          .fp32_softmax = !clamps || heads.q.dtype == Dtype::fp16});
    result.output = block.out(result.output);
    return result;
  }

  [[nodiscard]] Tensor run(const Block& block, const Tensor& input, const Tensor& mask) const {
    Attended attended = attention(block, pre_norm_ ? block.attention_norm(input) : input, mask);
    Tensor& x = attended.output;
    x = dropout(x, dropout_);
    x = input + x;
    if (!pre_norm_) x = block.attention_norm(x);
    const Tensor residual = x;
    if (pre_norm_) x = block.final_norm(x);
    x = block.fc1(x);
    x = block.activation_fn(x.trace(), [&] { return activate(x, sizes_.activation); });
    x = block.fc2(x);
    x = dropout(x, dropout_);
    x = residual + x;
    return pre_norm_ ? x : block.final_norm(x);
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    Tensor tokens = tokens_(token_ids(trace));
    // Positions are counted along a mask of ones, so each sample has its own.
    const Tensor ones =
        filled(trace, {trace.batch(), key_length(trace)}, Dtype::fp32, "padding mask");
    const Tensor ids = position_ids(tokens, trace.batch());
    const Tensor mask = attention_mask(trace, tokens.dtype);
    const Tensor positions = positions_(offset(ids));
    if (project_in_) tokens = project_in_(tokens);
    Tensor x = tokens + positions;
    for (const Block& block : blocks_)
      x = run_layer(block.id, x,
                    [=, this, &block](auto& input) { return run(block, input, mask); });
    if (final_norm_) x = final_norm_(x);
    return project_out_ ? project_out_(x) : x;
  }

  bool pre_norm_;
  double dropout_, attention_dropout_;
  Embedding tokens_, positions_;
  Linear project_out_, project_in_;
  Norm final_norm_;
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<Net> build_opt(const Scope& root, const Config& config) {
  return std::make_unique<Opt>(root, config);
}

}  // namespace shardsim::model
