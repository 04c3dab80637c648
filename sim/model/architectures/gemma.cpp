// Gemma scales its embedding and keeps its norms in fp32. Gemma 2 adds norms after each branch,
// soft caps and alternating windows; Gemma 3 drops the caps for query and key norms.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {
namespace {

Decoder read_any_gemma(const Config& config, Decoder defaults) {
  defaults.head_size = 256;
  defaults.activation = Activation::gelu;
  defaults.tied = true;
  Decoder decoder = read_decoder(config, defaults);
  decoder.norm = NormKind::rms_gemma;
  decoder.scaled_embedding = true;
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
  return decoder;
}

Decoder read_windowed_gemma(const Config& config, Count vocabulary, Count period) {
  Decoder decoder = read_any_gemma(config, {.vocabulary = vocabulary,
                                            .hidden = 2304,
                                            .intermediate = 9216,
                                            .layers = 26,
                                            .heads = 8,
                                            .kv_heads = 4});
  decoder.activation = config.activation("hidden_activation", Activation::gelu);
  decoder.names = sandwich_norms;
  decoder.window = optional_count(config, "sliding_window", 4096);
  if (decoder.window > 0) decoder.kinds = read_layer_types(config, decoder.layers, 0, period);
  decoder.mask_per_kind = true;
  return decoder;
}

}  // namespace

Decoder read_gemma(const Config& config) {
  return read_any_gemma(config, {.vocabulary = 256000,
                                 .hidden = 3072,
                                 .intermediate = 24576,
                                 .layers = 28,
                                 .heads = 16,
                                 .kv_heads = 16});
}

Decoder read_gemma2(const Config& config) {
  Decoder decoder = read_windowed_gemma(config, 256000, 2);
  decoder.attention_softcap = has_softcap(config, "attn_logit_softcapping", true);
  decoder.logit_softcap = has_softcap(config, "final_logit_softcapping", true);
  return decoder;
}

Decoder read_gemma3(const Config& config) {
  Decoder decoder = read_windowed_gemma(config, 262208, config.count("sliding_window_pattern", 6));
  decoder.qk_norm = QkNorm::per_head;
  decoder.rotary_per_kind = true;
  decoder.logit_softcap = has_softcap(config, "final_logit_softcapping", false);
  return decoder;
}

}  // namespace shardsim::model
