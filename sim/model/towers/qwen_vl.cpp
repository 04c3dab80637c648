// The towers of Qwen2-VL to Qwen3.5. They take images at their own size, lay the patches of the
// whole batch end to end, and merge each 2 x 2 into one token.
#include <algorithm>
#include <cmath>

#include "sim/model/nn/embedding.hpp"
#include "sim/model/towers/towers.hpp"

namespace shardsim::model {
namespace {

/// Where the generations differ.
struct QwenVision {
  Decoder layers;
  Count patch = 14;
  Count window = 0;                ///< Qwen2.5-VL attends within squares of this many pixels,
  std::vector<Count> full_layers;  ///< but for these layers.
  Count positions = 0;             ///< Qwen3-VL also has learned ones,
  std::vector<Count> deep_layers;  ///< and passes these layers' outputs on too.
};

std::vector<Count> layer_numbers(const Config& vision, const char* key,
                                 std::vector<Count> numbers) {
  if (const Value* listed = vision.find(key)) {
    numbers.clear();
    for (const Value& item : listed->items()) numbers.push_back(item.as_count(0, Count{1} << 24));
  }
  return numbers;
}

Decoder qwen_layers(const Config& vision, const Decoder& sizes, const MlpNames& mlp) {
  Decoder d = read_vit_layers(vision, sizes);
  d.names = {.attention = "attn",
             .qkv = "qkv",
             .output = "proj",
             .mlp = mlp,
             .before_mixer = "norm1",
             .before_mlp = "norm2"};
  d.rotation = Rotation::fp32;
  return d;
}

class PatchMerger {
 public:
  PatchMerger() = default;
  /// `norm_width` is one patch's features, or those of the merged ones.
  PatchMerger(const Scope& scope, const QwenVision& vision, Count norm_width, Count merged,
              Count out)
      : id_(scope.id()), norm_width_(norm_width), merged_(merged) {
    const bool third = vision.positions > 0;
    norm_ = Norm(scope, third ? "norm" : "ln_q", norm_width, vision.layers.norm);
    first_ =
        Linear(scope, third ? "linear_fc1" : "mlp.0", merged, {Role::none, merged}, {.bias = true});
    second_ =
        Linear(scope, third ? "linear_fc2" : "mlp.2", merged, {Role::none, out}, {.bias = true});
  }

  Tensor operator()(const Tensor& x) const {
    const Call call(x.trace(), id_);
    Tensor y = reshape(norm_(reshape(x, {1, -1, norm_width_})), {1, -1, merged_});
    y = first_(y);
    y = activate(y, Activation::gelu);
    return second_(y);
  }

 private:
  ModuleId id_{};
  Count norm_width_ = 0, merged_ = 0;
  Norm norm_;
  Linear first_, second_;
};

class QwenTower final : public Tower {
 public:
  QwenTower(const Scope& root, const Config& config, QwenVision vision, Count out)
      : v_(std::move(vision)), merge_(config.count("spatial_merge_size", 2)) {
    const Count hidden = v_.layers.hidden, merged = Shape{hidden, merge_, merge_}.elements();
    v_.patch = config.count("patch_size", v_.patch);
    // smart_resize rounds each side to whole tokens.
    const Count side = v_.patch * merge_;
    const ImageSize pixels = image_size(root, 16 * side);
    const auto tokens = [side](Count length) {  // A half goes to the even number, as in Python.
      return std::max<Count>(std::llrint(static_cast<double>(length) / static_cast<double>(side)),
                             1);
    };
    tokens_ = {tokens(pixels.height), tokens(pixels.width)};
    root.facts().image_tokens = tokens_.height * tokens_.width;

    const Scope scope = add_encoder(root, "model.visual");
    id_ = scope.id();
    const Shape patch{config.count({"in_channels", "in_chans"}, 3),
                      config.count("temporal_patch_size", 2), v_.patch, v_.patch};
    patches_ =
        PatchEmbedding(scope, "patch_embed.proj", patch.elements(), hidden, v_.positions > 0);
    if (v_.positions > 0)
      positions_ = Embedding(scope, "pos_embed", v_.positions, hidden, Embedding::Kind::table);
    rotary_ = Rotary(scope, "rotary_emb", v_.layers.head_size);
    layers_ = add_layers(scope, "blocks", v_.layers);
    merger_ = PatchMerger(scope.child("merger"), v_, hidden, merged, out);
    for (const Count layer : v_.deep_layers) {
      const ParamId first = scope.next_parameter();
      deep_mergers_.emplace_back(
          scope.child(fmt::format("deepstack_merger_list.{}", deep_mergers_.size())), v_, merged,
          merged, out);
      if (layer >= v_.layers.layers) scope.leave_unused(first);
      deep_features += layer < v_.layers.layers;
    }
  }

  ImageFeatures encode(Trace& trace, Count images) const override {
    const Call call(trace, id_);
    const Count each = Shape{tokens_.height, tokens_.width, merge_, merge_}.elements();
    const Count patches = Shape::product(images, each);
    Tensor x = patches_(trace, 1, patches);
    if (!positions_) x = enable_input_gradient(std::move(x));  // Qwen3-VL does not name this layer.
    if (v_.window > 0) x = clone(x);                           // Into the order of the windows.
    if (positions_) x = x + to(interpolated_positions(trace, patches), x.dtype);

    LayerInputs whole{.angles = rotary_(trace, Dtype::fp32, 1, patches),
                      .segments = {{images, each}}};
    LayerInputs windowed = whole;
    if (v_.window > 0) windowed.segments = windows(images);
    ImageFeatures features;
    for (Count i = 0; i < v_.layers.layers; ++i) {
      x = layers_[i](x, std::ranges::count(v_.full_layers, i) > 0 ? whole : windowed);
      if (const auto deep = std::ranges::find(v_.deep_layers, i); deep != v_.deep_layers.end()) {
        features.held.push_back(deep_mergers_[deep - v_.deep_layers.begin()](x));
        features.deep.push_back(clone(features.held.back()));
      }
    }
    features.rows = merger_(x);
    if (v_.window > 0) features.rows = clone(features.rows);
    features.held.push_back(x);
    return features;
  }

 private:
  /// A weighted sum of four rows of the table for each patch.
  Tensor interpolated_positions(Trace& trace, Count patches) const {
    const Tensor corners = positions_(filled(trace, {patches, 4}, Dtype::int64, "position ids"));
    const Tensor weighted =
        corners * filled(trace, {patches, 4, 1}, Dtype::fp32, "position weights");
    return reshape(sum(weighted, 1), {1, patches, -1});
  }

  /// Whole windows, and the smaller ones along the right and bottom edges.
  [[nodiscard]] std::vector<Segments> windows(Count images) const {
    const Count side = std::max<Count>(v_.window / merge_ / v_.patch, 1);
    const auto cuts = [&](Count tokens) {
      return std::array<Segments, 2>{{{tokens / side, side}, {1, tokens % side}}};
    };
    std::vector<Segments> all;
    for (const Segments& down : cuts(tokens_.height)) {
      for (const Segments& across : cuts(tokens_.width)) {
        const Segments some{images * down.count * across.count,
                            down.length * across.length * merge_ * merge_};
        if (some.count > 0 && some.length > 0) all.push_back(some);
      }
    }
    return all;
  }

  QwenVision v_;
  Count merge_;
  ImageSize tokens_;
  ModuleId id_{};
  PatchEmbedding patches_;
  Embedding positions_;
  Rotary rotary_;
  std::vector<DecoderLayer> layers_;
  PatchMerger merger_;
  std::vector<PatchMerger> deep_mergers_;
};

/// The merger's width, which the language model must have too.
Count merged_width(const Config& vision, const char* key, Count hidden) {
  if (vision.count(key, 3584) != hidden)
    throw InputError(vision.where(key),
                     "the images' features must be as wide as the language model; set it to {}",
                     hidden);
  return hidden;
}

std::unique_ptr<Tower> build_third(const Scope& root, const Config& config, Count hidden,
                                   bool deep) {
  const Config vision = config.section("vision_config");
  QwenVision third{.layers = qwen_layers(vision,
                                         {.hidden = 1152,
                                          .intermediate = 4304,
                                          .layers = 27,
                                          .heads = 16,
                                          .activation = Activation::gelu},
                                         {.gate = "", .up = "linear_fc1", .down = "linear_fc2"}),
                   .patch = 16,
                   .positions = vision.count("num_position_embeddings", 2304)};
  if (deep) third.deep_layers = layer_numbers(vision, "deepstack_visual_indexes", {8, 16, 24});
  return std::make_unique<QwenTower>(root, vision, std::move(third),
                                     merged_width(vision, "out_hidden_size", hidden));
}

}  // namespace

std::unique_ptr<Tower> build_qwen2_vl_tower(const Scope& root, const Config& config, Count hidden) {
  const Config vision = config.section("vision_config");
  // Its `hidden_size` is the merger's.
  const Count width = vision.count("embed_dim", 1280);
  const Config layers = vision.with("embed_dim", Value::integer(width));
  const Decoder sizes{.intermediate = width * vision.count("mlp_ratio", 4),
                      .layers = 32,
                      .heads = 16,
                      .activation = Activation::quick_gelu};
  return std::make_unique<QwenTower>(
      root, vision,
      QwenVision{qwen_layers(layers, sizes, {.gate = "", .up = "fc1", .down = "fc2"})},
      merged_width(vision, "hidden_size", hidden));
}

std::unique_ptr<Tower> build_qwen2_5_vl_tower(const Scope& root, const Config& config,
                                              Count hidden) {
  const Config vision = config.section("vision_config");
  QwenVision windowed{
      .layers = qwen_layers(vision,
                            {.hidden = 3584, .intermediate = 3420, .layers = 32, .heads = 16}, {}),
      .window = vision.count("window_size", 112),
      .full_layers = layer_numbers(vision, "fullatt_block_indexes", {7, 15, 23, 31})};
  windowed.layers.norm = NormKind::rms;
  return std::make_unique<QwenTower>(root, vision, std::move(windowed),
                                     merged_width(vision, "out_hidden_size", hidden));
}

std::unique_ptr<Tower> build_qwen3_vl_tower(const Scope& root, const Config& config, Count hidden) {
  return build_third(root, config, hidden, true);
}

std::unique_ptr<Tower> build_qwen3_5_tower(const Scope& root, const Config& config, Count hidden) {
  return build_third(root, config, hidden, false);
}

}  // namespace shardsim::model
