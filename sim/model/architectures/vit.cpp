// The vision transformer: patches and a class token through pre-norm layers.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/transformer.hpp"
#include "sim/model/ops/vision.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::model {
namespace {

Sizes vit_sizes(const Config& config) {
  return read_sizes(config, {.hidden = 768,
                             .layers = 12,
                             .heads = 12,
                             .head_size = config.count("head_dim", 0),
                             .inner = config.count("intermediate_size", 3072),
                             .activation = config.activation("hidden_act", Activation::gelu)});
}

/// A number, or a height and a width.
Shape read_sides(const Config& config, const char* key, Count fallback) {
  const Value* value = config.find(key);
  return value != nullptr ? per_dimension(*value, 2, 1) : Shape{fallback, fallback};
}

class Vit : public Transformer {
 public:
  Vit(const Scope& root, const Config& config)
      : Transformer(root, "vit", config, vit_sizes(config)),
        patch_(read_sides(config, "patch_size", 16)),
        hidden_dropout_(config.fraction("hidden_dropout_prob", 0)),
        attention_dropout_(config.fraction("attention_probs_dropout_prob", 0)) {
    const Shape sides = read_sides(config, "image_size", 224);
    image_ = {config.count("num_channels", 3), sides[0], sides[1]};
    const Count positions = count_tokens(config.where("image_size"));
    choose_image(root);

    const Scope model = body(root);
    const Scope embeddings = model.child("embeddings");
    embeddings_id_ = embeddings.id();
    class_token_ = embeddings.parameter("cls_token", {1, 1, sizes_.hidden});
    positions_ = embeddings.parameter("position_embeddings", {1, positions, sizes_.hidden});
    const Scope projection = embeddings.child("patch_embeddings.projection");
    projection_id_ = projection.id();
    weight_ = projection.parameter("weight", {sizes_.hidden, image_[0], patch_[0], patch_[1]});
    bias_ = projection.parameter("bias", {sizes_.hidden});
    const LinearOptions qkv{.bias = config.flag("qkv_bias", true)};
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("layers.{}", number), 0), qkv);
    final_norm_ = Norm(model, "layernorm", sizes_.hidden, NormKind::layer);

    if (root.choose_head(Head::classification) != Head::classification)
      throw InputError(root.scenario().where(keys::head),
                       "vit has no tokens to predict; use classification");
    head_ = TaskHead(
        root, Head::classification,
        {.hidden = sizes_.hidden, .labels = sizes_.labels, .name = "classifier", .bias = true});
  }

  Output forward(Trace& trace) const override { return head_(select(encode(trace), 1)); }

 private:
  struct Block {
    ModuleId id{}, attention{};
    Linear q, k, v, out;
    Norm before, after;
    Mlp mlp;
  };

  [[nodiscard]] Count count_tokens(const Where& where) const {
    if (image_[1] < patch_[0] || image_[2] < patch_[1])
      throw InputError(where, "an image of {} is smaller than one patch, {}; enlarge it",
                       image_.describe(), patch_.describe());
    return (image_[1] / patch_[0]) * (image_[2] / patch_[1]) + 1;
  }

  /// Another size than the config's is taken as `interpolate_pos_encoding` takes it.
  void choose_image(const Scope& root) {
    const Where where = root.scenario().where(keys::input_shape);
    if (const std::vector<Count>& given = root.workload().input_shape; !given.empty()) {
      if (given.size() != 3 || given[0] != image_[0])
        throw InputError(where, "this vit takes [{}, height, width]", image_[0]);
      image_ = {given[0], given[1], given[2]};
    }
    Facts& facts = root.facts();
    facts.takes_tokens = false;
    facts.input_shape = {image_[0], image_[1], image_[2]};
    tokens_ = count_tokens(where);
  }

  void add_block(const Scope& scope, const LinearOptions& qkv) {
    const Scope attention = scope.child("attention");
    Block& block = blocks_.emplace_back(Block{.id = scope.id(), .attention = attention.id()});
    block.q = Linear(attention, "q_proj", sizes_.hidden, sizes_.query(), qkv);
    block.k = Linear(attention, "k_proj", sizes_.hidden, sizes_.key(), qkv);
    block.v = Linear(attention, "v_proj", sizes_.hidden, sizes_.value(), qkv);
    block.out = Linear(attention, "o_proj", sizes_.query().width, sizes_.output(), {.bias = true});
    block.before = Norm(scope, "layernorm_before", sizes_.hidden, NormKind::layer);
    block.after = Norm(scope, "layernorm_after", sizes_.hidden, NormKind::layer);
    block.mlp = Mlp(scope, {"mlp", "fc1", "fc2"}, sizes_, {.bias = true});
  }

  Tensor embed_patches(Trace& trace) const {
    const Call call(trace, projection_id_);
    const Tensor pixels = trace.real_input(image_.inserting(0, trace.batch()));
    const Tensor x = convolution(pixels, trace.parameter(weight_), trace.parameter(bias_),
                                 {.output = {image_[1] / patch_[0], image_[2] / patch_[1]}});
    return transpose(reshape(x, {x.size(0), x.size(1), -1}), 1, 2);
  }

  Tensor embed(Trace& trace) const {
    const Call call(trace, embeddings_id_);
    Tensor x = embed_patches(trace);
    const Tensor first = expand(trace.parameter(class_token_), {trace.batch(), 1, sizes_.hidden});
    x = cat({&first, &x}, 1);
    Tensor positions = trace.parameter(positions_);
    if (positions.size(1) != tokens_)
      positions = interpolate(positions, positions.shape.with(1, tokens_));
    x = x + positions;
    return dropout(x, hidden_dropout_);
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x) const {
    const Call call(x.trace(), block.attention);
    Heads heads = project_heads(x, {&block.q, &block.k, &block.v}, sizes_.head_size);
    Attended result = self_attend(heads, {.causal = false, .dropout = attention_dropout_});
    result.output = block.out(result.output);
    return result;
  }

  [[nodiscard]] Tensor run(const Block& block, const Tensor& input) const {
    Attended attended = attention(block, block.before(input));
    Tensor& x = attended.output;
    x = dropout(x, hidden_dropout_);
    x = x + input;
    const Tensor residual = x;
    x = block.after(x);
    x = block.mlp(x);
    x = dropout(x, hidden_dropout_);
    return x + residual;
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    const Tensor embedded = embed(trace);
    Tensor x = embedded;
    for (const Block& block : blocks_)
      x = run_layer(block.id, x, [this, &block](auto& input) { return run(block, input); });
    return final_norm_(x);
  }

  Shape patch_, image_;
  Count tokens_ = 0;
  double hidden_dropout_, attention_dropout_;
  ModuleId embeddings_id_{}, projection_id_{};
  ParamId class_token_{}, positions_{}, weight_{}, bias_{};
  std::vector<Block> blocks_;
  Norm final_norm_;
};

}  // namespace

std::unique_ptr<Net> build_vit(const Scope& root, const Config& config) {
  return std::make_unique<Vit>(root, config);
}

}  // namespace shardsim::model
