// Llama with fused projections, dropout on the residual branches and partial rotation.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {

Decoder read_phi3(const Config& config) {
  Decoder decoder = read_decoder(
      config,
      {.vocabulary = 32064, .hidden = 3072, .intermediate = 8192, .layers = 32, .heads = 32});
  decoder.names = {.qkv = "qkv_proj", .mlp = fused_gate_up};
  decoder.sliced_qkv = true;
  decoder.rotation = Rotation::joined;
  decoder.residual_dropout = config.fraction("resid_pdrop", 0);
  decoder.rotary_fraction = rotary_fraction(config, "partial_rotary_factor", 1);
  decoder.window = optional_count(config, "sliding_window", 0);
  return decoder;
}

}  // namespace shardsim::model
