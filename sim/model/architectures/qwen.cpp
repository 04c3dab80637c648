// Qwen2 adds biases to Llama's q, k and v; Qwen3 normalises each query and key head instead.
// Qwen3-Next and 3.5 put gated delta nets in three layers of four. Each comes dense and with
// experts.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {
namespace {

Count read_window(const Config& config) {
  return config.flag("use_sliding_window", false) ? optional_count(config, "sliding_window", 4096)
                                                  : 0;
}

Decoder read_dense(const Config& config, const Decoder& sizes, Count full_layers = 28) {
  Decoder decoder = read_decoder(config, sizes);
  decoder.window = read_window(config);
  if (decoder.window > 0) {
    decoder.kinds = read_layer_types(config, decoder.layers,
                                     config.count("max_window_layers", full_layers, 0), 0);
    decoder.mask_per_kind = true;
  }
  return decoder;
}

Decoder qwen_7b(Count head_size) {
  return {.vocabulary = 151936,
          .hidden = 4096,
          .intermediate = 22016,
          .layers = 32,
          .heads = 32,
          .kv_heads = 32,
          .head_size = head_size};
}

Decoder qwen_a3b() {
  return {.vocabulary = 151936,
          .hidden = 2048,
          .intermediate = 5632,
          .layers = 24,
          .heads = 16,
          .kv_heads = 16};
}

void use_qwen3_attention(Decoder& decoder, const Config& config) {
  decoder.qk_norm = QkNorm::per_head;
  decoder.norms_in_turn = true;
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
}

/// There is a shared expert if `defaults` has one.
void use_qwen_experts(Decoder& decoder, const Config& config, const ExpertOptions& defaults) {
  ExpertOptions& experts = decoder.experts;
  experts = read_experts(config, {"num_local_experts", "num_experts"}, defaults);
  experts.width = config.count("moe_intermediate_size", defaults.width);
  experts.routing = Routing::qwen;
  if (defaults.shared_width > 0) {
    experts.shared_width = config.count("shared_expert_intermediate_size", defaults.shared_width);
    experts.shared.module = "shared_expert";
    experts.shared_gate = true;
  }
  decoder.kinds.resize(decoder.layers, {.sliding = decoder.window > 0});
  const Count step = config.count("decoder_sparse_step", 1);
  for (Count layer = step - 1; layer < decoder.layers; layer += step)
    decoder.kinds[layer].feed = Feed::sparse;
  if (const Value* dense = config.find("mlp_only_layers")) {
    for (const Value& layer : dense->items())
      decoder.kinds[layer.as_count(0, decoder.layers - 1)].feed = Feed::dense;
  }
}

Decoder read_hybrid(const Config& config, Decoder sizes) {
  sizes.heads = 16;
  sizes.head_size = 256;
  Decoder decoder = read_decoder(config, sizes);
  use_qwen3_attention(decoder, config);
  decoder.norm = NormKind::rms_gemma;
  decoder.gated_output = true;
  decoder.rotation = Rotation::joined;
  decoder.rotary_fraction = rotary_fraction(config, "partial_rotary_factor", 0.25);
  DeltaNetOptions& net = decoder.delta_net;
  net = {.key_heads = config.count("linear_num_key_heads", 16),
         .value_heads = config.count("linear_num_value_heads", 32),
         .key_size = config.count("linear_key_head_dim", 128),
         .value_size = config.count("linear_value_head_dim", 128),
         .taps = config.count("linear_conv_kernel_dim", 4)};
  (void)config.divide(net.value_heads, net.key_heads, "linear_num_key_heads");

  const std::span<const Value> listed = per_layer_list(config, "layer_types", decoder.layers);
  const Count interval = config.count("full_attention_interval", 4);
  for (int layer = 0; layer < decoder.layers; ++layer) {
    const bool attends = listed.empty()
                             ? (layer + 1) % interval == 0
                             : listed[layer].as_choice({"linear_attention", "full_attention"}) == 1;
    decoder.kinds.push_back({.mixer = attends ? Mixer::attention : Mixer::delta_net});
  }
  return decoder;
}

}  // namespace

Decoder read_qwen2(const Config& config) {
  Decoder decoder = read_dense(config, qwen_7b(0));
  decoder.qkv_bias = true;
  return decoder;
}

Decoder read_qwen2_vl(const Config& config) {
  Decoder decoder = read_dense(config,
                               {.vocabulary = 152064,
                                .hidden = 8192,
                                .intermediate = 29568,
                                .layers = 80,
                                .heads = 64,
                                .kv_heads = 8},
                               80);
  decoder.qkv_bias = decoder.angles_per_sample = true;
  return decoder;
}

Decoder read_qwen2_moe(const Config& config) {
  Decoder decoder = read_decoder(config, qwen_a3b());
  decoder.qkv_bias = config.flag("qkv_bias", true);
  decoder.window = read_window(config);
  if (decoder.window > 0) {
    decoder.kinds = read_layer_types(config, decoder.layers, 0, 2);
    if (config.find("layer_types") == nullptr) {
      for (Count layer = config.count("max_window_layers", 28, 0); layer < decoder.layers; ++layer)
        decoder.kinds[layer].sliding = false;
    }
  }
  use_qwen_experts(
      decoder, config,
      {.experts = 60, .top_k = 4, .width = 1408, .shared_width = 5632, .listed_as_leaf = true});
  return decoder;
}

Decoder read_qwen3(const Config& config) {
  Decoder decoder = read_dense(config, qwen_7b(128));
  use_qwen3_attention(decoder, config);
  return decoder;
}

Decoder read_qwen3_vl(const Config& config) {
  Decoder decoder = read_qwen3(config);
  decoder.angles_per_sample = true;
  return decoder;
}

Decoder read_qwen3_moe(const Config& config) {
  Decoder decoder = read_decoder(config, {.vocabulary = 151936,
                                          .hidden = 2048,
                                          .intermediate = 6144,
                                          .layers = 24,
                                          .heads = 32,
                                          .kv_heads = 4});
  use_qwen3_attention(decoder, config);
  decoder.window = read_window(config);
  use_qwen_experts(decoder, config,
                   {.experts = 128, .top_k = 8, .width = 768, .listed_as_leaf = true});
  return decoder;
}

Decoder read_qwen3_vl_moe(const Config& config) {
  Decoder decoder = read_decoder(config, qwen_a3b());
  use_qwen3_attention(decoder, config);
  use_qwen_experts(decoder, config,
                   {.experts = 60,
                    .top_k = 4,
                    .width = 1408,
                    .adaptable = false,
                    .loops_only_in_training = true});
  decoder.angles_per_sample = true;
  return decoder;
}

Decoder read_qwen3_next(const Config& config) {
  Decoder decoder = read_hybrid(
      config,
      {.vocabulary = 151936, .hidden = 2048, .intermediate = 5632, .layers = 48, .kv_heads = 2});
  decoder.delta_net.joined_projections = true;
  use_qwen_experts(decoder, config,
                   {.experts = 512, .top_k = 10, .width = 512, .shared_width = 512});
  return decoder;
}

Decoder read_qwen3_5(const Config& config) {
  Decoder decoder = read_hybrid(
      config,
      {.vocabulary = 248320, .hidden = 4096, .intermediate = 12288, .layers = 32, .kv_heads = 4});
  decoder.angles_per_sample = true;
  return decoder;
}

Decoder read_qwen3_5_moe(const Config& config) {
  Decoder decoder = read_hybrid(
      config,
      {.vocabulary = 248320, .hidden = 2048, .intermediate = 512, .layers = 40, .kv_heads = 2});
  use_qwen_experts(
      decoder, config,
      {.experts = 256, .top_k = 8, .width = 512, .shared_width = 512, .adaptable = false});
  decoder.angles_per_sample = true;
  return decoder;
}

}  // namespace shardsim::model
