#include "sim/model/architectures/architectures.hpp"
#include "sim/model/nn/decoder.hpp"

namespace shardsim::model {

Decoder read_llama(const Config& config) {
  Decoder decoder = read_decoder(
      config,
      {.vocabulary = 32000, .hidden = 4096, .intermediate = 11008, .layers = 32, .heads = 32});
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
  decoder.mlp_bias = config.flag("mlp_bias", false);
  return decoder;
}

}  // namespace shardsim::model
