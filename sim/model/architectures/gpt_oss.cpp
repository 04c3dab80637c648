// Experts with biases in every layer, a window in every other, and attention sinks.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {

Decoder read_gpt_oss(const Config& config) {
  Decoder decoder = read_decoder(config, {.vocabulary = 201088,
                                          .hidden = 2880,
                                          .intermediate = 2880,
                                          .layers = 36,
                                          .heads = 64,
                                          .kv_heads = 8,
                                          .head_size = 64});
  decoder.norm = NormKind::rms_olmo;
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", true);
  decoder.sinks = decoder.mask_per_kind = true;
  decoder.rotation = Rotation::joined;
  decoder.window = config.count("sliding_window", 128);
  decoder.experts = read_experts(config, {"num_local_experts", "num_experts"},
                                 {.experts = 128,
                                  .top_k = 4,
                                  .width = decoder.intermediate,
                                  .routing = Routing::gpt_oss,
                                  .form = ExpertForm::clamped,
                                  .adaptable = false,
                                  .loops_only_in_training = true});
  decoder.kinds = read_layer_types(config, decoder.layers, 0, 2);
  for (DecoderLayerKind& kind : decoder.kinds) kind.feed = Feed::sparse;
  return decoder;
}

}  // namespace shardsim::model
