// The weights of Gemma4AudioModel, a Conformer.
#include <array>

#include "sim/model/towers/towers.hpp"

namespace shardsim::model {
namespace {

void add_conformer_layer(const Scope& layer, Count width, Count head_size, Count taps) {
  const auto linear = [&](const std::string& name, Count in, Count out) {
    const Linear registered(layer, name, in, {Role::none, out});
  };
  for (const std::string name : {"feed_forward1", "feed_forward2"}) {
    linear(name + ".ffw_layer_1", width, 4 * width);
    linear(name + ".ffw_layer_2", 4 * width, width);
  }
  for (const char* name : {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                           "self_attn.post", "self_attn.relative_k_proj", "lconv1d.linear_end"})
    linear(name, width, width);
  linear("lconv1d.linear_start", width, 2 * width);
  layer.parameter("self_attn.per_dim_scale", {head_size});
  layer.parameter("lconv1d.depthwise_conv1d.weight", {width, taps});
  constexpr Count norms = 9;
  layer.parameter("norms.weight", {norms, width});
}

}  // namespace

void add_gemma4_audio(const Scope& root, const Config& audio, Count hidden) {
  const ParamId first = root.next_parameter();
  const Scope scope = add_encoder(root, "model.audio_tower");
  const Count width = audio.count("hidden_size", 1024), out = audio.count("output_proj_dims", 1536);
  std::array<Count, 3> channels{1, 128, 32};
  if (const Value* listed = audio.find("subsampling_conv_channels")) {
    if (listed->items().size() != 2) throw InputError(listed->where(), "give two numbers");
    for (const int i : {0, 1}) channels[i + 1] = listed->items()[i].as_count(1, Count{1} << 24);
  }
  for (const int i : {0, 1}) {
    scope.parameter(fmt::format("subsample_conv_projection.layer{}.conv.weight", i),
                    {channels[i + 1], channels[i], 3, 3});
    scope.parameter(fmt::format("subsample_conv_projection.layer{}.norm.weight", i),
                    {channels[i + 1]});
  }
  scope.parameter("subsample_conv_projection.input_proj_linear.weight",
                  {width, channels[1] / 4, channels[2]});
  const Count head_size = width / audio.count("num_attention_heads", 8);
  for (int i = 0; i < audio.layers("num_hidden_layers", 12); ++i)
    add_conformer_layer(scope.layer(fmt::format("layers.{}", i), unique_layer), width, head_size,
                        audio.count("conv_kernel_size", 5));
  const Linear output(scope, "output_proj", width, {Role::none, out}, {.bias = true});
  const Linear projection(add_projector(root, "model.embed_audio"), "embedding_projection", out,
                          {Role::none, hidden});
  root.leave_unused(first);
}

}  // namespace shardsim::model
