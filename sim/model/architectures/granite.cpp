// Granite is Llama with constant multipliers. Granite 4 mixes Mamba-2 with attention, and has
// experts beside a shared MLP.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {

Decoder read_granite(const Config& config) {
  Decoder decoder = read_llama(config);
  decoder.multipliers = true;
  return decoder;
}

Decoder read_granitemoehybrid(const Config& config) {
  Decoder decoder = read_granite(config);
  const Count experts_width = decoder.intermediate;
  decoder.mlp_bias = false;
  decoder.intermediate = config.count("shared_intermediate_size", 1024);
  decoder.names = {.recurrent = "mamba",
                   .experts = "block_sparse_moe",
                   .mlp = {"shared_mlp", "input_linear", "", "output_linear"}};
  const bool sparse = config.count("num_local_experts", 8, 0) > 0;
  if (sparse)
    decoder.experts = read_experts(config, "num_local_experts",
                                   {.experts = 8,
                                    .top_k = 2,
                                    .width = experts_width,
                                    .shared_width = decoder.intermediate,
                                    .routing = Routing::granite,
                                    .shared = decoder.names.mlp,
                                    .adaptable = false});

  const Count heads = config.count("mamba_n_heads", 128),
              groups = config.count("mamba_n_groups", 1);
  (void)config.divide(heads, groups, "mamba_n_groups");
  (void)config.find("mamba_d_head");  // transformers refuses any value but this quotient.
  decoder.mamba = {
      .sizes = {.heads = heads,
                .head_size = config.divide(config.count("mamba_expand", 2) * decoder.hidden, heads,
                                           "mamba_n_heads"),
                .groups = groups,
                .state_size = config.count("mamba_d_state", 256),
                .chunk = config.count("mamba_chunk_size", 256)},
      .taps = config.count("mamba_d_conv", 4),
      .conv_bias = config.flag("mamba_conv_bias", true),
      .projection_bias = config.flag("mamba_proj_bias", false)};

  const bool rotates = config.text("position_embedding_type", "") == "rope";
  const std::span<const Value> listed =
      per_layer_list(config, {"layer_types", "layers_block_type"}, decoder.layers);
  for (int layer = 0; layer < decoder.layers; ++layer) {
    const bool attends =
        !listed.empty() &&
        listed[layer].as_choice({"mamba", "linear_attention", "attention", "full_attention"}) >= 2;
    decoder.kinds.push_back({.feed = sparse ? Feed::sparse : Feed::dense,
                             .mixer = attends ? Mixer::attention : Mixer::mamba,
                             .rotates = rotates});
  }
  return decoder;
}

}  // namespace shardsim::model
