// Gemma 3 with larger heads in the layers that attend to everything. The small ones look up an
// embedding for each layer and share keys and values between layers; one has experts beside its
// MLP.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {
namespace {

/// `per_layer_config`, which transformers writes, or the keys of the published configs.
void read_head_sizes(const Config& config, Decoder& decoder) {
  const bool keys_as_values = config.flag("attention_k_eq_v", false);
  const Value* written = config.find("per_layer_config");
  for (DecoderLayerKind& kind : decoder.kinds) {
    if (kind.sliding) continue;
    kind.keys_as_values = keys_as_values;
    if (written != nullptr) continue;
    kind.head_size = config.count("global_head_dim", 512);
    if (keys_as_values) kind.kv_heads = config.count("num_global_key_value_heads", 0);
  }
  if (written != nullptr && !written->entries().empty()) {
    // Layers that slide alike share their angles, so the first entry speaks for all.
    const Config first(written->entries().front().second);
    for (DecoderLayerKind& kind : decoder.kinds) {
      if (kind.sliding) continue;
      kind.head_size = first.count("head_dim", 0);
      kind.kv_heads = first.count("num_key_value_heads", 0);
    }
  }
  if (const Count kv_heads = decoder.kinds.back().kv_heads; kv_heads > 0)
    (void)config.divide(decoder.heads, kv_heads,
                        {"per_layer_config", "num_global_key_value_heads"});
}

void read_shared_kv(const Config& config, Decoder& decoder) {
  const Count first_shared = decoder.layers - config.count("num_kv_shared_layers", 0, 0);
  const bool double_wide = config.flag("use_double_wide_mlp", false);
  std::array<DecoderLayerKind*, 2> last{};  // By whether it slides.
  for (int layer = 0; layer < decoder.layers; ++layer) {
    DecoderLayerKind& kind = decoder.kinds[layer];
    if (layer < first_shared) {
      last[kind.sliding] = &kind;
      continue;
    }
    if (last[kind.sliding] == nullptr)
      throw InputError(config.where("num_kv_shared_layers"),
                       "layer {} has no earlier layer of its type to share with; lower this",
                       layer);
    kind.reuses_kv = true;
    if (double_wide) kind.intermediate = 2 * decoder.intermediate;
  }
  for (DecoderLayerKind* kind : last)
    if (kind != nullptr) kind->stores_kv = true;
}

Decoder read_any_gemma4(const Config& config, Count window) {
  Decoder decoder = read_decoder(config, {.vocabulary = 262144,
                                          .hidden = 2304,
                                          .intermediate = 9216,
                                          .layers = 30,
                                          .heads = 8,
                                          .kv_heads = 4,
                                          .head_size = 256,
                                          .tied = true});
  decoder.activation = config.activation("hidden_activation", Activation::gelu);
  decoder.names = sandwich_norms;
  decoder.norm = NormKind::rms_olmo;
  decoder.qk_norm = QkNorm::with_values;
  decoder.qkv_bias = decoder.output_bias = config.flag("attention_bias", false);
  decoder.scaled_embedding = decoder.scaled_layers = decoder.mask_per_kind =
      decoder.rotary_per_kind = true;
  decoder.logit_softcap = has_softcap(config, "final_logit_softcapping", false);
  decoder.window = config.count("sliding_window", window);
  decoder.kinds = read_layer_types(config, decoder.layers, 0, 6);
  decoder.kinds.back().sliding = false;
  read_head_sizes(config, decoder);
  read_shared_kv(config, decoder);
  return decoder;
}

}  // namespace

Decoder read_gemma4(const Config& config) {
  Decoder decoder = read_any_gemma4(config, 512);
  decoder.per_layer_width = optional_count(config, "hidden_size_per_layer_input", 256);
  decoder.per_layer_vocabulary = config.count("vocab_size_per_layer_input", 262144);
  if (!config.flag("enable_moe_block", false)) return decoder;
  decoder.names.experts = "moe";
  decoder.experts = read_experts(config, "num_experts",
                                 {.experts = 128,
                                  .top_k = 8,
                                  .width = config.count("moe_intermediate_size", 704),
                                  .routing = Routing::gemma4,
                                  .adaptable = false});
  for (DecoderLayerKind& kind : decoder.kinds) kind.feed = Feed::both;
  return decoder;
}

Decoder read_gemma4_unified(const Config& config) { return read_any_gemma4(config, 1024); }

}  // namespace shardsim::model
