// Gemma 4 resizes an image to fill a budget of tokens, and pads it to that budget. So an image's
// size changes its tokens a little, and the encoder's work not at all.
#include <algorithm>
#include <cmath>

#include "sim/model/towers/towers.hpp"

namespace shardsim::model {
namespace {

/// The tokens of the largest image of the workload's shape that stays within `budget`.
Count tokens_within(const Scope& root, Count budget) {
  const ImageSize given = image_size(root, 1);
  const double shape = static_cast<double>(given.height) / static_cast<double>(given.width);
  const auto side = [&](double stretch) {
    return std::clamp<Count>(static_cast<Count>(std::sqrt(static_cast<double>(budget) * stretch)),
                             1, budget);
  };
  return std::min(side(shape) * side(1 / shape), budget);
}

/// Gemma4MultimodalEmbedder
struct Embedder {
  Embedder() = default;
  Embedder(const Scope& scope, Count in, Count hidden)
      : id(scope.id()),
        norm(scope, "embedding_pre_projection_norm", in, NormKind::rms_plain),
        projection(scope, "embedding_projection", in, {Role::none, hidden}) {}

  Tensor operator()(const Tensor& x) const {
    const Call call(x.trace(), id);
    return projection(norm(x));
  }

  ModuleId id{};
  Norm norm;
  Linear projection;
};

bool attends_both_ways(const Config& config, std::string_view usual) {
  const Config text = config.section("text_config");
  return !text.is_null("use_bidirectional_attention") &&
         text.text("use_bidirectional_attention", usual) == "vision";
}

class Gemma4Tower final : public Tower {
 public:
  Gemma4Tower(const Scope& root, const Config& config, Count hidden) {
    const Config vision = config.section("vision_config");
    d_ = read_vit_layers(vision, {.hidden = 768,
                                  .intermediate = 3072,
                                  .layers = 16,
                                  .heads = 12,
                                  .kv_heads = vision.count("num_key_value_heads", 12),
                                  .head_size = vision.count("head_dim", 64),
                                  .activation = Activation::gelu});
    (void)vision.divide(d_.heads, d_.kv_heads, "num_key_value_heads");
    d_.names = sandwich_norms;
    d_.norm = NormKind::rms_olmo;
    d_.qk_norm = QkNorm::with_values;
    d_.qkv_bias = d_.output_bias = d_.mlp_bias = false;
    d_.clipped_linears = vision.flag("use_clipped_linears", false);
    d_.rotation = Rotation::joined;
    const Count patch = vision.count("patch_size", 16),
                pooled = vision.count("pooling_kernel_size", 3);
    pixels_ = Shape{3, patch, patch}.elements();
    budget_ = config.count("vision_soft_tokens_per_image", 280);
    patches_ = Shape::product(budget_, Shape::product(pooled, pooled));
    root.facts().image_tokens = tokens_ = tokens_within(root, budget_);
    masks_images = attends_both_ways(config, "");
    masks_only_windows = true;

    const Scope scope = add_encoder(root, "model.vision_tower");
    id_ = scope.id();
    positions_ = scope.parameter("patch_embedder.position_embedding_table",
                                 {2, vision.count("position_embedding_size", 10240), d_.hidden});
    embedding_ = Linear(scope, "patch_embedder.input_proj", pixels_, {Role::none, d_.hidden});
    rotary_ = Rotary(scope, "encoder.rotary_emb", d_.head_size);
    layers_ = add_layers(scope, "encoder.layers", d_);
    embedder_ = Embedder(add_projector(root, "model.embed_vision"), d_.hidden, hidden);
    if (config.find("audio_config") != nullptr)
      add_gemma4_audio(root, config.section("audio_config"), hidden);
  }

  ImageFeatures encode(Trace& trace, Count images) const override {
    const Tensor pooled = encode_and_pool(trace, images);
    return {.rows = embedder_(pooled), .held = {pooled}};
  }

 private:
  Tensor embed(Trace& trace, Count images) const {
    const Tensor pixels = scale(offset(trace.real_input({images, patches_, pixels_})));
    const Tensor x = embedding_(pixels);
    const Tensor ids = trace.input({images, patches_, 2});
    const auto along_one_side = [&] {
      return embedding(select(trace.parameter(positions_), 0), select(ids, 2));
    };
    Tensor position = along_one_side();
    position = position + along_one_side();
    return x + scale(position);
  }

  Tensor encode_and_pool(Trace& trace, Count images) const {
    const Call call(trace, id_);
    const Tensor embedded = embed(trace, images);
    LayerInputs inputs{.angles = rotary_(trace, embedded.dtype, images, patches_)};
    const bool eager = trace.workload().attention == Attention::eager;
    if (attention_reads_masks(trace) && (tokens_ < budget_ || eager)) {
      const Shape pairs{images, 1, patches_, patches_};
      inputs.mask =
          eager ? filled(trace, pairs, embedded.dtype, "attention mask")
                : expand(filled(trace, pairs.with(2, 1), Dtype::boolean, "attention mask"), pairs);
    }
    Tensor x = embedded;
    for (const DecoderLayer& layer : layers_) x = layer(x, inputs);

    // The pooling is a matmul with a one-hot matrix.
    const Tensor last = x;
    x = to(scale(x), Dtype::fp32);
    x = matmul(filled(trace, {images, budget_, patches_}, Dtype::fp32, "pooling weights"), x);
    x = contiguous(slice(scale(x), 1, tokens_));
    return reshape(to(x, embedded.dtype), {1, -1, d_.hidden});
  }

  Decoder d_;
  Count pixels_ = 0, budget_ = 0, patches_ = 0, tokens_ = 0;
  ModuleId id_{};
  ParamId positions_{};
  Linear embedding_;
  Rotary rotary_;
  std::vector<DecoderLayer> layers_;
  Embedder embedder_;
};

/// It has no encoder: large patches are projected straight into the language model.
class Gemma4UnifiedTower final : public Tower {
 public:
  Gemma4UnifiedTower(const Scope& root, const Config& config, Count hidden) {
    const Config vision = config.section("vision_config");
    const Count patch = vision.count("patch_size", 16) * vision.count("pooling_kernel_size", 3);
    const Count width = vision.count("mm_embed_dim", 3840);
    if (vision.count("output_proj_dims", 3840) != width)
      throw InputError(vision.where("output_proj_dims"), "set it to mm_embed_dim, {}", width);
    pixels_ = Shape{3, patch, patch}.elements();
    budget_ = vision.count("num_soft_tokens", 280);
    root.facts().image_tokens = tokens_ = tokens_within(root, budget_);
    masks_images = masks_text_too = attends_both_ways(config, "vision");

    const Scope scope = add_encoder(root, "model.embed_vision");
    id_ = scope.id();
    positions_ =
        scope.parameter("pos_embedding", {2 * vision.count("mm_posemb_size", 1120), width});
    before_ = Norm(scope, "patch_ln1", pixels_, NormKind::layer);
    embedding_ = Linear(scope, "patch_dense", pixels_, {Role::none, width}, {.bias = true});
    after_ = Norm(scope, "patch_ln2", width, NormKind::layer);
    after_positions_ = Norm(scope, "pos_norm", width, NormKind::layer);
    embedder_ = Embedder(scope.child("multimodal_embedder"), width, hidden);
    if (config.find("audio_config") == nullptr) return;
    const ParamId first = root.next_parameter();
    const Embedder audio(add_projector(root, "model.embed_audio"),
                         config.section("audio_config").count("audio_embed_dim", 640), hidden);
    root.leave_unused(first);
  }

  ImageFeatures encode(Trace& trace, Count images) const override {
    const Call call(trace, id_);
    Tensor x = before_(trace.real_input({images, budget_, pixels_}));
    x = after_(embedding_(x));
    const Tensor both =
        scale(embedding(trace.parameter(positions_), trace.input({images, budget_, 2})));
    x = after_positions_(x + reshape(sum(both, 2), x.shape));
    const Tensor rows = contiguous(slice(embedder_(x), 1, tokens_));
    return {.rows = reshape(rows, {1, -1, rows.size(2)}), .held = {x}};
  }

 private:
  Count pixels_ = 0, budget_ = 0, tokens_ = 0;
  ModuleId id_{};
  ParamId positions_{};
  Norm before_, after_, after_positions_;
  Linear embedding_;
  Embedder embedder_;
};

}  // namespace

std::unique_ptr<Tower> build_gemma4_tower(const Scope& root, const Config& config, Count hidden) {
  if (config.find("vision_config") != nullptr)
    return std::make_unique<Gemma4Tower>(root, config, hidden);
  if (config.find("audio_config") != nullptr)
    add_gemma4_audio(root, config.section("audio_config"), hidden);
  return nullptr;
}

std::unique_ptr<Tower> build_gemma4_unified_tower(const Scope& root, const Config& config,
                                                  Count hidden) {
  if (config.find("vision_config") == nullptr) return nullptr;
  return std::make_unique<Gemma4UnifiedTower>(root, config, hidden);
}

}  // namespace shardsim::model
