// Latent attention, and routed experts beside shared ones after the first few dense layers.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {
namespace {

Decoder read_deepseek(const Config& config, const Decoder& sizes,
                      const SharedExpertDefaults& defaults) {
  Decoder decoder = read_decoder(config, sizes);
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
  decoder.latent = {.q_rank = optional_count(config, "q_lora_rank", 1536),
                    .kv_rank = config.count("kv_lora_rank", 512),
                    .rope_size = config.count("qk_rope_head_dim", 64),
                    .nope_size = config.count("qk_nope_head_dim", 128),
                    .value_size = config.count("v_head_dim", 128)};
  read_shared_experts(config, defaults, decoder);
  return decoder;
}

}  // namespace

Decoder read_deepseek_v2(const Config& config) {
  // transformers has no default for the experts per token; every published V2 model chooses six.
  Decoder decoder = read_deepseek(
      config,
      {.vocabulary = 102400, .hidden = 4096, .intermediate = 11008, .layers = 32, .heads = 32},
      {.routed = {.experts = 64, .top_k = 6, .width = 1407, .routing = Routing::deepseek_v2},
       .shared = 2});
  decoder.mlp_bias = config.flag("mlp_bias", false);
  decoder.latent->keeps_dtype = true;
  return decoder;
}

Decoder read_deepseek_v3(const Config& config) {
  return read_deepseek(
      config,
      {.vocabulary = 129280, .hidden = 7168, .intermediate = 18432, .layers = 61, .heads = 128},
      {.routed = {.experts = 256, .top_k = 8, .width = 2048, .routing = Routing::deepseek_v3},
       .shared = 1,
       .dense_layers = 3});
}

}  // namespace shardsim::model
