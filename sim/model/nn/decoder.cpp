#include "sim/model/nn/decoder.hpp"

#include <algorithm>
#include <array>

#include "sim/model/nn/decoder_layer.hpp"
#include "sim/model/nn/embedding.hpp"
#include "sim/model/nn/head.hpp"
#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/extras.hpp"

namespace shardsim::model {
namespace {

/// LlamaModel under one of its heads, perhaps behind a vision tower.
class DecoderNetwork final : public Net {
 public:
  DecoderNetwork(const Scope& root, Decoder decoder, std::unique_ptr<Tower> tower)
      : d_(std::move(decoder)), tower_(std::move(tower)) {
    if (d_.attention_softcap && root.scenario().behaviours.sdpa_refuses_softcap)
      fall_back_to_eager(root, true);
    const Scope body = root.child(tower_ ? "model.language_model" : "model");
    body_ = body.id();
    embedding_ =
        Embedding(body, "embed_tokens", d_.vocabulary, d_.hidden, Embedding::Kind::vocabulary);
    if (d_.scaled_embedding) body.buffer(size_of(Dtype::fp32));
    if (d_.per_layer_width > 0) add_per_layer_embedding(body);
    layers_ = add_layers(body, "layers", d_,
                         tower_ && root.workload().images ? tower_->deep_features + 1 : 0);
    norm_ = Norm(body, "norm", d_.hidden, d_.norm);
    add_rotaries(body);
    head_ = TaskHead(root, root.choose_head(Head::causal_lm),
                     {.hidden = d_.hidden,
                      .vocabulary = d_.vocabulary,
                      .labels = d_.labels,
                      .tied = d_.tied ? embedding_.weight() : no<ParamId>,
                      .softcap = d_.logit_softcap,
                      .scaled = d_.multipliers,
                      .fp32 = d_.fp32_logits,
                      .llama_style = true});
  }

  Output forward(Trace& trace) const override {
    ImageFeatures images;
    const Tensor hidden = hidden_states(trace, images);
    return head_(hidden);
  }

 private:
  void add_per_layer_embedding(const Scope& body) {
    const Count width = d_.layers * d_.per_layer_width;
    per_layer_embedding_ = Embedding(body, "embed_tokens_per_layer", d_.per_layer_vocabulary, width,
                                     Embedding::Kind::vocabulary);
    per_layer_projection_ =
        Linear(body, "per_layer_model_projection", d_.hidden, {Role::none, width});
    per_layer_norm_ = Norm(body, "per_layer_projection_norm", d_.per_layer_width, d_.norm);
  }

  void add_rotaries(const Scope& body) {
    std::array<Count, 2> head_size{};  // Of the layers that rotate, by whether they slide.
    for (const DecoderLayerKind& kind : d_.kinds) {
      if (kind.mixer != Mixer::attention) continue;
      has_kind_[kind.sliding] = true;
      if (kind.rotates) head_size[kind.sliding] = kind.head_size;
    }
    const auto features = [&](Count size) {
      const auto rotated = static_cast<Count>(static_cast<double>(size) * d_.rotary_fraction);
      return d_.latent ? d_.latent->rope_size : std::max<Count>(rotated, 1);
    };
    if (const Count size = head_size[0] > 0 ? head_size[0] : head_size[1]; size > 0)
      rotary_ = Rotary(body, "rotary_emb", features(size));
    if (d_.rotary_per_kind && head_size[0] > 0 && head_size[1] > 0)
      sliding_rotary_ = Rotary(body, "rotary_emb_local", features(head_size[1]));
  }

  /// Puts the images' features in the place of their tokens.
  Tensor with_images(const Tensor& embedded, ImageFeatures& images) const {
    Trace& trace = embedded.trace();
    {
      const Override whole(trace.modes.in_tower, true);
      const Override unsplit(trace.sequence_split, false);
      images = tower_->encode(trace, trace.batch() * trace.workload().images->per_sample);
    }
    const Tensor rows = to(cat({&images.rows}, 1), embedded.dtype);
    trace.host_sync();  // It checks that there are as many features as tokens.
    images.held.push_back(rows);
    return masked_scatter(embedded, rows);
  }

  /// Gemma4TextModel.project_per_layer_inputs
  Tensor per_layer_inputs(const Tensor& ids, const Tensor& embedded) const {
    const Shape shape{embedded.size(0), embedded.size(1), d_.layers, d_.per_layer_width};
    const Tensor looked_up = reshape(per_layer_embedding_(ids, true), shape);
    Tensor y = scale(per_layer_projection_(embedded));
    y = per_layer_norm_(reshape(y, shape));
    return scale(y + looked_up);
  }

  /// By whether a layer slides.
  std::array<LayerInputs, 2> layer_inputs(Trace& trace, Dtype dtype, bool has_images) const {
    std::array<LayerInputs, 2> inputs;
    auto& [full, sliding] = inputs;
    full.positions = sliding.positions =
        filled(trace, {1, trace.tokens()}, Dtype::int64, "positions");
    const bool per_sample =
        tower_ && tower_->masks_images && (has_images || tower_->masks_text_too);
    if (has_kind_[0] || d_.mask_per_kind)
      full.mask = attention_mask(
          trace, dtype,
          {.per_sample = per_sample && !tower_->masks_only_windows, .from_positions = true});
    if (has_kind_[1])
      sliding.mask = attention_mask(
          trace, dtype, {.window = d_.window, .per_sample = per_sample, .from_positions = true});

    const Dtype of_angles = d_.rotation >= Rotation::fp32_angles ? Dtype::fp32 : dtype;
    const Count samples = d_.angles_per_sample ? trace.batch() : 1;
    if (rotary_) full.angles = rotary_(trace, of_angles, samples, trace.tokens());
    sliding.angles = sliding_rotary_ ? sliding_rotary_(trace, of_angles) : full.angles;
    if (d_.scaled_layers) full.shared_kv = sliding.shared_kv = std::make_shared<SharedKv>();
    return inputs;
  }

  Tensor hidden_states(Trace& trace, ImageFeatures& images) const {
    const bool has_images = tower_ && trace.workload().images && trace.pass() == 0;
    std::optional<Call> call;
    if (!has_images) call.emplace(trace, body_);
    const Tensor ids = trace.input({trace.batch(), trace.tokens()});
    Tensor embedded = embedding_(ids, d_.scaled_embedding || d_.multipliers);
    if (has_images) {
      embedded = with_images(embedded, images);
      call.emplace(trace, body_);
    }
    const Tensor per_layer = per_layer_embedding_ ? per_layer_inputs(ids, embedded) : Tensor{};
    std::array<LayerInputs, 2> inputs = layer_inputs(trace, embedded.dtype, has_images);
    inputs[0].per_layer = inputs[1].per_layer = per_layer;

    // transformers holds `inputs_embeds` to the end.
    Tensor x = trace.blueprint().megatron_core() ? std::move(embedded) : embedded;
    for (int i = 0; i < d_.layers; ++i) {
      x = layers_[i](x, inputs[d_.kinds[i].sliding]);
      if (i < std::ssize(images.deep)) x = masked_scatter(x, to(images.deep[i], x.dtype));
    }
    return norm_(x);
  }

  Decoder d_;
  std::unique_ptr<Tower> tower_;
  ModuleId body_{};
  std::array<bool, 2> has_kind_{};
  Embedding embedding_, per_layer_embedding_;
  Linear per_layer_projection_;
  std::vector<DecoderLayer> layers_;
  Norm norm_, per_layer_norm_;
  Rotary rotary_, sliding_rotary_;
  TaskHead head_;
};

}  // namespace

Decoder read_decoder(const Config& config, Decoder defaults) {
  Decoder d = std::move(defaults);
  d.vocabulary = config.count("vocab_size", d.vocabulary);
  d.hidden = config.count("hidden_size", d.hidden);
  d.intermediate = config.count("intermediate_size", d.intermediate);
  d.layers = config.layers("num_hidden_layers", d.layers);
  d.heads = config.count("num_attention_heads", d.heads);
  const bool grouped = d.kv_heads != 0 && !config.is_null("num_key_value_heads");
  d.kv_heads = config.count("num_key_value_heads", grouped ? d.kv_heads : d.heads);
  (void)config.divide(d.heads, d.kv_heads, "num_key_value_heads");
  d.head_size = config.count("head_dim", d.head_size);
  if (d.head_size == 0 && d.hidden < d.heads)
    (void)config.divide(d.hidden, d.heads, "num_attention_heads");
  d.activation = config.activation("hidden_act", d.activation);
  d.tied = config.flag("tie_word_embeddings", d.tied);
  d.attention_dropout = config.fraction("attention_dropout", d.attention_dropout);
  d.labels = config.labels();
  return d;
}

Decoder completed(Decoder d) {
  if (d.kv_heads == 0 || d.latent) d.kv_heads = d.heads;
  if (d.head_size == 0) d.head_size = d.hidden / d.heads;
  if (d.kinds.empty())
    d.kinds.assign(d.layers, {.sliding = d.window > 0,
                              .feed = d.experts.experts > 0 ? Feed::sparse : Feed::dense});
  ensure(std::ssize(d.kinds) == d.layers, "every layer has a kind");
  for (DecoderLayerKind& kind : d.kinds) {
    if (kind.head_size == 0) kind.head_size = d.head_size;
    if (kind.kv_heads == 0) kind.kv_heads = d.kv_heads;
    if (kind.intermediate == 0) kind.intermediate = d.intermediate;
  }
  return d;
}

std::unique_ptr<Net> build_decoder(const Scope& root, const Decoder& decoder,
                                   std::unique_ptr<Tower> tower) {
  Decoder d = completed(decoder);
  Facts& facts = root.facts();
  facts.hidden = d.hidden;
  facts.heads = d.heads;
  facts.kv_heads = d.kv_heads;
  facts.vocabulary = d.vocabulary;
  facts.takes_images = facts.image_tokens > 0;
  for (const DecoderLayerKind& kind : d.kinds) {
    if (kind.feed == Feed::sparse || kind.feed == Feed::both) facts.experts = d.experts.experts;
    facts.has_scans =
        facts.has_scans || kind.mixer == Mixer::delta_net || kind.mixer == Mixer::mamba;
  }
  if (root.scenario().strategy.pp > 1 && (d.per_layer_width > 0 || d.kinds.back().reuses_kv))
    facts.warnings.emplace_back(
        "strategy.pp: the time to pass each layer's embeddings, and shared keys and values, "
        "between stages is left out");
  return std::make_unique<DecoderNetwork>(root, std::move(d), std::move(tower));
}

}  // namespace shardsim::model
