// The pre-norm, rotary, gated-MLP decoder that Llama's relatives share.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "sim/model/config.hpp"
#include "sim/model/net.hpp"
#include "sim/model/nn/experts.hpp"
#include "sim/model/nn/norm.hpp"

namespace shardsim::model {

/// DeepSeek's multi-head latent attention.
struct LatentAttention {
  Count q_rank = 0;  ///< 0: queries are projected directly.
  Count kv_rank = 0;
  Count rope_size = 0, nope_size = 0, value_size = 0;
  bool keeps_dtype = false;  ///< DeepSeek-V2 casts back after it rotates.
};

struct DecoderLayerKind {
  bool sliding = false;  ///< Attends within `Decoder::window`.
  bool sparse = false;   ///< Has `Decoder::experts` in place of the MLP.
};

struct Decoder {
  Count vocabulary = 0, hidden = 0, intermediate = 0;
  int layers = 0;
  Count heads = 0;
  Count kv_heads = 0;   ///< 0: as many as `heads`.
  Count head_size = 0;  ///< 0: hidden / heads.
  Activation activation = Activation::silu;
  bool tied = false;
  double attention_dropout = 0, residual_dropout = 0;
  Count labels = 2;

  bool qkv_bias = false, output_bias = false, mlp_bias = false;
  NormKind norm = NormKind::rms;
  bool qk_norm = false;            ///< Over each head of the queries and keys.
  bool sandwich_norms = false;     ///< Gemma 2: a norm after attention and after the MLP too.
  bool fused_projections = false;  ///< Phi-3: `qkv_proj` and `gate_up_proj`.
  bool scaled_embedding = false;
  bool attention_softcap = false, logit_softcap = false;
  double rotary_fraction = 1;
  bool rotary_per_kind = false;  ///< Gemma 3: sliding layers have angles of their own.

  Count window = 0;
  bool mask_per_kind = false;  ///< The full causal mask is built even if every layer slides.
  std::vector<DecoderLayerKind> kinds;  ///< One per layer; empty: all slide if there is a window.
  std::optional<LatentAttention> latent;
  ExpertOptions experts;
};

/// Overrides `defaults` with the keys that the whole family spells alike: the sizes, `head_dim`,
/// `hidden_act`, `tie_word_embeddings`, `attention_dropout` and the labels.
Decoder read_decoder(const Config& config, Decoder defaults);

/// Fills in every fact but the architecture's name.
std::unique_ptr<Net> build_decoder(const Scope& root, const Decoder& decoder);

}  // namespace shardsim::model
