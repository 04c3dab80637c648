// T5: an encoder and a decoder whose first layers compute a position bias for all the others.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/transformer.hpp"
#include "sim/model/autograd/autograd.hpp"
#include "sim/model/ops/extras.hpp"

namespace shardsim::model {
namespace {

constexpr std::string_view gated_prefix = "gated-";

Sizes t5_sizes(const Config& config) {
  Sizes sizes = read_sizes(config, {.vocabulary = 32128,
                                    .hidden = 512,
                                    .layers = 6,
                                    .heads = 8,
                                    .head_size = config.count({"head_dim", "d_kv"}, 64),
                                    .inner = config.count("d_ff", 2048)});
  std::string name = config.text("feed_forward_proj", "relu");
  if (name.starts_with(gated_prefix))
    name = name == "gated-gelu" ? "gelu_new" : name.substr(gated_prefix.size());
  sizes.activation = config.activation(
      "dense_act_fn", parse_activation(Value::text(name, config.where("feed_forward_proj"))));
  return sizes;
}

class T5 : public Transformer {
 public:
  T5(const Scope& root, const Config& config)
      : Transformer(root, "", config, t5_sizes(config)),
        gated_(config.text("feed_forward_proj", "relu").starts_with(gated_prefix)),
        buckets_(config.count("relative_attention_num_buckets", 32)),
        dropout_(config.fraction("dropout_rate", 0.1)),
        classifier_dropout_(config.fraction("classifier_dropout", 0)),
        task_(root.choose_head(Head::causal_lm)) {
    shared_ =
        Embedding(root, "shared", sizes_.vocabulary, sizes_.hidden, Embedding::Kind::vocabulary);
    encoder_ = make_stack(root.child("encoder"), sizes_.layers, false);
    decoder_ =
        make_stack(root.child("decoder"), config.layers("num_decoder_layers", sizes_.layers), true);
    // transformers 5 ties the head whatever `tie_word_embeddings` says; the key only scales.
    HeadOptions options{.hidden = sizes_.hidden,
                        .vocabulary = sizes_.vocabulary,
                        .labels = sizes_.labels,
                        .tied = shared_.weight(),
                        .upcast = false};
    if (task_ == Head::classification) {
      dense_ = Linear(root, "classification_head.dense", sizes_.hidden, {Role::none, sizes_.hidden},
                      {.bias = true});
      options.name = "classification_head.out_proj";
      options.bias = true;
    }
    head_ = TaskHead(root, task_, options);
    if (!sizes_.tied && predicts_tokens())
      root.facts().warnings.push_back(fmt::format(
          "lm_head shares the embedding despite tie_word_embeddings, as transformers 5 builds T5 "
          "from a config; a checkpoint with its own head has {} more parameters",
          sizes_.vocabulary * sizes_.hidden));
  }

  Output forward(Trace& trace) const override {
    const Tensor memory = encode(trace);
    const Shape targets{trace.batch(), predicts_tokens() ? trace.target_tokens() : trace.tokens()};
    const Tensor shifted = filled(trace, targets, Dtype::int64, "decoder input ids");
    const Tensor hidden = run(decoder_, shifted, memory);
    const Tensor scaled = sizes_.tied && predicts_tokens() ? scale(hidden) : hidden;
    if (task_ != Head::classification) return head_(scaled);
    Tensor x = dropout(clone(select(hidden, 1)), classifier_dropout_);
    x = dense_(x);
    x = tanh(x);
    return head_(dropout(x, classifier_dropout_));
  }

 private:
  /// T5LayerSelfAttention or T5LayerCrossAttention.
  struct Mixer {
    ModuleId id{};
    Linear q, k, v, o;
    Embedding relative_bias;
    Norm norm;
  };
  struct Block {
    ModuleId id{}, dense{};
    Mixer self, cross;
    Linear gate, up, down;
    Norm norm;
  };
  struct Stack {
    ModuleId id{};
    bool decoder = false;
    std::vector<Block> blocks;
    Norm final_norm;
  };
  /// What every block of a stack reads beside its input. The first one makes the biases.
  struct Shared {
    Tensor mask, memory, self_bias, cross_bias;
  };

  [[nodiscard]] bool predicts_tokens() const {
    return task_ == Head::causal_lm || task_ == Head::masked_lm;
  }

  [[nodiscard]] Mixer make_mixer(const Scope& layer, std::string_view name, bool relative) const {
    const Scope scope = layer.child(name);
    Mixer mixer{scope.id(), Linear(scope, "q", sizes_.hidden, sizes_.query()),
                Linear(scope, "k", sizes_.hidden, sizes_.key()),
                Linear(scope, "v", sizes_.hidden, sizes_.value()),
                Linear(scope, "o", sizes_.query().width, sizes_.output())};
    if (relative)
      mixer.relative_bias = Embedding(scope, "relative_attention_bias", buckets_, sizes_.heads,
                                      Embedding::Kind::per_head);
    return mixer;
  }

  [[nodiscard]] Block make_block(const Scope& scope, bool first, bool decoder) const {
    const auto norm = [&](int part) {
      return Norm(scope, fmt::format("layer.{}.layer_norm", part), sizes_.hidden, NormKind::rms_t5);
    };
    Block block{.id = scope.id(), .self = make_mixer(scope, "layer.0.SelfAttention", first)};
    block.self.norm = norm(0);
    if (decoder) {
      block.cross = make_mixer(scope, "layer.1.EncDecAttention", false);
      block.cross.norm = norm(1);
    }
    const int last = decoder ? 2 : 1;
    const Scope dense = scope.child(fmt::format("layer.{}.DenseReluDense", last));
    block.dense = dense.id();
    if (gated_) block.gate = Linear(dense, "wi_0", sizes_.hidden, {Role::gate_proj, sizes_.inner});
    block.up = Linear(dense, gated_ ? "wi_1" : "wi", sizes_.hidden, {Role::up_proj, sizes_.inner});
    block.down = Linear(dense, "wo", sizes_.inner, {Role::down_proj, sizes_.hidden});
    block.norm = norm(last);
    return block;
  }

  [[nodiscard]] Stack make_stack(const Scope& scope, int layers, bool decoder) const {
    Stack stack{scope.id(), decoder};
    for (int number = 0; number < layers; ++number) {
      const int variant = number == 0 ? unique_layer : static_cast<int>(decoder);
      stack.blocks.push_back(
          make_block(scope.layer(fmt::format("block.{}", number), variant), number == 0, decoder));
    }
    stack.final_norm = Norm(scope, "final_layer_norm", sizes_.hidden, NormKind::rms_t5);
    return stack;
  }

  /// T5Attention.compute_bias. Fused kernels take one entry for each distance instead.
  static Tensor relative_bias(const Mixer& mixer, Trace& trace, Count queries, Count keys) {
    const Shape pairs = attention_reads_masks(trace) ? Shape{queries, keys} : Shape{1, keys};
    const Tensor distances = filled(trace, pairs, Dtype::int64, "relative positions");
    const Tensor buckets = elementwise("relative position buckets", {&distances});
    return unsqueeze(permute(mixer.relative_bias(buckets), {2, 0, 1}), 0);
  }

  /// Cross-attention adds zeros, and asks for their gradient under checkpointing.
  static Tensor zero_bias(const Tensor& q, Count keys) {
    Trace& trace = q.trace();
    if (!attention_reads_masks(trace) || trace.fusing()) return {};
    Tensor zeros = filled(trace, {1, q.size(1), q.size(2), keys}, q.dtype, "position bias");
    const bool checkpointing =
        trace.training() && trace.workload().checkpointing.kind != Checkpointing::Kind::none;
    return checkpointing ? trace.autograd().make_leaf(std::move(zeros)) : zeros;
  }

  /// The encoder's keys and values, which a generation projects once.
  [[nodiscard]] std::pair<Tensor, Tensor> recall(const Mixer& mixer, const Tensor& memory) const {
    Trace& trace = memory.trace();
    if (trace.generating() && trace.pass() > 0)
      return {trace.cache(mixer.id, 0), trace.cache(mixer.id, 1)};
    const auto [k, v, unused] = project(memory, {&mixer.k, &mixer.v});
    if (!trace.generating())
      return {split_heads(k, sizes_.head_size), split_heads(v, sizes_.head_size)};
    return {trace.cache(mixer.id, 0) = clone(split_heads(k, sizes_.head_size)),
            trace.cache(mixer.id, 1) = clone(split_heads(v, sizes_.head_size))};
  }

  [[nodiscard]] Attended attention(const Mixer& mixer, const Tensor& x, bool causal,
                                   const Tensor& memory, const Tensor& mask, Tensor& bias) const {
    Trace& trace = x.trace();
    const Call call(trace, mixer.id);
    Heads heads;
    if (memory) {
      heads.q = split_heads(mixer.q(x), sizes_.head_size);
      std::tie(heads.k, heads.v) = recall(mixer, memory);
      if (!bias) bias = zero_bias(heads.q, heads.k.size(2) * trace.strategy().cp);
    } else {
      heads = project_heads(x, {&mixer.q, &mixer.k, &mixer.v}, sizes_.head_size);
      const Count keys = trace.generating() ? key_length(trace, {.decoder = causal})
                                            : heads.k.size(2) * trace.strategy().cp;
      if (!bias) bias = relative_bias(mixer, trace, heads.q.size(2), keys);
    }
    Attended result = self_attend(heads, {.mask = mask,
                                          .bias = bias,
                                          .causal = causal,
                                          .dropout = dropout_,
                                          .cached = causal,
                                          .fp32_softmax = false});
    result.output = mixer.o(result.output);
    return result;
  }

  [[nodiscard]] Attended mix(const Mixer& mixer, const Tensor& x, bool causal, const Tensor& memory,
                             const Tensor& mask, Tensor& bias) const {
    const Tensor normed = mixer.norm(x);
    const Attended attended = attention(mixer, normed, causal, memory, mask, bias);
    return {x + dropout(attended.output, dropout_), attended.weights};
  }

  [[nodiscard]] Tensor feed_forward(const Block& block, const Tensor& input) const {
    const Call call(input.trace(), block.dense);
    Tensor x = gated_ ? block.gate(input) : block.up(input);
    x = activate(x, sizes_.activation);
    Tensor gate, up;
    if (gated_) {
      gate = x;
      up = block.up(input);
      x = gate * up;
    }
    x = dropout(x, dropout_);
    // T5 casts to the dtype of `wo`, which under autocast is fp32.
    if (x.trace().modes.autocast && !x.trace().fusing() &&
        x.trace().workload().quantize == Quantize::none)
      x = to(x, x.trace().parameter(block.down.weight()).dtype);
    return block.down(x);
  }

  /// T5Block keeps fp16 states finite.
  static Tensor bounded(const Tensor& x) {
    return x.dtype == Dtype::fp16 && !x.trace().fusing() ? clamp(x) : x;
  }

  [[nodiscard]] Tensor run(const Block& block, const Tensor& input, Shared& shared) const {
    const bool decoder = static_cast<bool>(shared.memory);
    Attended state = mix(block.self, input, decoder, {}, shared.mask, shared.self_bias);
    state.output = bounded(state.output);
    if (decoder) {
      state = mix(block.cross, state.output, false, shared.memory, {}, shared.cross_bias);
      state.output = bounded(state.output);
    }
    Tensor branch = block.norm(state.output);
    branch = feed_forward(block, branch);
    state.output = state.output + dropout(branch, dropout_);
    branch = {};
    return bounded(state.output);
  }

  [[nodiscard]] Tensor run(const Stack& stack, const Tensor& ids, const Tensor& memory) const {
    Trace& trace = ids.trace();
    trace.sequence_split = false;
    const Tensor embedded = shared_(ids);
    const Call call(trace, stack.id);
    Shared shared{
        attention_mask(trace, embedded.dtype,
                       {.causal = stack.decoder, .decoder = stack.decoder && predicts_tokens()}),
        memory};
    Tensor x = dropout(embedded, dropout_);
    for (const Block& block : stack.blocks) {
      x = run_layer(block.id, x, [this, &block, given = shared, &shared](const Tensor& input) {
        Shared own = given;
        Tensor output = run(block, input, own);
        if (!input.trace().recomputing()) shared = own;
        return output;
      });
    }
    x = stack.final_norm(x);
    return dropout(x, dropout_);
  }

  Tensor encode(Trace& trace) const override {
    if (!trace.generating()) return run(encoder_, token_ids(trace), {});
    Tensor& memory = trace.cache(encoder_.id, 0);
    if (!memory) memory = run(encoder_, token_ids(trace), {});
    return memory;
  }

  bool gated_;
  Count buckets_;
  double dropout_, classifier_dropout_;
  Head task_;
  Embedding shared_;
  Stack encoder_, decoder_;
  Linear dense_;
};

}  // namespace

std::unique_ptr<Net> build_t5(const Scope& root, const Config& config) {
  return std::make_unique<T5>(root, config);
}

}  // namespace shardsim::model
