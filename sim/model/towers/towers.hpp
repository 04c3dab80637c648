// One builder for each kind of vision-language model. `config` is the outer one, and `hidden` the
// language model's width. Sizes of images follow each model's processor, with its defaults.
#pragma once

#include <memory>

#include "sim/model/nn/decoder_layer.hpp"

namespace shardsim::model {

using TowerBuilder = std::unique_ptr<Tower>(const Scope& root, const Config& config, Count hidden);
TowerBuilder build_qwen2_vl_tower, build_qwen2_5_vl_tower, build_qwen3_vl_tower,
    build_qwen3_5_tower;
TowerBuilder build_gemma3_tower, build_llava_tower, build_mistral3_tower, build_llama4_tower;
TowerBuilder build_gemma4_tower, build_gemma4_unified_tower;

/// Registers the weights of Gemma 4's audio encoder, which no workload runs.
void add_gemma4_audio(const Scope& root, const Config& audio, Count hidden);

// ----------------------------------------------------------------------- for writing a tower

/// The encoder, which `freeze_vision` freezes.
Scope add_encoder(const Scope& root, std::string_view name);
/// What joins it to the language model, which always trains.
Scope add_projector(const Scope& root, std::string_view name);

struct ImageSize {
  Count height = 0, width = 0;
};
/// The workload's, or a square of `usual` pixels a side.
ImageSize image_size(const Scope& scope, Count usual);

/// A ViT's layers, as CLIP has them: layer norms, biases, and an MLP without a gate. Reads the
/// sizes, `hidden_act` and `attention_dropout` over `defaults`.
Decoder read_vit_layers(const Config& vision, Decoder defaults);

/// A convolution whose kernel is as large as its stride.
class PatchEmbedding {
 public:
  PatchEmbedding() = default;
  /// `pixels` are the numbers in one patch.
  PatchEmbedding(const Scope& parent, std::string_view name, Count pixels, Count hidden, bool bias);

  /// Takes the images from the batch, and gives [images, patches, hidden].
  Tensor operator()(Trace& trace, Count images, Count patches) const;

 private:
  ModuleId id_{};
  ParamId weight_{}, bias_ = no<ParamId>;
  Count pixels_ = 0;
};

}  // namespace shardsim::model
