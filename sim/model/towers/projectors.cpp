// Gemma 3, LLaVA and Mistral 3: an `ImageEncoder`, and a projector.
#include <algorithm>
#include <cmath>

#include "sim/model/ops/vision.hpp"
#include "sim/model/towers/encoders.hpp"
#include "sim/model/towers/towers.hpp"

namespace shardsim::model {
namespace {

/// It averages squares of patches down to a fixed number of tokens.
class Gemma3Tower final : public Tower {
 public:
  Gemma3Tower(const Scope& root, const Config& config, Count hidden)
      : encoder_(add_encoder(root, "model.vision_tower"), config.section("vision_config"),
                 ImageEncoder::Kind::siglip, nullptr) {
    const auto wanted = static_cast<Count>(
        std::sqrt(static_cast<double>(config.count("mm_tokens_per_image", 256))));
    const Count patches = encoder_.grid().height;
    side_ = patches / std::max<Count>(patches / wanted, 1);
    root.facts().image_tokens = side_ * side_;
    masks_images = true;
    const Scope scope = add_projector(root, "model.multi_modal_projector");
    id_ = scope.id();
    weight_ = scope.parameter("mm_input_projection_weight", {encoder_.hidden(), hidden});
    norm_ = Norm(scope, "mm_soft_emb_norm", encoder_.hidden(), NormKind::rms_gemma);
  }

  ImageFeatures encode(Trace& trace, Count images) const override {
    ImageFeatures features;
    const Tensor encoded = encoder_(trace, images, features.held);
    const Call call(trace, id_);
    const Tensor squares = contiguous(transpose(encoded, 1, 2));
    Tensor x = avg_pool(squares, squares.shape.with(2, side_ * side_));
    x = norm_(transpose(x, 1, 2));
    x = to(matmul(x, trace.parameter(weight_)), encoded.dtype);
    features.rows = reshape(x, {1, -1, x.size(2)});
    return features;
  }

 private:
  ImageEncoder encoder_;
  Count side_ = 0;
  ModuleId id_{};
  ParamId weight_{};
  Norm norm_;
};

struct ProjectorDefaults {
  ImageEncoder::Kind encoder;
  Value feature_layer;
  bool bias = false;
  bool merges = false;  ///< Mistral 3 first normalises the patches, and merges each 2 x 2.
};

/// Two linear layers on the output of one of the encoder's layers.
class LlavaTower final : public Tower {
 public:
  LlavaTower(const Scope& root, const Config& config, const Config& vision, Count hidden,
             const ProjectorDefaults& defaults)
      : merge_(defaults.merges ? config.count("spatial_merge_size", 2) : 1),
        encoder_(add_encoder(root, "model.vision_tower"), vision, defaults.encoder,
                 config.find("vision_feature_layer") ? config.find("vision_feature_layer")
                                                     : &defaults.feature_layer,
                 merge_),
        activation_(config.activation("projector_hidden_act", Activation::gelu)) {
    const bool drops_first =
        !defaults.merges && config.text("vision_feature_select_strategy", "default") == "default";
    patches_ =
        std::max<Count>((encoder_.tokens() - drops_first) / (merge_ * merge_), 1) * merge_ * merge_;
    if (patches_ > encoder_.tokens())
      throw InputError(config.where("spatial_merge_size"),
                       "an image has only {} patches to merge; lower this", encoder_.tokens());
    root.facts().image_tokens = patches_ / (merge_ * merge_);

    const Scope scope = add_projector(root, "model.multi_modal_projector");
    const Count width = encoder_.hidden();
    id_ = scope.id();
    if (defaults.merges) {
      norm_ = Norm(scope, "norm", width, NormKind::rms);
      merger_ =
          Linear(scope, "patch_merger.merging_layer", width * merge_ * merge_, {Role::none, width});
    }
    const LinearOptions linear{.bias = config.flag("multimodal_projector_bias", defaults.bias)};
    first_ = Linear(scope, "linear_1", width, {Role::none, hidden}, linear);
    second_ = Linear(scope, "linear_2", hidden, {Role::none, hidden}, linear);
  }

  ImageFeatures encode(Trace& trace, Count images) const override {
    ImageFeatures features;
    Tensor x = slice(encoder_(trace, images, features.held), 1, patches_);
    const Call call(trace, id_);
    if (merger_) {
      x = norm_(x);
      x = clone(clone(x));  // `unfold`, and `cat`
      x = merger_(reshape(x, {1, -1, x.size(2) * merge_ * merge_}));
    }
    x = first_(x);
    x = activate(x, activation_);
    x = second_(x);
    features.rows = reshape(x, {1, -1, x.size(2)});
    return features;
  }

 private:
  Count merge_, patches_ = 0;
  ImageEncoder encoder_;
  Activation activation_;
  ModuleId id_{};
  Norm norm_;
  Linear merger_, first_, second_;
};

/// The config's `vision_config`, or without one the encoder that transformers then builds.
Config vision_or(const Config& config, Count image_size) {
  Config vision = config.section("vision_config");
  if (config.find("vision_config") != nullptr) return vision;
  for (const auto& [key, size] : {std::pair<const char*, Count>{"hidden_size", 1024},
                                  {"intermediate_size", 4096},
                                  {"num_hidden_layers", 24},
                                  {"num_attention_heads", 16},
                                  {"patch_size", 14},
                                  {"image_size", image_size}})
    vision = vision.with(key, Value::integer(size));
  return vision;
}

}  // namespace

std::unique_ptr<Tower> build_gemma3_tower(const Scope& root, const Config& config, Count hidden) {
  return std::make_unique<Gemma3Tower>(root, config, hidden);
}

std::unique_ptr<Tower> build_llava_tower(const Scope& root, const Config& config, Count hidden) {
  return std::make_unique<LlavaTower>(
      root, config, vision_or(config, 336), hidden,
      ProjectorDefaults{
          .encoder = ImageEncoder::Kind::clip, .feature_layer = Value::integer(-2), .bias = true});
}

std::unique_ptr<Tower> build_mistral3_tower(const Scope& root, const Config& config, Count hidden) {
  return std::make_unique<LlavaTower>(root, config, vision_or(config, 1540), hidden,
                                      ProjectorDefaults{.encoder = ImageEncoder::Kind::pixtral,
                                                        .feature_layer = Value::integer(-1),
                                                        .merges = true});
}

}  // namespace shardsim::model
