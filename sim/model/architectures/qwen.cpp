// Qwen2 adds biases to Llama's q, k and v; Qwen3 normalises each query and key head instead.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {
namespace {

Count read_window(const Config& config) {
  return config.flag("use_sliding_window", false) ? optional_count(config, "sliding_window", 4096)
                                                  : 0;
}

Decoder read_dense(const Config& config, Count head_size) {
  Decoder decoder = read_decoder(config, {.vocabulary = 151936,
                                          .hidden = 4096,
                                          .intermediate = 22016,
                                          .layers = 32,
                                          .heads = 32,
                                          .kv_heads = 32,
                                          .head_size = head_size});
  decoder.window = read_window(config);
  if (decoder.window > 0) {
    decoder.kinds =
        read_layer_types(config, decoder.layers, config.count("max_window_layers", 28, 0), 0);
    decoder.mask_per_kind = true;
  }
  return decoder;
}

void use_qwen3_attention(Decoder& decoder, const Config& config) {
  decoder.qk_norm = true;
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
}

}  // namespace

std::unique_ptr<Net> build_qwen2(const Scope& root, const Config& config) {
  Decoder decoder = read_dense(config, 0);
  decoder.qkv_bias = true;
  return build_decoder(root, decoder);
}

std::unique_ptr<Net> build_qwen3(const Scope& root, const Config& config) {
  Decoder decoder = read_dense(config, 128);
  use_qwen3_attention(decoder, config);
  return build_decoder(root, decoder);
}

std::unique_ptr<Net> build_qwen3_moe(const Scope& root, const Config& config) {
  Decoder decoder = read_decoder(config, {.vocabulary = 151936,
                                          .hidden = 2048,
                                          .intermediate = 6144,
                                          .layers = 24,
                                          .heads = 32,
                                          .kv_heads = 4});
  use_qwen3_attention(decoder, config);
  decoder.window = read_window(config);
  decoder.experts = read_experts(config, {"num_local_experts", "num_experts"},
                                 {.experts = 128,
                                  .top_k = 8,
                                  .width = config.count("moe_intermediate_size", 768),
                                  .cast_weights = true});
  const Count step = config.count("decoder_sparse_step", 1);
  for (int layer = 0; layer < decoder.layers; ++layer)
    decoder.kinds.push_back({.sliding = decoder.window > 0, .sparse = (layer + 1) % step == 0});
  if (const Value* dense = config.find("mlp_only_layers")) {
    for (const Value& layer : dense->items())
      decoder.kinds[layer.as_count(0, decoder.layers - 1)].sparse = false;
  }
  return build_decoder(root, decoder);
}

}  // namespace shardsim::model
