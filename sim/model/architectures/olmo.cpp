// OLMo 2 has its norms after the branches, and normalises queries and keys over all heads. OLMo 3
// adds a window to three layers of four.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {

Decoder read_olmo2(const Config& config) {
  Decoder decoder = read_decoder(
      config,
      {.vocabulary = 50304, .hidden = 4096, .intermediate = 11008, .layers = 32, .heads = 32});
  decoder.names = sandwich_norms;
  decoder.names.before_mixer = decoder.names.before_mlp = "";
  decoder.norm = NormKind::rms_olmo;
  decoder.qk_norm = QkNorm::whole;
  decoder.norms_in_turn = true;
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
  decoder.rotation = Rotation::fp32_angles;
  return decoder;
}

Decoder read_olmo3(const Config& config) {
  Decoder decoder = read_olmo2(config);
  decoder.window = optional_count(config, "sliding_window", 4096);
  if (decoder.window > 0) decoder.kinds = read_layer_types(config, decoder.layers, 0, 4);
  decoder.mask_per_kind = decoder.rotary_per_kind = true;
  return decoder;
}

}  // namespace shardsim::model
