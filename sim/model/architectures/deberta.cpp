// DeBERTa-v2 and v3: BERT whose scores also compare each token with relative positions.
#include "sim/base/text.hpp"
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"
#include "sim/model/architectures/transformer.hpp"
#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/extras.hpp"
#include "sim/model/ops/vision.hpp"

namespace shardsim::model {
namespace {

Sizes deberta_sizes(const Config& config) {
  return read_sizes(config, {.vocabulary = 128100,
                             .hidden = 1536,
                             .layers = 24,
                             .heads = 24,
                             .head_size = config.count("attention_head_size", 0),
                             .inner = config.count("intermediate_size", 6144),
                             .positions = config.flag("position_biased_input", true)
                                              ? config.count("max_position_embeddings", 512)
                                              : 0,
                             .activation = config.activation("hidden_act", Activation::gelu)});
}

/// Whether a list, or a text such as "p2c|c2p", has the word.
bool mentions(const Config& config, const char* key, std::string_view word) {
  const Value* value = config.find(key);
  return value != nullptr && lower_case(value->to_string()).find(word) != std::string::npos;
}

/// A size that -1 switches off.
Count size_or_none(const Config& config, const char* key) {
  const Value* value = config.find(key);
  return value != nullptr ? std::max<Count>(value->as_count(-1, Count{1} << 24), 0) : 0;
}

/// The rows of the table of relative positions; 0 without one.
Count relative_rows(const Config& config) {
  const Count limit = config.count("max_position_embeddings", 512);
  const Count buckets = size_or_none(config, "position_buckets"),
              farthest = size_or_none(config, "max_relative_positions");
  if (!config.flag("relative_attention", false)) return 0;
  return 2 * (buckets > 0 ? buckets : farthest > 0 ? farthest : limit);
}

class Deberta final : public Transformer {
 public:
  Deberta(const Scope& root, const Config& config)
      : Transformer(root, "deberta", config, deberta_sizes(config)),
        task_(choose_encoder_head(root)),
        bare_(root.workload().head == Head::usual &&
              mentions(config, "architectures", "debertav2model")),
        relative_rows_(relative_rows(config)),
        to_position_(relative_rows_ > 0 && mentions(config, "pos_att_type", "c2p")),
        from_position_(relative_rows_ > 0 && mentions(config, "pos_att_type", "p2c")),
        hidden_dropout_(config.fraction("hidden_dropout_prob", 0.1)),
        attention_dropout_(config.fraction("attention_probs_dropout_prob", 0.1)) {
    fall_back_to_eager(root, false);
    if (config.count("embedding_size", sizes_.hidden) != sizes_.hidden)
      throw InputError(config.where("embedding_size"),
                       "the built-in DeBERTa has none other than hidden_size; run `shardsim trace` "
                       "on this config");
    const Scope model = body(root);
    add_embeddings(model, config);
    const Count taps = config.count("conv_kernel_size", 0, 0);
    for (int number = 0; number < sizes_.layers; ++number) {
      const bool beside_conv = taps > 0 && number < 2;
      add_block(
          model.layer(fmt::format("encoder.layer.{}", number), beside_conv ? unique_layer : 0),
          config.flag("share_att_key", false));
    }
    if (taps > 0) add_convolution(model.child("encoder.conv"), config, taps);
    add_task(root, config);
  }

  Output forward(Trace& trace) const override {
    const Tensor hidden = encode(trace);
    if (bare_) return {mean(reshape(select(leave_sequence_split(hidden), 1), {-1}), 0)};
    if (task_ == Head::question_answering) return head_(hidden);
    Tensor x =
        dense_(task_ == Head::classification ? select(leave_sequence_split(hidden), 1) : hidden);
    x = activate(x, sizes_.activation);
    x = head_norm_ ? head_norm_(x) : dropout(x, hidden_dropout_);
    return head_(std::move(x));
  }

 private:
  struct Block {
    ModuleId id{}, attention{};
    Linear q, k, v, position_k, position_q, output, up, down;
    Norm after_attention, after_mlp;
  };
  /// What every layer reads.
  struct Shared {
    Tensor mask, distances, positions;
  };

  void add_embeddings(const Scope& model, const Config& config) {
    const auto table = [&](std::string_view name, Count rows) {
      return rows > 0 ? Embedding(model, name, rows, sizes_.hidden, Embedding::Kind::table)
                      : Embedding();
    };
    words_ = Embedding(model, "embeddings.word_embeddings", sizes_.vocabulary, sizes_.hidden,
                       Embedding::Kind::vocabulary);
    positions_ = table("embeddings.position_embeddings", sizes_.positions);
    types_ = table("embeddings.token_type_embeddings", config.count("type_vocab_size", 0, 0));
    embedding_norm_ = Norm(model, "embeddings.LayerNorm", sizes_.hidden, NormKind::layer);
    model.buffer(config.count("max_position_embeddings", 512) * size_of(Dtype::int64));

    const ParamId first = model.next_parameter();
    if (relative_rows_ > 0)
      relative_ = model.parameter("encoder.rel_embeddings.weight", {relative_rows_, sizes_.hidden});
    if (mentions(config, "norm_rel_ebd", "layer_norm"))
      relative_norm_ = Norm(model, "encoder.LayerNorm", sizes_.hidden, NormKind::layer);
    if (!to_position_ && !from_position_) model.leave_unused(first);
  }

  void add_block(const Scope& scope, bool shares_projections) {
    const LinearOptions linear{.bias = true};
    const Count hidden = sizes_.hidden;
    const Scope attention = scope.child("attention.self");
    Block& block = blocks_.emplace_back(Block{.id = scope.id(), .attention = attention.id()});
    block.position_q = block.q = Linear(attention, "query_proj", hidden, sizes_.query(), linear);
    block.position_k = block.k = Linear(attention, "key_proj", hidden, sizes_.key(), linear);
    block.v = Linear(attention, "value_proj", hidden, sizes_.value(), linear);
    const Slice heads{Role::column, sizes_.query().width, sizes_.head_size};
    if (!shares_projections && to_position_)
      block.position_k = Linear(attention, "pos_key_proj", hidden, heads, linear);
    if (!shares_projections && from_position_)
      block.position_q = Linear(attention, "pos_query_proj", hidden, heads, linear);
    block.output = Linear(scope, "attention.output.dense", heads.width, sizes_.output(), linear);
    block.after_attention = Norm(scope, "attention.output.LayerNorm", hidden, NormKind::layer);
    block.up = Linear(scope, "intermediate.dense", hidden, {Role::up_proj, sizes_.inner}, linear);
    block.down = Linear(scope, "output.dense", sizes_.inner, {Role::down_proj, hidden}, linear);
    block.after_mlp = Norm(scope, "output.LayerNorm", hidden, NormKind::layer);
  }

  void add_convolution(const Scope& scope, const Config& config, Count taps) {
    conv_id_ = scope.id();
    conv_groups_ = config.count("conv_groups", 1);
    conv_activation_ = config.activation("conv_act", Activation::tanh);
    conv_ = scope.parameter(
        "conv.weight",
        {sizes_.hidden, config.divide(sizes_.hidden, conv_groups_, "conv_groups"), taps});
    conv_bias_ = scope.parameter("conv.bias", {sizes_.hidden});
    conv_norm_ = Norm(scope, "LayerNorm", sizes_.hidden, NormKind::layer);
  }

  void add_task(const Scope& root, const Config& config) {
    if (bare_) {
      root.facts().head = Head::classification;
      root.facts().warnings.emplace_back(
          "the config names the encoder alone, so no head is simulated; set workload.head to the "
          "one that you train");
      return;
    }
    const bool predicts = task_ == Head::masked_lm;
    if (task_ != Head::question_answering)
      dense_ = Linear(root, predicts ? "cls.predictions.transform.dense" : "pooler.dense",
                      sizes_.hidden, {Role::none, sizes_.hidden}, {.bias = true});
    if (predicts)
      head_norm_ =
          Norm(root, "cls.predictions.transform.LayerNorm", sizes_.hidden, NormKind::layer);
    const bool tied = sizes_.tied || !config.flag("legacy", true);
    if (predicts && !tied)
      root.leave_unused(root.parameter("cls.predictions.bias", {sizes_.vocabulary}));
    head_ = TaskHead(root, task_,
                     {.hidden = sizes_.hidden,
                      .vocabulary = sizes_.vocabulary,
                      .labels = sizes_.labels,
                      .name = predicts ? "cls.predictions.decoder" : "classifier",
                      .tied = tied ? words_.weight() : no<ParamId>,
                      .bias = true,
                      .upcast = false});
  }

  [[nodiscard]] Tensor position_table(const Linear& projection, const Tensor& positions) const {
    Trace& trace = positions.trace();
    const Override whole(trace.sequence_split, false);
    const Tensor table = contiguous(split_heads(projection(positions), sizes_.head_size));
    return repeat_interleave(table, 0, trace.batch());
  }

  /// The scores of `tokens` against each relative position, picked for each pair of tokens.
  [[nodiscard]] static Tensor position_scores(const Tensor& tokens, const Tensor& table,
                                              const Shape& pairs) {
    const Tensor scores = matmul(tokens, transpose(table, 2, 3));
    const Tensor index =
        filled(tokens.trace(), {pairs[2], pairs[3]}, Dtype::int64, "relative positions");
    return gather(scores, expand(index, pairs));
  }

  /// disentangled_attention_bias. Shared projections make both tables, wanted or not.
  [[nodiscard]] Tensor relative_scores(const Block& block, const Tensor& q, const Tensor& k,
                                       const Tensor& positions, const Shape& pairs) const {
    const bool shared =
        block.position_q.id() == block.q.id() && block.position_k.id() == block.k.id();
    const Tensor queries =
        from_position_ || shared ? position_table(block.position_q, positions) : Tensor{};
    const Tensor keys =
        to_position_ || shared ? position_table(block.position_k, positions) : Tensor{};
    Tensor sum;
    const auto add = [&](const Tensor& picked) {
      const Tensor term = scale(picked);
      sum = sum ? add_in_place(sum, term) : offset(term);
      return picked;
    };
    const Tensor first = to_position_ ? add(position_scores(q, keys, pairs)) : Tensor{};
    if (from_position_) add(position_scores(k, queries, pairs));
    return sum;
  }

  [[nodiscard]] Tensor attention(const Block& block, const Tensor& x, const Shared& shared) const {
    const Call call(x.trace(), block.attention);
    auto [q, k, v] = project_heads(x, {&block.q, &block.k, &block.v}, sizes_.head_size);
    q = contiguous(q);
    for (Tensor* each : {&k, &v}) *each = all_gather(contiguous(*each), 2, Axis::context);
    Tensor scores = attention_scores(q, scale(k));
    Tensor relative;
    if (to_position_ || from_position_) {
      const Tensor positions = dropout(shared.positions, hidden_dropout_);
      relative = relative_scores(block, q, k, positions, scores.shape);
      scores = scores + relative;
    }
    const Tensor allowed = elementwise("attention mask", {&shared.mask}, Dtype::boolean);
    scores = masked_fill(scores, elementwise("attention mask", {&allowed}));
    Tensor weights = softmax(scores);
    return merge_heads(weigh_values(weights, v, attention_dropout_).output);
  }

  [[nodiscard]] Tensor close(const Linear& dense, const Norm& norm, const Tensor& input,
                             const Tensor& residual) const {
    const Tensor x = dropout(dense(input), hidden_dropout_);
    return norm(x + residual);
  }

  [[nodiscard]] Tensor run(const Block& block, const Tensor& input, const Shared& shared) const {
    const Tensor attended =
        close(block.output, block.after_attention, attention(block, input, shared), input);
    const Tensor x = activate(block.up(attended), sizes_.activation);
    return close(block.down, block.after_mlp, x, attended);
  }

  /// ConvLayer, which reads the embeddings and joins the first layer's output.
  [[nodiscard]] Tensor convolve(const Tensor& embedded, const Tensor& residual) const {
    Trace& trace = embedded.trace();
    const Call call(trace, conv_id_);
    Tensor x = contiguous(transpose(slice(embedded, 1, residual.size(1)), 1, 2));
    x = convolution(x, trace.parameter(conv_), trace.parameter(conv_bias_),
                    {.output = {x.size(2)}, .groups = conv_groups_});
    x = dropout(contiguous(transpose(x, 1, 2)), hidden_dropout_);
    x = activate(x, conv_activation_);
    return scale(conv_norm_(residual + x));
  }

  Tensor embed(Trace& trace) const {
    Tensor x = words_(token_ids(trace));
    if (positions_) x = x + positions_(trace.external({1, x.size(1)}, Dtype::int64));
    if (types_) x = x + types_(position_ids(x, trace.batch()));
    x = scale(embedding_norm_(x));  // By the mask.
    return dropout(x, hidden_dropout_);
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    std::vector<Tensor> states{embed(trace)};  // It collects every layer's output.
    const Shape pairs{trace.batch(), 1, trace.tokens(), key_length(trace)};
    Shared shared{.mask = filled(trace, pairs, Dtype::fp32, "attention mask"),
                  .positions = trace.parameter(relative_)};
    if (shared.positions) {
      shared.distances = filled(trace, pairs.with(0, 1), Dtype::int64, "relative positions");
      if (relative_norm_) shared.positions = relative_norm_(shared.positions);
      shared.positions = unsqueeze(shared.positions, 0);
    }
    for (const Block& block : blocks_) {
      Tensor x = run_layer(block.id, states.back(), [this, &block, shared](auto& input) {
        return run(block, input, shared);
      });
      if (conv_norm_ && states.size() == 1) x = convolve(states.front(), x);
      states.push_back(std::move(x));
    }
    return states.back();
  }

  Head task_;
  bool bare_;
  Count relative_rows_;
  bool to_position_, from_position_;  ///< "c2p" and "p2c"
  double hidden_dropout_, attention_dropout_;
  Embedding words_, positions_, types_;
  ParamId relative_ = no<ParamId>, conv_{}, conv_bias_{};
  ModuleId conv_id_{};
  Count conv_groups_ = 1;
  Activation conv_activation_ = Activation::tanh;
  Norm embedding_norm_, relative_norm_, conv_norm_, head_norm_;
  std::vector<Block> blocks_;
  Linear dense_;
};

}  // namespace

std::unique_ptr<Net> build_deberta(const Scope& root, const Config& config) {
  return std::make_unique<Deberta>(root, config);
}

}  // namespace shardsim::model
