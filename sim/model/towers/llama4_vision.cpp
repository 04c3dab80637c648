// Llama 4 cuts an image into tiles, adds a small view of the whole, and encodes each apart.
#include <algorithm>

#include "sim/model/nn/embedding.hpp"
#include "sim/model/towers/towers.hpp"

namespace shardsim::model {
namespace {

class Llama4Tower final : public Tower {
 public:
  Llama4Tower(const Scope& root, const Config& vision, Count hidden)
      : d_(read_vit_layers(vision,
                           {.hidden = 768, .intermediate = 5632, .layers = 34, .heads = 16})) {
    d_.names = {.mlp = d_.names.mlp};
    d_.activation = Activation::gelu;
    d_.rotation = Rotation::complex;
    d_.fp32_softmax = false;
    const Count patch = vision.count("patch_size", 14),
                side = vision.count("image_size", 448, patch);
    pixels_ = Shape{vision.count("num_channels", 3), patch, patch}.elements();
    patches_ = (side / patch) * (side / patch);
    // The adapter takes as many patches together as make up the MLP's width.
    (void)vision.find("pixel_shuffle_ratio");
    merged_ = vision.divide(d_.intermediate, d_.hidden, "hidden_size");
    constexpr Count most_tiles = 16;
    const ImageSize given = image_size(root, side);
    tiles_ = std::min(ceil_div(given.height, side) * ceil_div(given.width, side), most_tiles);
    if (tiles_ > 1) ++tiles_;
    root.facts().image_tokens = tiles_ * vision.divide(patches_, merged_, "intermediate_size");

    const Scope scope = add_encoder(root, "vision_model");
    id_ = scope.id();
    class_token_ = scope.parameter("class_embedding", {1, 1, d_.hidden});
    positions_ = scope.parameter("positional_embedding_vlm", {patches_ + 1, d_.hidden});
    scope.buffer((patches_ + 1) * d_.head_size * size_of(Dtype::fp32));
    embedding_ = Linear(scope, "patch_embedding.linear", pixels_, {Role::none, d_.hidden});
    before_ = Norm(scope, "layernorm_pre", d_.hidden, NormKind::layer);
    layers_ = add_layers(scope, "model.layers", d_);
    after_ = Norm(scope, "layernorm_post", d_.hidden, NormKind::layer);
    const Count width = vision.count("projector_output_dim", 4096);
    for (const auto& [key, usual] : {std::pair<const char*, Count>{"projector_input_dim", 4096},
                                     {"vision_output_dim", 7680}}) {
      if (vision.count(key, usual) != width)
        throw InputError(
            vision.where(key),
            "the adapter's layers do not fit each other; set it to projector_output_dim, {}",
            width);
    }
    first_ = Linear(scope, "vision_adapter.mlp.fc1", d_.intermediate, {Role::none, width});
    second_ = Linear(scope, "vision_adapter.mlp.fc2", width, {Role::none, width});
    projector_ = Linear(add_projector(root, "multi_modal_projector"), "linear_1", width,
                        {Role::none, hidden});
  }

  ImageFeatures encode(Trace& trace, Count images) const override {
    const Tensor encoded = encode_tiles(trace, images * tiles_);
    const Tensor rows = projector_(encoded);
    return {.rows = reshape(rows, {1, -1, rows.size(2)}), .held = {encoded}};
  }

 private:
  Tensor encode_tiles(Trace& trace, Count tiles) const {
    const Call call(trace, id_);
    Tensor x = clone(trace.real_input({tiles, patches_, pixels_}));  // `unfold`
    x = enable_input_gradient(embedding_(x));
    const Tensor token = expand(trace.parameter(class_token_), {tiles, 1, d_.hidden});
    x = cat({&x, &token}, 1);
    x = x + trace.parameter(positions_);
    x = before_(x);
    const Tensor angles = trace.external({patches_ + 1, d_.head_size}, Dtype::fp32);
    for (const DecoderLayer& layer : layers_) x = layer(x, {.angles = {angles, angles}});

    const Tensor last = x;
    x = slice(after_(x), 1, patches_);
    x = reshape(clone(contiguous(x)), {tiles, patches_ / merged_, -1});  // pixel_shuffle
    x = activate(first_(x), Activation::gelu);
    return activate(second_(x), Activation::gelu);
  }

  Decoder d_;
  Count pixels_ = 0, patches_ = 0, merged_ = 0, tiles_ = 0;
  ModuleId id_{};
  ParamId class_token_{}, positions_{};
  Linear embedding_, first_, second_, projector_;
  Norm before_, after_;
  std::vector<DecoderLayer> layers_;
};

}  // namespace

std::unique_ptr<Tower> build_llama4_tower(const Scope& root, const Config& config, Count hidden) {
  return std::make_unique<Llama4Tower>(root, config.section("vision_config"), hidden);
}

}  // namespace shardsim::model
