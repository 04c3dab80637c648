#include "sim/model/towers/towers.hpp"

#include "sim/model/ops/vision.hpp"

namespace shardsim::model {

Scope add_encoder(const Scope& root, std::string_view name) {
  return root.tower(name, root.workload().freeze_vision);
}

Scope add_projector(const Scope& root, std::string_view name) { return root.tower(name, false); }

ImageSize image_size(const Scope& scope, Count usual) {
  const Images given = scope.workload().images.value_or(Images{});
  const Count either = std::max(given.height, given.width), side = either > 0 ? either : usual;
  return {given.height > 0 ? given.height : side, given.width > 0 ? given.width : side};
}

Decoder read_vit_layers(const Config& vision, Decoder defaults) {
  Decoder d = std::move(defaults);
  d.hidden = vision.count({"embed_dim", "hidden_size"}, d.hidden);
  d.intermediate = vision.count("intermediate_size", d.intermediate);
  d.layers = vision.layers({"depth", "num_hidden_layers"}, d.layers);
  const Config::Key heads{"num_heads", "num_attention_heads"};
  d.heads = vision.count(heads, d.heads);
  if (d.head_size == 0) d.head_size = vision.divide(d.hidden, d.heads, heads);
  d.activation = vision.activation({"hidden_act", "hidden_activation"}, d.activation);
  d.attention_dropout = vision.fraction("attention_dropout", 0);
  d.names = {.output = "out_proj",
             .mlp = {.gate = "", .up = "fc1", .down = "fc2"},
             .before_mixer = "layer_norm1",
             .before_mlp = "layer_norm2"};
  d.norm = NormKind::layer;
  d.qkv_bias = d.output_bias = d.mlp_bias = true;
  d.causal = false;
  return completed(d);
}

PatchEmbedding::PatchEmbedding(const Scope& parent, std::string_view name, Count pixels,
                               Count hidden, bool bias)
    : pixels_(pixels) {
  const Scope scope = parent.child(name);
  id_ = scope.id();
  weight_ = scope.parameter("weight", {hidden, pixels, 1});
  if (bias) bias_ = scope.parameter("bias", {hidden});
}

Tensor PatchEmbedding::operator()(Trace& trace, Count images, Count patches) const {
  const Call call(trace, id_);
  const Tensor pixels = trace.real_input({images, pixels_, patches});
  Tensor x =
      convolution(pixels, trace.parameter(weight_), trace.parameter(bias_), {.output = {patches}});
  return reshape(x, {images, patches, -1});
}

}  // namespace shardsim::model
