// The core of attention, for every `attention` and `kernels` setting, with the KV cache and context
// parallelism. Queries, keys and values are [batch, heads, tokens, head size].
#pragma once

#include <functional>
#include <vector>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

/// [batch, tokens, heads x size] to [batch, heads, tokens, size], as a view.
Tensor split_heads(const Tensor& x, Count head_size);
/// [batch, tokens, heads, size] to a contiguous [batch, tokens, heads x size].
Tensor merge_heads(const Tensor& x);

struct MaskOptions {
  bool causal = true;
  Count window = 0;             ///< A sliding window; 0 for none.
  bool always = false;          ///< Built for sdpa even where `is_causal` would do.
  bool per_sample = false;      ///< It differs between samples, and so is always built.
  bool from_positions = false;  ///< The model passes its position ids, which could show packing.
  bool decoder = false;         ///< Over `Trace::target_tokens`.
};
/// masking_utils.create_causal_mask and its kin: additive in `dtype` for eager attention, boolean
/// for sdpa, and `None` wherever the kernel needs none.
Tensor attention_mask(Trace& trace, Dtype dtype, const MaskOptions& options = {});
/// The keys that a pass attends to: the tokens of all context ranks, and those in the cache.
Count key_length(const Trace& trace, const MaskOptions& options = {});
/// Whether `attend` will read a bias or mask tensor that the architecture builds by itself. Fused
/// kernels compute ALiBi and causal masks in place.
bool attention_reads_masks(const Trace& trace);

struct Attended {
  Tensor output;   ///< [batch, tokens, heads, size]
  Tensor weights;  ///< Eager attention returns them, and callers hold them in `_`.
};

struct AttentionOptions {
  /// Captures by value. Its arguments include the cache.
  using Custom = std::function<Attended(const Tensor& q, const Tensor& k, const Tensor& v)>;

  Tensor mask;
  Tensor bias;  ///< Added to the scores: T5's positions, or ALiBi.
  bool causal = true;
  Count window = 0;
  double dropout = 0;
  bool cached = true;              ///< `k` and `v` extend the calling module's cache, if any.
  bool transformers_flash = true;  ///< Whether `attention: flash` goes through transformers' code.
  // The shared eager path.
  bool scaled = true;
  bool softcap = false;
  Tensor sinks;  ///< gpt-oss: one more score for each head, which takes weight but has no value.
  bool clamped = false;      ///< `torch.max` keeps the masked scores finite, and saves them.
  bool fp32_softmax = true;  ///< `softmax(dtype=float32)`; otherwise only autocast upcasts.
  /// The architecture's own code, used instead of the shared path under `attention: eager` (with
  /// eager kernels) and under `attention: sdpa`.
  Custom eager, sdpa;
};

/// Keys and values may have fewer heads than queries, and values another size.
Attended attend(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options);

/// `count` sequences of one `length` among others that lie end to end.
struct Segments {
  Count count = 0, length = 0;
};
/// Attention within each sequence of a batch of one, as Qwen-VL's towers run it: one FlashAttention
/// call, or a Python loop. The result is [1, tokens, heads, size].
Tensor attend_within(const Tensor& q, const Tensor& k, const Tensor& v,
                     const std::vector<Segments>& all);

/// F.scaled_dot_product_attention with CUDA's choice among flash, memory-efficient and math.
/// The result is [batch, heads, tokens, size].
Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                    const Tensor& mask, double dropout, bool causal,
                                    bool enable_gqa = false);
/// DynamicCache.update, if there is a cache: `k` and `v` become all that the calling module has
/// seen.
void extend_cache(Tensor& k, Tensor& v, Count window);
/// Copies each head `times` times.
Tensor repeat_kv(const Tensor& x, Count times);

/// For models that transformers runs with eager attention only, or with FlashAttention at best.
void fall_back_to_eager(const Scope& root, bool has_flash);

}  // namespace shardsim::model
