// GLM rotates half of each head. GLM-4-0414 adds a norm after each branch, and GLM-4.5 has
// DeepSeek-V3's experts.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {

Decoder read_glm(const Config& config) {
  Decoder decoder = read_decoder(config, {.vocabulary = 151552,
                                          .hidden = 4096,
                                          .intermediate = 13696,
                                          .layers = 40,
                                          .heads = 32,
                                          .kv_heads = 2,
                                          .head_size = 128});
  decoder.names.mlp = fused_gate_up;
  decoder.qkv_bias = config.flag("attention_bias", true);
  decoder.rotation = Rotation::interleaved;
  decoder.rotary_fraction = rotary_fraction(config, "partial_rotary_factor", 0.5);
  return decoder;
}

Decoder read_glm4(const Config& config) {
  Decoder decoder = read_glm(config);
  decoder.names.after_mixer = "post_self_attn_layernorm";
  decoder.names.after_mlp = "post_mlp_layernorm";
  return decoder;
}

Decoder read_glm4_moe(const Config& config) {
  Decoder decoder = read_decoder(config, {.vocabulary = 151552,
                                          .hidden = 4096,
                                          .intermediate = 10944,
                                          .layers = 46,
                                          .heads = 96,
                                          .kv_heads = 8});
  decoder.qkv_bias = config.flag("attention_bias", false);
  if (config.flag("use_qk_norm", false)) decoder.qk_norm = QkNorm::per_head;
  decoder.rotation = Rotation::joined;
  decoder.rotary_fraction = rotary_fraction(config, "partial_rotary_factor", 0.5);
  read_shared_experts(
      config,
      {.routed = {.experts = 128, .top_k = 8, .width = 1408, .routing = Routing::deepseek_v3},
       .shared = 1,
       .dense_layers = 1},
      decoder);
  return decoder;
}

}  // namespace shardsim::model
