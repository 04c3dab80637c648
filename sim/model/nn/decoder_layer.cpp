#include "sim/model/nn/decoder_layer.hpp"

#include <algorithm>

#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/extras.hpp"

namespace shardsim::model {

DecoderLayer::DecoderLayer(const Scope& scope, const Decoder& d, const DecoderLayerKind& kind)
    : decoder_(&d), kind_(kind), id_(scope.id()) {
  if (kind.mixer == Mixer::attention) attention_ = SelfAttention(scope, d, kind);
  if (kind.mixer == Mixer::delta_net) delta_net_ = DeltaNet(scope, d);
  if (kind.mixer == Mixer::mamba) mamba_ = Mamba(scope, d);
  if (kind.feed == Feed::dense || kind.feed == Feed::both)
    mlp_ = FeedForward(scope, d.names.mlp,
                       {.hidden = d.hidden,
                        .width = kind.intermediate,
                        .activation = d.activation,
                        .linear = {.bias = d.mlp_bias, .clipped = d.clipped_linears},
                        .dropout = d.mlp_dropout});
  if (kind.feed == Feed::sparse || kind.feed == Feed::both)
    experts_ = MixtureOfExperts(scope, d.names.experts, d.hidden, d.activation, d.experts);

  const auto norm = [&](std::string_view name, bool wanted) {
    return wanted && !name.empty() ? Norm(scope, name, d.hidden, d.norm) : Norm();
  };
  before_mixer_ = norm(d.names.before_mixer, kind.mixer != Mixer::none && kind.normed_input);
  after_mixer_ = norm(d.names.after_mixer, kind.mixer != Mixer::none);
  before_mlp_ = norm(d.names.before_mlp, kind.feed != Feed::none);
  after_mlp_ = norm(d.names.after_mlp, kind.feed != Feed::none);
  after_dense_ = norm("post_feedforward_layernorm_1", kind.feed == Feed::both);
  if (d.scaled_layers) scope.buffer(size_of(Dtype::fp32));
  if (d.per_layer_width == 0) return;
  embedding_gate_ =
      Linear(scope, "per_layer_input_gate", d.hidden, {Role::none, d.per_layer_width});
  embedding_projection_ =
      Linear(scope, "per_layer_projection", d.per_layer_width, {Role::none, d.hidden});
  after_embedding_ = norm("post_per_layer_input_norm", true);
}

Tensor DecoderLayer::operator()(const Tensor& input, const LayerInputs& inputs) const {
  return run_layer(id_, input, [this, inputs](const Tensor& x) {
    Attended mixed = mix(x, inputs);  // The weights are held to the end.
    Tensor y = std::move(mixed.output);
    y = y ? add_branch(x, y) : x;
    if (kind_.feed != Feed::none) y = add_branch(y, feed(y));
    if (embedding_gate_) y = add_own_embedding(y, inputs.per_layer);
    return decoder_->scaled_layers ? scale_in_place(y) : y;
  });
}

Attended DecoderLayer::mix(const Tensor& x, const LayerInputs& inputs) const {
  if (kind_.mixer == Mixer::none) return {};
  Attended mixed;
  {
    const Tensor normed = before_mixer_ ? before_mixer_(x) : x;
    if (kind_.mixer == Mixer::attention)
      mixed = attention_(normed, inputs);
    else
      mixed.output = kind_.mixer == Mixer::mamba ? mamba_(normed) : delta_net_(normed);
  }
  if (after_mixer_) mixed.output = after_mixer_(mixed.output);
  return mixed;
}

Tensor DecoderLayer::feed(const Tensor& residual) const {
  Tensor y = before_mlp_ ? before_mlp_(residual) : residual;
  y = mlp_ ? mlp_(y) : experts_(y);
  if (kind_.feed == Feed::both) {
    const Tensor dense = after_dense_(y);
    y = dense + experts_(residual);
  }
  if (after_mlp_) y = after_mlp_(y);
  return y;
}

Tensor DecoderLayer::add_branch(const Tensor& residual, const Tensor& branch) const {
  if (decoder_->multipliers) return residual + scale(branch);
  return residual + dropout(branch, decoder_->residual_dropout);
}

Tensor DecoderLayer::add_own_embedding(const Tensor& x, const Tensor& per_layer) const {
  Tensor y = embedding_gate_(x);
  y = activate(y, decoder_->activation);
  y = y * select(per_layer, 2);
  y = embedding_projection_(y);
  y = after_embedding_(y);
  return x + y;
}

std::vector<DecoderLayer> add_layers(const Scope& parent, std::string_view list,
                                     const Decoder& decoder, Count unique) {
  std::vector<DecoderLayer> layers;
  layers.reserve(decoder.layers);
  for (const DecoderLayerKind& kind : decoder.kinds) {
    const auto first_alike =
        static_cast<int>(std::ranges::find(decoder.kinds, kind) - decoder.kinds.begin());
    const bool alone = std::ssize(layers) < unique || parent.in_tower() || kind.stores_kv;
    const Scope scope =
        parent.layer(fmt::format("{}.{}", list, layers.size()), alone ? unique_layer : first_alike);
    layers.emplace_back(scope, decoder, kind);
  }
  return layers;
}

}  // namespace shardsim::model
