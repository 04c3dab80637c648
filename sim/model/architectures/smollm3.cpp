// Llama with no rotation in every fourth layer.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {

Decoder read_smollm3(const Config& config) {
  Decoder decoder = read_decoder(config, {.vocabulary = 128256,
                                          .hidden = 2048,
                                          .intermediate = 11008,
                                          .layers = 36,
                                          .heads = 16,
                                          .kv_heads = 4,
                                          .tied = true});
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
  decoder.mlp_bias = config.flag("mlp_bias", false);
  decoder.window =
      config.flag("use_sliding_window", false) ? optional_count(config, "sliding_window", 0) : 0;
  decoder.mask_per_kind = true;
  decoder.kinds = read_layer_types(config, decoder.layers, 0, 0);
  read_rotating_layers(config, decoder.kinds);
  const bool listed = config.find("layer_types") != nullptr;
  for (DecoderLayerKind& kind : decoder.kinds)
    kind.sliding = decoder.window > 0 && (listed ? kind.sliding : !kind.rotates);
  return decoder;
}

}  // namespace shardsim::model
