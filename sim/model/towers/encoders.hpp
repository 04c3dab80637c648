// The image encoders that several vision-language models put a projector on.
#pragma once

#include "sim/model/nn/embedding.hpp"
#include "sim/model/towers/towers.hpp"

namespace shardsim::model {

/// CLIPVisionModel, SiglipVisionModel or PixtralVisionModel, as `vision.model_type` says. The first
/// two resize every image to one square. Pixtral keeps its shape, and lays the batch end to end.
class ImageEncoder {
 public:
  enum class Kind : std::uint8_t { clip, siglip, pixtral };

  /// `feature_layer` picks from the layers' outputs, as an index into `hidden_states` does.
  /// Without it, the final norm's output is used. Pixtral's sides are multiples of `merge` patches.
  ImageEncoder(const Scope& scope, const Config& vision, Kind usual, const Value* feature_layer,
               Count merge = 1);
  ImageEncoder(const ImageEncoder&) = delete;
  ImageEncoder& operator=(const ImageEncoder&) = delete;

  /// [images, patches, hidden], after CLIP's class token. What the output holds goes into `held`.
  Tensor operator()(Trace& trace, Count images, std::vector<Tensor>& held) const;

  [[nodiscard]] Count hidden() const { return layers_spec_.hidden; }
  [[nodiscard]] ImageSize grid() const { return grid_; }
  [[nodiscard]] Count tokens() const { return grid_.height * grid_.width + (kind_ == Kind::clip); }

 private:
  void add_embeddings(const Scope& scope, const Config& vision, Count merge);
  void add_pooling_head(const Scope& scope) const;
  Tensor embed(Trace& trace, Count images, LayerInputs& inputs) const;

  Kind kind_;
  Decoder layers_spec_;
  ModuleId id_;
  ImageSize grid_;
  Count used_layers_ = 0;
  bool normed_ = false;
  PatchEmbedding patches_;
  ParamId class_token_ = no<ParamId>;
  Embedding positions_;
  Rotary rotary_;
  Norm before_, after_;
  std::vector<DecoderLayer> layers_;
};

}  // namespace shardsim::model
