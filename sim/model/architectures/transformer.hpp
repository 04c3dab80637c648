// What the architectures with a forward of their own share.
#pragma once

#include <functional>
#include <string_view>

#include "sim/model/config.hpp"
#include "sim/model/nn/attention.hpp"
#include "sim/model/nn/embedding.hpp"
#include "sim/model/nn/head.hpp"
#include "sim/model/nn/norm.hpp"
#include "sim/model/nn/rotary.hpp"
#include "sim/model/nn/stateless.hpp"

namespace shardsim::model {

struct Sizes {
  Count vocabulary = 0, hidden = 0;
  int layers = 0;
  Count heads = 0;
  Count kv_heads = 0;   ///< 0: as many as `heads`.
  Count head_size = 0;  ///< 0: hidden / heads.
  Count inner = 0;      ///< The MLP's width; 0: four times `hidden`.
  Count positions = 0;  ///< Learned ones; 0 for none.
  Activation activation = Activation::gelu;
  bool tied = true;
  Count labels = 2;

  [[nodiscard]] Slice query() const { return {Role::q_proj, heads * head_size, head_size}; }
  [[nodiscard]] Slice key() const { return {Role::k_proj, kv_heads * head_size, head_size}; }
  [[nodiscard]] Slice value() const { return {Role::v_proj, kv_heads * head_size, head_size}; }
  [[nodiscard]] Slice output() const { return {Role::o_proj, hidden}; }
};

/// Overrides the vocabulary, hidden size, layers, heads, tying and labels, under any spelling that
/// transformers accepts. What is left at 0 is derived by `Transformer`.
Sizes read_sizes(const Config& config, Sizes defaults);

/// The workload's head or masked_lm, for an encoder that transformers has no causal head for.
Head choose_encoder_head(const Scope& root);

/// A body that turns the batch into hidden states, under a `TaskHead`.
class Transformer : public Net {
 public:
  Output forward(Trace& trace) const override {
    const Tensor hidden = encode(trace);
    return head_(hidden);
  }

 protected:
  /// Completes and checks the sizes, records them as facts, and opens the body's module.
  Transformer(const Scope& root, std::string_view name, const Config& config, Sizes given);

  virtual Tensor encode(Trace& trace) const = 0;
  /// The workload's head, or a causal language model's, tied to `tokens` if the config says so.
  void add_head(const Scope& root, const Embedding& tokens, bool bias = false,
                bool llama_style = false);

  Sizes sizes_;
  ModuleId body_id_;
  TaskHead head_;
  /// For constructors only.
  [[nodiscard]] Scope body(const Scope& root) const { return {root.blueprint(), body_id_}; }
};

/// down(activation(up(x))), then dropout if it has one.
class Mlp {
 public:
  struct Names {
    std::string_view module, up, down;
  };

  Mlp() = default;
  Mlp(const Scope& parent, const Names& names, const Sizes& sizes, const LinearOptions& linear,
      std::optional<double> dropout = {});
  Tensor operator()(const Tensor& input) const;

 private:
  ModuleId id_{};
  Linear up_, down_;
  StatelessModule act_fn_;
  Activation activation_ = Activation::gelu;
  Dropout dropout_;
};

struct Heads {
  Tensor q, k, v;  ///< [batch, heads, tokens, head size]
};

/// Three projections, each split into heads.
Heads project_heads(const Tensor& x, std::initializer_list<const Linear*> qkv, Count head_size);

/// One projection for queries, keys and values.
class FusedQkv {
 public:
  FusedQkv() = default;
  FusedQkv(const Scope& parent, std::string_view name, const Sizes& sizes,
           const LinearOptions& options);

  Tensor operator()(const Tensor& x) const { return linear_(x); }
  /// Views of an output laid out as all queries, all keys, all values.
  [[nodiscard]] Heads split_runs(const Tensor& fused) const;
  /// Views of an output laid out head by head, without grouping. `indexed` takes them one by one,
  /// so that backward fills and adds three full-size gradients instead of concatenating.
  [[nodiscard]] Heads split_interleaved(const Tensor& fused, bool indexed) const;

  [[nodiscard]] Count heads() const { return heads_; }
  [[nodiscard]] Count kv_heads() const { return kv_heads_; }
  [[nodiscard]] Count head_size() const { return head_size_; }

 private:
  Linear linear_;
  Count heads_ = 0, kv_heads_ = 0, head_size_ = 0;  ///< On one rank.
};

/// `attend`, with the heads merged again. While generating, the cache replaces the keys and values.
Attended self_attend(Heads& heads, AttentionOptions options);

/// The batch's token ids.
Tensor token_ids(Trace& trace);
/// `rows` x the tokens of `hidden`, which sequence parallelism may have split.
Tensor position_ids(const Tensor& hidden, Count rows = 1);

/// q @ k.transpose(-1, -2).
Tensor attention_scores(const Tensor& q, const Tensor& k);
/// Replaces `weights` with their dropout, and multiplies them with `v`.
Attended weigh_values(Tensor& weights, const Tensor& v, double p);

/// Both are `None` where a fused kernel computes them in place.
struct Alibi {
  Tensor bias;  ///< Slopes times positions: [rows, heads, 1, keys].
  Tensor mask;  ///< Causal. sdpa takes one tensor, so for it the bias is folded in.
};
/// `leading` is {rows, heads}.
Alibi make_alibi(Trace& trace, const Shape& leading, Dtype bias_dtype, Dtype mask_dtype);
/// Makes the mask as large as the scores.
void fold_bias(Alibi& alibi, Dtype dtype);

/// `run_layer` for the older blocks that return their attention weights too. The loop over layers
/// holds those in `kept` until the next layer has returned.
Tensor run_layer_keeping(ModuleId layer, const Tensor& input, Tensor& kept,
                         std::function<Attended(const Tensor&)> body);

}  // namespace shardsim::model
