#include "sim/model/architectures/transformer.hpp"

#include "sim/scenario/keys.hpp"

namespace shardsim::model {
namespace {

/// The first of the spellings that the config has, or else the first.
const char* spelling(const Config& config, std::initializer_list<const char*> keys) {
  for (const char* key : keys)
    if (config.find(key) != nullptr) return key;
  return *keys.begin();
}

const char* heads_key(const Config& config) {
  return spelling(config, {"num_attention_heads", "n_head", "n_heads", "num_heads"});
}

}  // namespace

Sizes read_sizes(const Config& config, Sizes defaults) {
  Sizes sizes = defaults;
  sizes.vocabulary = config.count("vocab_size", defaults.vocabulary);
  sizes.hidden = config.count(spelling(config, {"n_embed", "hidden_size", "n_embd", "d_model"}),
                              defaults.hidden);
  sizes.layers =
      config.layers(spelling(config, {"num_hidden_layers", "n_layer", "n_layers", "num_layers"}),
                    defaults.layers);
  sizes.heads = config.count(heads_key(config), defaults.heads);
  sizes.tied = config.flag("tie_word_embeddings", defaults.tied);
  sizes.labels = config.labels();
  return sizes;
}

Head choose_encoder_head(const Scope& root) {
  if (root.choose_head(Head::masked_lm) == Head::causal_lm)
    throw InputError(
        root.scenario().where(keys::head),
        "{} has no causal_lm head; use masked_lm, classification or question_answering",
        root.facts().architecture);
  return root.facts().head;
}

Transformer::Transformer(const Scope& root, std::string_view name, const Config& config,
                         Sizes given)
    : sizes_(given), body_id_(name.empty() ? root.id() : root.child(name).id()) {
  if (sizes_.kv_heads == 0) sizes_.kv_heads = sizes_.heads;
  if (sizes_.head_size == 0)
    sizes_.head_size = config.divide(sizes_.hidden, sizes_.heads, heads_key(config));
  if (sizes_.inner == 0) sizes_.inner = 4 * sizes_.hidden;
  if (sizes_.heads % sizes_.kv_heads != 0)
    throw InputError(config.where(heads_key(config)),
                     "{} heads cannot share {} key and value heads; make it a multiple",
                     sizes_.heads, sizes_.kv_heads);
  Facts& facts = root.facts();
  facts.hidden = sizes_.hidden;
  facts.heads = sizes_.heads;
  facts.kv_heads = sizes_.kv_heads;
  facts.vocabulary = sizes_.vocabulary;
  facts.max_positions = sizes_.positions;
}

void Transformer::add_head(const Scope& root, const Embedding& tokens, bool bias,
                           bool llama_style) {
  head_ = TaskHead(root, root.choose_head(Head::causal_lm),
                   {.hidden = sizes_.hidden,
                    .vocabulary = sizes_.vocabulary,
                    .labels = sizes_.labels,
                    .tied = sizes_.tied ? tokens.weight() : no<ParamId>,
                    .bias = bias,
                    .llama_style = llama_style});
}

Mlp::Mlp(const Scope& parent, const Names& names, const Sizes& sizes, const LinearOptions& linear,
         std::optional<double> dropout)
    : activation_(sizes.activation) {
  const Scope scope = parent.child(names.module);
  id_ = scope.id();
  up_ = Linear(scope, names.up, sizes.hidden, {Role::up_proj, sizes.inner}, linear);
  down_ = Linear(scope, names.down, sizes.inner, {Role::down_proj, sizes.hidden}, linear);
  act_fn_ = StatelessModule(scope, "act");
  if (dropout) dropout_ = Dropout(scope, "dropout", *dropout);
}

Tensor Mlp::operator()(const Tensor& input) const {
  const Call call(input.trace(), id_);
  Tensor x = up_(input);
  x = act_fn_(x.trace(), [&] { return activate(x, activation_); });
  x = down_(x);
  return dropout_(x);
}

Heads project_heads(const Tensor& x, std::initializer_list<const Linear*> qkv, Count head_size) {
  const auto [q, k, v] = project(x, qkv);
  return {split_heads(q, head_size), split_heads(k, head_size), split_heads(v, head_size)};
}

FusedQkv::FusedQkv(const Scope& parent, std::string_view name, const Sizes& sizes,
                   const LinearOptions& options)
    : linear_(Linear::fused(parent, name, sizes.hidden, {sizes.query(), sizes.key(), sizes.value()},
                            options)),
      heads_(parent.local(sizes.heads)),
      kv_heads_(parent.local(sizes.kv_heads)),
      head_size_(sizes.head_size) {}

Heads FusedQkv::split_runs(const Tensor& fused) const {
  const Count kv_width = kv_heads_ * head_size_;
  const std::vector<Tensor> parts = split(fused, 2, {heads_ * head_size_, kv_width, kv_width});
  return {split_heads(parts[0], head_size_), split_heads(parts[1], head_size_),
          split_heads(parts[2], head_size_)};
}

Heads FusedQkv::split_interleaved(const Tensor& fused, bool indexed) const {
  if (indexed && !fused.trace().fusing()) {
    const Tensor all = reshape(fused, {fused.size(0), fused.size(1), heads_, 3, head_size_});
    const auto next = [&] { return transpose(select(all, 3), 1, 2); };
    return {next(), next(), next()};
  }
  const std::vector<Tensor> parts =
      split(split_heads(fused, 3 * head_size_), 3, {head_size_, head_size_, head_size_});
  return {parts[0], parts[1], parts[2]};
}

Attended self_attend(Heads& heads, AttentionOptions options) {
  if (std::exchange(options.cached, false)) extend_cache(heads.k, heads.v, 0);
  Attended result = attend(heads.q, heads.k, heads.v, options);
  result.output = merge_heads(result.output);
  return result;
}

Tensor token_ids(Trace& trace) { return trace.input({trace.batch(), trace.tokens()}); }

Tensor position_ids(const Tensor& hidden, Count rows) {
  return filled(hidden.trace(), {rows, hidden.size(1)}, Dtype::int64, "position ids");
}

Tensor attention_scores(const Tensor& q, const Tensor& k) {
  Tensor scores = matmul(q, transpose(k, -1, -2));
  q.trace().rename(scores, "attention scores");
  return scores;
}

Attended weigh_values(Tensor& weights, const Tensor& v, double p) {
  weights = dropout(weights, p);
  return {transpose(matmul(weights, v), 1, 2), weights};
}

Alibi make_alibi(Trace& trace, const Shape& leading, Dtype bias_dtype, Dtype mask_dtype) {
  if (!attention_reads_masks(trace)) return {.mask = attention_mask(trace, mask_dtype)};
  Alibi alibi{filled(trace, {leading[0], leading[1], 1, key_length(trace)}, bias_dtype, "alibi"),
              attention_mask(trace, mask_dtype, {.always = true})};
  if (trace.workload().attention == Attention::sdpa) fold_bias(alibi, mask_dtype);
  return alibi;
}

void fold_bias(Alibi& alibi, Dtype dtype) {
  if (alibi.bias) alibi.mask = elementwise("attention mask", {&alibi.bias, &alibi.mask}, dtype);
}

Tensor run_layer_keeping(ModuleId layer, const Tensor& input, Tensor& kept,
                         std::function<Attended(const Tensor&)> body) {
  return run_layer(layer, input, [&kept, block = std::move(body)](const Tensor& x) {
    const Attended result = block(x);
    if (!x.trace().recomputing()) kept = result.weights;
    return result.output;
  });
}

}  // namespace shardsim::model
