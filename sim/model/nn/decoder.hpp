// The stack of layers that Llama's relatives share. An architecture fills in a `Decoder`, whose
// defaults are Llama's. Vision towers and ModernBERT describe their layers with one too.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "sim/model/config.hpp"
#include "sim/model/net.hpp"
#include "sim/model/nn/experts.hpp"
#include "sim/model/nn/norm.hpp"
#include "sim/model/nn/rotary.hpp"
#include "sim/model/nn/tower.hpp"
#include "sim/model/ops/recurrent.hpp"

namespace shardsim::model {

/// DeepSeek's multi-head latent attention.
struct LatentAttention {
  Count q_rank = 0;  ///< 0: queries are projected directly.
  Count kv_rank = 0;
  Count rope_size = 0, nope_size = 0, value_size = 0;
  bool keeps_dtype = false;  ///< DeepSeek-V2 casts back after it rotates.
};

/// Qwen3-Next's and Qwen3.5's gated delta net.
struct DeltaNetOptions {
  Count key_heads = 0, value_heads = 0, key_size = 0, value_size = 0, taps = 0;
  bool joined_projections = false;  ///< Two projections in place of four.
};

struct MambaOptions {
  ScanSizes sizes;
  Count taps = 0;
  bool conv_bias = true, projection_bias = false;
};

/// What carries information between tokens, and what follows it.
enum class Mixer : std::uint8_t { attention, delta_net, mamba, none };
enum class Feed : std::uint8_t { dense, sparse, both, none };

struct DecoderLayerKind {
  bool sliding = false;  ///< Attends within `Decoder::window`.
  Feed feed = Feed::dense;
  Mixer mixer = Mixer::attention;
  bool rotates = true;
  bool normed_input = true;  ///< False in ModernBERT's first layer.
  // Gemma 4's layers differ in more. A size of 0 is the decoder's.
  Count head_size = 0, kv_heads = 0, intermediate = 0;
  bool keys_as_values = false;
  bool stores_kv = false;  ///< For the later layers that slide as this one does.
  bool reuses_kv = false;

  bool operator==(const DecoderLayerKind&) const = default;
};

/// The modules of a layer. A norm without a name is absent.
struct LayerNames {
  std::string_view attention = "self_attn", recurrent = "linear_attn", experts = "mlp";
  std::string_view qkv;  ///< Given where one projection makes all three.
  std::string_view output = "o_proj";
  MlpNames mlp;
  std::string_view before_mixer = "input_layernorm", after_mixer;
  std::string_view before_mlp = "post_attention_layernorm", after_mlp;
};

/// Gemma 2's four norms.
inline constexpr LayerNames sandwich_norms{.after_mixer = "post_attention_layernorm",
                                           .before_mlp = "pre_feedforward_layernorm",
                                           .after_mlp = "post_feedforward_layernorm"};

enum class QkNorm : std::uint8_t {
  none,
  per_head,
  with_values,     ///< Gemma 4: values too, without a weight.
  whole,           ///< OLMo: over all heads together.
  after_rotation,  ///< Llama 4: without a weight, in the layers that rotate.
};

struct Decoder {
  Count vocabulary = 0, hidden = 0, intermediate = 0;
  int layers = 0;
  Count heads = 0;
  Count kv_heads = 0;   ///< 0: as many as `heads`.
  Count head_size = 0;  ///< 0: hidden / heads.
  Activation activation = Activation::silu;
  bool tied = false;
  double attention_dropout = 0, residual_dropout = 0, mlp_dropout = 0;
  Count labels = 2;

  LayerNames names;
  NormKind norm = NormKind::rms;
  bool qkv_bias = false, output_bias = false, mlp_bias = false;
  bool clipped_linears = false;

  bool causal = true;
  QkNorm qk_norm = QkNorm::none;
  bool norms_in_turn = false;  ///< Queries are normalised before keys are projected.
  bool sliced_qkv = false;     ///< Phi-3 takes its three parts one by one; others unbind them.
  bool attention_softcap = false, fp32_softmax = true;
  bool sinks = false;           ///< gpt-oss.
  bool gated_output = false;    ///< Qwen3-Next: `q_proj` also gives a gate for each head.
  bool scaled_queries = false;  ///< Ministral 3: by position.
  Count window = 0;
  bool mask_per_kind = false;  ///< The full causal mask is built even if every layer slides.
  std::optional<LatentAttention> latent;

  Rotation rotation = Rotation::plain;
  double rotary_fraction = 1;
  bool rotary_per_kind = false;    ///< Gemma 3: sliding layers have angles of their own.
  bool angles_per_sample = false;  ///< Qwen-VL: positions depend on where the images lie.

  bool scaled_embedding = false, logit_softcap = false;
  bool multipliers = false;  ///< Granite scales each branch, and its logits.
  bool fp32_logits = false;
  bool scaled_layers = false;  ///< Gemma 4 scales each layer's output.
  /// Gemma 4 looks up one more embedding for each layer, of this width.
  Count per_layer_width = 0, per_layer_vocabulary = 0;

  std::vector<DecoderLayerKind> kinds;  ///< One per layer; empty: all slide if there is a window.
  ExpertOptions experts;
  DeltaNetOptions delta_net;
  MambaOptions mamba;
};

/// Overrides `defaults` with the keys that the whole family spells alike: the sizes, `head_dim`,
/// `hidden_act`, `tie_word_embeddings`, `attention_dropout` and the labels.
Decoder read_decoder(const Config& config, Decoder defaults);

/// With the sizes that were left at 0, and a kind for every layer.
Decoder completed(Decoder decoder);

/// Fills in every fact but the architecture's name. A `tower` has been registered under `root`.
std::unique_ptr<Net> build_decoder(const Scope& root, const Decoder& decoder,
                                   std::unique_ptr<Tower> tower = nullptr);

}  // namespace shardsim::model
