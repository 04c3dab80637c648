// Latent attention, and routed experts beside shared ones after the first few dense layers.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {
namespace {

struct ExpertDefaults {
  ExpertOptions routed;
  Count shared = 0, dense_layers = 0;
};

Decoder read_deepseek(const Config& config, const Decoder& sizes, ExpertDefaults defaults) {
  Decoder decoder = read_decoder(config, sizes);
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
  decoder.latent = {.q_rank = optional_count(config, "q_lora_rank", 1536),
                    .kv_rank = config.count("kv_lora_rank", 512),
                    .rope_size = config.count("qk_rope_head_dim", 64),
                    .nope_size = config.count("qk_nope_head_dim", 128),
                    .value_size = config.count("v_head_dim", 128)};
  ExpertOptions& experts = decoder.experts;
  experts = read_experts(config, {"n_routed_experts", "num_local_experts", "num_experts"},
                         defaults.routed);
  experts.width = config.count("moe_intermediate_size", experts.width);
  experts.shared_width =
      experts.width * optional_count(config, "n_shared_experts", defaults.shared);
  experts.fp32_router = true;
  const Count dense = config.count("first_k_dense_replace", defaults.dense_layers, 0);
  for (int layer = 0; layer < decoder.layers; ++layer)
    decoder.kinds.push_back({.sparse = layer >= dense});
  return decoder;
}

}  // namespace

std::unique_ptr<Net> build_deepseek_v2(const Scope& root, const Config& config) {
  // transformers has no default for the experts per token; every published V2 model chooses six.
  Decoder decoder = read_deepseek(
      config,
      {.vocabulary = 102400, .hidden = 4096, .intermediate = 11008, .layers = 32, .heads = 32},
      {.routed = {.experts = 64, .top_k = 6, .width = 1407}, .shared = 2});
  decoder.mlp_bias = config.flag("mlp_bias", false);
  decoder.latent->keeps_dtype = true;
  return build_decoder(root, decoder);
}

std::unique_ptr<Net> build_deepseek_v3(const Scope& root, const Config& config) {
  return build_decoder(
      root,
      read_deepseek(
          config,
          {.vocabulary = 129280, .hidden = 7168, .intermediate = 18432, .layers = 61, .heads = 128},
          {.routed = {.experts = 256, .top_k = 8, .width = 2048, .router_bias = true},
           .shared = 1,
           .dense_layers = 3}));
}

}  // namespace shardsim::model
