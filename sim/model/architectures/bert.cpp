// BERT, and RoBERTa, which counts positions for each sample and has other names in its heads.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/transformer.hpp"

namespace shardsim::model {
namespace {

/// RoBERTa's positions start after its padding index, 1.
constexpr Count roberta_offset = 2;

Sizes bert_sizes(const Config& config, bool roberta) {
  return read_sizes(config,
                    {.vocabulary = roberta ? 50265 : 30522,
                     .hidden = 768,
                     .layers = 12,
                     .heads = 12,
                     .inner = config.count("intermediate_size", 3072),
                     .positions = config.count("max_position_embeddings", 512, roberta_offset + 1),
                     .activation = config.activation("hidden_act", Activation::gelu)});
}

class Bert : public Transformer {
 public:
  Bert(const Scope& root, const Config& config, bool roberta)
      : Transformer(root, roberta ? "roberta" : "bert", config, bert_sizes(config, roberta)),
        roberta_(roberta),
        task_(root.choose_head(root.workload().mode == Mode::generate ? Head::causal_lm
                                                                      : Head::masked_lm)),
        causal_(config.flag("is_decoder", task_ == Head::causal_lm)),
        hidden_dropout_(config.fraction("hidden_dropout_prob", 0.1)),
        attention_dropout_(config.fraction("attention_probs_dropout_prob", 0.1)),
        classifier_dropout_(config.fraction("classifier_dropout", hidden_dropout_)) {
    if (roberta) root.facts().max_positions -= roberta_offset;
    const Scope model = body(root);
    add_embeddings(model.child("embeddings"), config.count("type_vocab_size", 2));
    for (int number = 0; number < sizes_.layers; ++number)
      add_block(model.layer(fmt::format("encoder.layer.{}", number), 0));
    add_task(root);
  }

  Output forward(Trace& trace) const override {
    const Tensor hidden = encode(trace);
    if (task_ == Head::question_answering) return head_(hidden);
    Tensor x;
    if (task_ == Head::classification) {
      x = dropout(select(hidden, 1), roberta_ ? classifier_dropout_ : 0);
      x = dense_(x);
      x = tanh(x);
      x = dropout(x, classifier_dropout_);
    } else {
      x = dense_(trace.generating() ? slice(hidden, 1, 1) : hidden);
      x = activate(x, roberta_ ? Activation::gelu : sizes_.activation);
      x = head_norm_(x);
    }
    return head_(std::move(x));
  }

 private:
  /// BertSelfOutput and BertOutput.
  struct Closing {
    ModuleId id{};
    Linear dense;
    Norm norm;
  };
  struct Block {
    ModuleId id{}, attention{};
    Linear q, k, v, intermediate;
    Closing attention_output, output;
  };

  void add_embeddings(const Scope& scope, Count token_types) {
    embeddings_id_ = scope.id();
    const auto add_positions = [&] {
      positions_ = Embedding(scope, "position_embeddings", sizes_.positions, sizes_.hidden,
                             Embedding::Kind::table);
    };
    words_ = Embedding(scope, "word_embeddings", sizes_.vocabulary, sizes_.hidden,
                       Embedding::Kind::vocabulary);
    if (!roberta_) add_positions();
    types_ = Embedding(scope, "token_type_embeddings", token_types, sizes_.hidden,
                       Embedding::Kind::table);
    embedding_norm_ = Norm(scope, "LayerNorm", sizes_.hidden, NormKind::layer);
    if (roberta_) add_positions();
    scope.buffer(sizes_.positions * size_of(Dtype::int64));  // position_ids
    scope.buffer(sizes_.positions * size_of(Dtype::int64));  // token_type_ids
  }

  [[nodiscard]] Closing add_closing(const Scope& scope, Count in, Role role) const {
    return {scope.id(), Linear(scope, "dense", in, {role, sizes_.hidden}, {.bias = true}),
            Norm(scope, "LayerNorm", sizes_.hidden, NormKind::layer)};
  }

  void add_block(const Scope& scope) {
    const LinearOptions linear{.bias = true};
    const Scope attention = scope.child("attention.self");
    Block& block = blocks_.emplace_back(Block{.id = scope.id(), .attention = attention.id()});
    block.q = Linear(attention, "query", sizes_.hidden, sizes_.query(), linear);
    block.k = Linear(attention, "key", sizes_.hidden, sizes_.key(), linear);
    block.v = Linear(attention, "value", sizes_.hidden, sizes_.value(), linear);
    block.attention_output =
        add_closing(scope.child("attention.output"), sizes_.hidden, Role::o_proj);
    block.intermediate =
        Linear(scope, "intermediate.dense", sizes_.hidden, {Role::up_proj, sizes_.inner}, linear);
    block.output = add_closing(scope.child("output"), sizes_.inner, Role::down_proj);
  }

  void add_task(const Scope& root) {
    const auto add_dense = [&](std::string_view name) {
      dense_ = Linear(root, name, sizes_.hidden, {Role::none, sizes_.hidden}, {.bias = true});
    };
    HeadOptions options{.hidden = sizes_.hidden,
                        .vocabulary = sizes_.vocabulary,
                        .labels = sizes_.labels,
                        .bias = true};
    if (task_ == Head::classification) {
      add_dense(roberta_ ? "classifier.dense" : "bert.pooler.dense");
      options.name = roberta_ ? "classifier.out_proj" : "classifier";
    } else if (task_ != Head::question_answering) {
      // The head registers a bias of its own, which is the decoder's only when weights are tied.
      if (!sizes_.tied)
        root.parameter(roberta_ ? "lm_head.bias" : "cls.predictions.bias", {sizes_.vocabulary});
      add_dense(roberta_ ? "lm_head.dense" : "cls.predictions.transform.dense");
      head_norm_ =
          Norm(root, roberta_ ? "lm_head.layer_norm" : "cls.predictions.transform.LayerNorm",
               sizes_.hidden, NormKind::layer);
      options.name = roberta_ ? "lm_head.decoder" : "cls.predictions.decoder";
      options.tied = sizes_.tied ? words_.weight() : no<ParamId>;
      options.upcast = task_ == Head::causal_lm;
    }
    head_ = TaskHead(root, task_, options);
  }

  Tensor embed(Trace& trace) const {
    const Call call(trace, embeddings_id_);
    const Tensor words = words_(token_ids(trace));
    const Shape each{trace.batch(), words.size(1)};
    const Tensor type_ids = position_ids(words, roberta_ ? trace.batch() : 1);
    const Tensor ids =
        roberta_ ? position_ids(words, trace.batch()) : trace.external({1, each[1]}, Dtype::int64);
    const Tensor types = types_(expand(type_ids, each));
    Tensor x = words + types;
    const Tensor positions = positions_(ids);
    x = x + positions;
    x = embedding_norm_(x);
    return dropout(x, hidden_dropout_);
  }

  [[nodiscard]] Attended attention(const Block& block, const Tensor& x, const Tensor& mask) const {
    const Call call(x.trace(), block.attention);
    Heads heads = project_heads(x, {&block.q, &block.k, &block.v}, sizes_.head_size);
    return self_attend(
        heads,
        {.mask = mask, .causal = causal_, .dropout = attention_dropout_, .fp32_softmax = false});
  }

  [[nodiscard]] Tensor close(const Closing& closing, const Tensor& input,
                             const Tensor& residual) const {
    const Call call(input.trace(), closing.id);
    Tensor x = closing.dense(input);
    x = dropout(x, hidden_dropout_);
    return closing.norm(x + residual);
  }

  [[nodiscard]] Tensor run(const Block& block, const Tensor& input, const Tensor& mask) const {
    Attended attended = attention(block, input, mask);
    attended.output = close(block.attention_output, attended.output, input);
    Tensor x = block.intermediate(attended.output);
    x = activate(x, sizes_.activation);
    return close(block.output, x, attended.output);
  }

  Tensor encode(Trace& trace) const override {
    const Call call(trace, body_id_);
    const Tensor embedded = embed(trace);
    const Tensor mask = attention_mask(trace, embedded.dtype, {.causal = causal_});
    Tensor x = embedded;
    for (const Block& block : blocks_)
      x = run_layer(block.id, x,
                    [=, this, &block](auto& input) { return run(block, input, mask); });
    return x;
  }

  bool roberta_;
  Head task_;
  bool causal_;
  double hidden_dropout_, attention_dropout_, classifier_dropout_;
  ModuleId embeddings_id_{};
  Embedding words_, positions_, types_;
  Norm embedding_norm_, head_norm_;
  std::vector<Block> blocks_;
  Linear dense_;
};

}  // namespace

std::unique_ptr<Net> build_bert(const Scope& root, const Config& config) {
  return std::make_unique<Bert>(root, config, false);
}

std::unique_ptr<Net> build_roberta(const Scope& root, const Config& config) {
  return std::make_unique<Bert>(root, config, true);
}

}  // namespace shardsim::model
