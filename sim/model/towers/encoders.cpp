#include "sim/model/towers/encoders.hpp"

#include <algorithm>

namespace shardsim::model {
namespace {

using EncoderKind = ImageEncoder::Kind;

EncoderKind encoder_kind(const Config& vision, EncoderKind usual) {
  const Value* type = vision.find("model_type");
  return type ? static_cast<EncoderKind>(
                    type->as_choice({"clip_vision_model", "siglip_vision_model", "pixtral"}))
              : usual;
}

Decoder encoder_layers(const Config& vision, EncoderKind kind) {
  if (kind != EncoderKind::pixtral) {
    Decoder d = read_vit_layers(
        vision,
        {.hidden = 768,
         .intermediate = 3072,
         .layers = 12,
         .heads = 12,
         .activation = kind == EncoderKind::clip ? Activation::quick_gelu : Activation::gelu});
    for (DecoderLayerKind& layer : d.kinds) layer.rotates = false;
    return d;
  }
  Decoder d = read_vit_layers(vision, {.hidden = 1024,
                                       .intermediate = 4096,
                                       .layers = 24,
                                       .heads = 16,
                                       .activation = Activation::gelu});
  d.names = {.attention = "attention",
             .mlp = {.module = "feed_forward"},
             .before_mixer = "attention_norm",
             .before_mlp = "ffn_norm"};
  d.norm = NormKind::rms;
  d.qkv_bias = d.output_bias = d.mlp_bias = false;
  return d;
}

}  // namespace

ImageEncoder::ImageEncoder(const Scope& scope, const Config& vision, Kind usual,
                           const Value* feature_layer, Count merge)
    : kind_(encoder_kind(vision, usual)),
      layers_spec_(encoder_layers(vision, kind_)),
      id_(scope.id()),
      normed_(feature_layer == nullptr) {
  const Count layers = layers_spec_.layers;
  used_layers_ = feature_layer
                     ? (feature_layer->as_count(-layers - 1, layers) + layers + 1) % (layers + 1)
                     : layers;
  add_embeddings(scope, vision, merge);
  const std::size_t first_layer = scope.blueprint().layers.size();
  layers_ = add_layers(scope, kind_ == Kind::pixtral ? "transformer.layers" : "encoder.layers",
                       layers_spec_);
  if (used_layers_ < layers)
    scope.leave_unused(scope.blueprint().layers[first_layer + used_layers_].module);
  if (kind_ == Kind::pixtral) return;

  const ParamId of_norm = scope.next_parameter();
  after_ = Norm(scope, "post_layernorm", hidden(), NormKind::layer);
  if (!normed_) scope.leave_unused(of_norm);
  if (kind_ == Kind::siglip && vision.flag("vision_use_head", true))
    add_pooling_head(scope.child("head"));
}

void ImageEncoder::add_embeddings(const Scope& scope, const Config& vision, Count merge) {
  const Count patch = vision.count("patch_size", kind_ == Kind::clip ? 32 : 16);
  const Count side = vision.count("image_size", kind_ == Kind::pixtral ? 1024 : 224, patch);
  const Count pixels = Shape{vision.count("num_channels", 3), patch, patch}.elements();
  if (kind_ == Kind::pixtral) {
    // It shrinks an image to fit `image_size`, and rounds each side up to whole tokens.
    const ImageSize given = image_size(scope, side);
    const Count longest = std::max({given.height, given.width, side});
    const auto patches = [&](Count length) {
      return ceil_div(std::max<Count>(length * side / longest, 1), patch * merge) * merge;
    };
    grid_ = {patches(given.height), patches(given.width)};
    patches_ = PatchEmbedding(scope, "patch_conv", pixels, hidden(), false);
    before_ = Norm(scope, "ln_pre", hidden(), NormKind::rms);
    rotary_ = Rotary(scope, "rotary_emb", layers_spec_.head_size);
    return;
  }
  grid_ = {side / patch, side / patch};
  if (kind_ == Kind::clip)
    class_token_ = scope.parameter("embeddings.class_embedding", {1, 1, hidden()});
  patches_ =
      PatchEmbedding(scope, "embeddings.patch_embedding", pixels, hidden(), kind_ == Kind::siglip);
  positions_ =
      Embedding(scope, "embeddings.position_embedding", tokens(), hidden(), Embedding::Kind::table);
  scope.buffer(tokens() * size_of(Dtype::int64));
  if (kind_ == Kind::clip) before_ = Norm(scope, "pre_layrnorm", hidden(), NormKind::layer);
}

// Its result is dropped, and its one query costs next to nothing.
void ImageEncoder::add_pooling_head(const Scope& scope) const {
  const Count width = hidden(), inner = layers_spec_.intermediate;
  const ParamId first = scope.parameter("probe", {width});
  scope.parameter("attention", {4 * width, width + 1});
  scope.parameter("layernorm", {2 * width});
  scope.parameter("mlp", {2 * width * inner + inner + width});
  scope.leave_unused(first);
}

Tensor ImageEncoder::embed(Trace& trace, Count images, LayerInputs& inputs) const {
  const Count each = grid_.height * grid_.width;
  Tensor x = enable_input_gradient(patches_(trace, images, each));
  if (kind_ == Kind::pixtral) {
    x = before_(reshape(clone(x), {1, -1, hidden()}));
    inputs.angles = rotary_(trace, x.dtype, 1, x.size(1));
    if (attention_reads_masks(trace))
      inputs.mask = filled(trace, {1, 1, x.size(1), x.size(1)}, x.dtype, "attention mask");
    else
      inputs.segments = {{images, each}};
    return x;
  }
  if (kind_ == Kind::clip) {
    const Tensor token = expand(trace.parameter(class_token_), {images, 1, hidden()});
    x = cat({&token, &x}, 1);
  }
  x = x + positions_(trace.external({1, tokens()}, Dtype::int64));
  return before_ ? before_(x) : x;
}

Tensor ImageEncoder::operator()(Trace& trace, Count images, std::vector<Tensor>& held) const {
  const Call call(trace, id_);
  LayerInputs inputs;
  const Tensor embedded = embed(trace, images, inputs);
  Tensor x = embedded, chosen = x;
  for (Count i = 0; i < layers_spec_.layers; ++i) {
    if (!normed_) held.push_back(x);  // `output_hidden_states`
    // The graph of the later layers is dropped with the output.
    const Override unused(trace.modes.grad, trace.modes.grad && i < used_layers_);
    x = layers_[i](x, inputs);
    if (i < used_layers_) chosen = x;
  }
  if (normed_ && after_) chosen = x = after_(x);
  held.push_back(x);
  return reshape(chosen, {images, -1, hidden()});
}

}  // namespace shardsim::model
