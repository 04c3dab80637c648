// Three layers of four rotate and attend within a chunk, which costs what a window does. Experts
// take the place of the MLP in every layer, or every other.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {

Decoder read_llama4(const Config& config) {
  Decoder decoder = read_decoder(config, {.vocabulary = 202048,
                                          .hidden = 5120,
                                          .intermediate = 8192,
                                          .layers = 48,
                                          .heads = 40,
                                          .kv_heads = 8,
                                          .head_size = 128});
  decoder.names = {.experts = "feed_forward", .mlp = {.module = "feed_forward"}};
  decoder.experts = read_experts(config, "num_local_experts",
                                 {.experts = 16,
                                  .top_k = 1,
                                  .width = decoder.intermediate,
                                  .shared_width = decoder.intermediate,
                                  .routing = Routing::llama4,
                                  .shared = {.module = "shared_expert"},
                                  .adaptable = false});
  decoder.intermediate = config.count("intermediate_size_mlp", 16384);
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
  if (config.flag("use_qk_norm", true)) decoder.qk_norm = QkNorm::after_rotation;
  decoder.fp32_softmax = false;
  decoder.rotation = Rotation::complex;
  decoder.window = optional_count(config, "attention_chunk_size", 8192);

  decoder.kinds = read_layer_types(config, decoder.layers, 0, 0);
  read_rotating_layers(config, decoder.kinds);
  const bool listed = config.find("layer_types") != nullptr;
  for (DecoderLayerKind& kind : decoder.kinds)
    kind.sliding = decoder.window > 0 && (listed ? kind.sliding : kind.rotates);
  const Count step = config.count("interleave_moe_layer_step", 1);
  if (const Value* sparse = config.find("moe_layers")) {
    for (const Value& item : sparse->items())
      if (const Count layer = item.as_count(0, Count{1} << 24); layer < decoder.layers)
        decoder.kinds[layer].feed = Feed::sparse;
  } else {
    for (Count layer = step - 1; layer < decoder.layers; layer += step)
      decoder.kinds[layer].feed = Feed::sparse;
  }
  return decoder;
}

}  // namespace shardsim::model
