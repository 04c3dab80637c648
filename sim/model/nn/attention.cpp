#include "sim/model/nn/attention.hpp"

#include <algorithm>
#include <array>

#include "sim/model/autograd/autograd.hpp"
#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/extras.hpp"
#include "sim/model/ops/fused_attention.hpp"
#include "sim/model/ops/ops.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::model {
namespace {

enum class Path : std::uint8_t {
  eager,          ///< transformers' eager_attention_forward
  fused_softmax,  ///< Two matmuls round one kernel that scales, masks and normalises in 16 bits.
  sdpa,           ///< transformers' sdpa_attention_forward
  extension       ///< flash-attn or Transformer Engine, which mask by themselves.
};

Path path_of(const Trace& trace) {
  const Attention attention = trace.workload().attention;
  if (attention == Attention::eager) return trace.fusing() ? Path::fused_softmax : Path::eager;
  const bool plain_sdpa = attention == Attention::sdpa && !trace.blueprint().megatron_core() &&
                          axis_size(trace, Axis::context) == 1;
  return plain_sdpa ? Path::sdpa : Path::extension;
}

Tensor token_major(const Tensor& x) { return contiguous(transpose(x, 1, 2)); }

/// The end of modeling_gpt_oss.py's eager_attention_forward.
Attended weigh_beside_sinks(Tensor& weights, const Tensor& values,
                            const AttentionOptions& options) {
  const Tensor sinks = expand(reshape(options.sinks, {1, -1, 1, 1}), weights.shape.with(3, 1));
  Tensor combined = cat({&weights, &sinks}, 3);
  const Tensor index = weights.trace().empty(sinks.shape, Dtype::int64, "argmax");
  combined = combined - largest(combined, index);
  const Tensor probabilities = softmax(combined, combined.dtype);
  weights = to(dropout(slice(probabilities, 3, weights.size(3)), options.dropout), values.dtype);
  return {token_major(matmul(weights, values)), weights};
}

Attended eager_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                         const AttentionOptions& options) {
  const Tensor keys = repeat_kv(k, q.size(1) / k.size(1));
  const Tensor values = repeat_kv(v, q.size(1) / v.size(1));
  Tensor weights = matmul(q, transpose(keys, 2, 3));
  q.trace().rename(weights, "attention scores");
  if (options.scaled) weights = scale(weights);
  if (options.softcap) {
    weights = scale(weights);
    weights = tanh(weights);
    weights = scale(weights);
  }
  if (options.bias) weights = weights + options.bias;
  if (options.mask) weights = weights + options.mask;
  if (options.clamped) weights = clamp(weights);
  if (options.sinks) return weigh_beside_sinks(weights, values, options);
  weights = options.fp32_softmax ? to(softmax(weights, Dtype::fp32), q.dtype) : softmax(weights);
  weights = dropout(weights, options.dropout);
  return {token_major(matmul(weights, values)), weights};
}

/// Megatron's DotProductAttention.
Attended fused_softmax_attention(Tensor q, Tensor k, Tensor v, const AttentionOptions& options) {
  Trace& trace = q.trace();
  const Count groups = q.size(1) / k.size(1);
  // Its [tokens, batch, heads, size] layout folds batch and heads together without a copy.
  if (trace.blueprint().megatron_core())
    for (Tensor* x : {&q, &k, &v}) x->strides = contiguous_strides(x->shape);
  k = repeat_kv(k, groups);
  v = repeat_kv(v, groups);
  Tensor weights = matmul(q, transpose(k, 2, 3));
  trace.rename(weights, "attention scores");
  if (options.bias) weights = add_in_place(weights, options.bias);
  weights = softmax(weights, weights.dtype);
  weights = dropout(weights, options.dropout);
  return {token_major(matmul(weights, v))};
}

Attended sdpa_attention(const Tensor& q, Tensor k, Tensor v, const AttentionOptions& options) {
  const Count groups = q.size(1) / k.size(1);
  const bool grouped = !q.trace().behaviours().repeats_kv_for_sdpa && !options.mask &&
                       k.size(3) == v.size(3) && k.size(3) <= 256;
  if (!grouped) {
    k = repeat_kv(k, groups);
    v = repeat_kv(v, groups);
  }
  bool causal = options.causal && !options.mask && q.size(2) > 1;
  Tensor mask = options.mask;
  if (options.bias) {  // create_position_bias_mask
    if (causal) mask = filled(q.trace(), {1, 1, q.size(2), k.size(2)}, Dtype::boolean, "mask");
    mask = !mask                          ? options.bias
           : mask.dtype == Dtype::boolean ? masked_fill(options.bias, mask)
                                          : options.bias + mask;
    if (q.trace().behaviours().copies_position_bias) mask = contiguous(mask);
    causal = false;
  }
  return {
      token_major(scaled_dot_product_attention(q, k, v, mask, options.dropout, causal, grouped))};
}

Attended extension_attention(Tensor q, Tensor k, Tensor v, const AttentionOptions& options) {
  Trace& trace = q.trace();
  const int ranks = axis_size(trace, Axis::context);
  const bool ulysses = ranks > 1 && trace.strategy().options.cp_comm_type == ContextExchange::a2a;
  // _upad_input gathers the real tokens of a padded batch, and pad_input scatters the result back.
  const bool unpads = trace.workload().padding && options.transformers_flash && ranks == 1;
  const Shape result{q.size(0), q.size(2), q.size(1), v.size(3)};
  for (Tensor* x : {&q, &k, &v}) {
    *x = autocast_down(*x);
    if (unpads) *x = transpose(clone(transpose(*x, 1, 2)), 1, 2);
    if (!ulysses) continue;
    const Shape traded{x->size(0), x->size(2) * ranks, ceil_div(x->size(1), ranks), x->size(3)};
    *x = transpose(all_to_all(transpose(*x, 1, 2), traded, Axis::context), 1, 2);
  }
  // _flash_attention_forward reads whether the batch is packed, or how long its samples are.
  if (options.transformers_flash && ranks == 1 && !trace.blueprint().megatron_core() &&
      trace.workload().kernels != Kernels::compiled)
    trace.host_sync();
  const Tensor output = token_major(fused_attention(q, k, v, autocast_down(options.bias),
                                                    {.kind = FusedAttention::Kind::extension,
                                                     .causal = options.causal,
                                                     .window = options.window,
                                                     .context_parallel = ranks > 1 && !ulysses}));
  if (unpads) return {clone(output)};
  return {ulysses ? all_to_all(output, result, Axis::context) : output};
}

Attended core_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                        const AttentionOptions& options) {
  const Path path = path_of(q.trace());
  if (options.sinks && path != Path::eager) {
    AttentionOptions in_kernel = options;
    return core_attention(also_reads(q, std::exchange(in_kernel.sinks, {})), k, v, in_kernel);
  }
  if (path == Path::extension) return extension_attention(q, k, v, options);
  if (path == Path::sdpa)
    return options.sdpa ? options.sdpa(q, k, v) : sdpa_attention(q, k, v, options);

  const Tensor keys = all_gather(k, 2, Axis::context);
  const Tensor values = all_gather(v, 2, Axis::context);
  if (path == Path::fused_softmax) return fused_softmax_attention(q, keys, values, options);
  return options.eager ? options.eager(q, keys, values) : eager_attention(q, keys, values, options);
}

}  // namespace

Tensor split_heads(const Tensor& x, Count head_size) {
  return transpose(reshape(x, {x.size(0), x.size(1), -1, head_size}), 1, 2);
}

Tensor merge_heads(const Tensor& x) { return contiguous(reshape(x, {x.size(0), x.size(1), -1})); }

bool attention_reads_masks(const Trace& trace) {
  const Path path = path_of(trace);
  return path == Path::eager || path == Path::sdpa;
}

Count key_length(const Trace& trace, const MaskOptions& options) {
  if (!trace.generating())
    return (options.decoder ? trace.target_tokens() : trace.tokens()) * trace.strategy().cp;
  const Count seen = (options.decoder ? 1 : trace.settings().seq_len) + trace.pass();
  return trace.pass() > 0 && options.window > 0 ? std::min(seen, options.window) : seen;
}

Tensor attention_mask(Trace& trace, Dtype dtype, const MaskOptions& options) {
  if (!attention_reads_masks(trace)) return {};
  const bool eager = path_of(trace) == Path::eager;
  const Count queries = options.decoder ? trace.target_tokens() : trace.tokens();
  const Count keys = key_length(trace, options);
  const bool slides = options.window > 0 && keys >= options.window;
  const bool packed =
      options.from_positions && trace.behaviours().masks_packed_sequences && !trace.caching();
  const bool padded = trace.workload().padding || options.per_sample || packed;
  if (!options.always && !slides && !padded && !(eager && options.causal)) return {};

  const Shape shape{trace.batch(), 1, queries, keys};
  // Padding makes the samples' masks differ. Only a causal mask differs between queries.
  const Shape distinct{padded ? trace.batch() : 1, 1,
                       padded && !options.causal && !slides ? 1 : queries, keys};
  const Tensor allowed = expand(filled(trace, distinct, Dtype::boolean, "attention mask"), shape);
  return eager ? compute("attention mask", KernelClass::pointwise, shape, dtype, {&allowed})
               : allowed;
}

void extend_cache(Tensor& k, Tensor& v, Count window) {
  Trace& trace = k.trace();
  if (!trace.caching()) return;
  int slot = 0;
  for (Tensor* x : {&k, &v}) {
    Tensor& cached = trace.cache(trace.module(), slot++);
    if (!cached && trace.settings().resumes) {
      const Count seen = trace.settings().seq_len;
      cached = trace.empty(x->shape.with(2, window > 0 ? std::min(seen, window - 1) : seen),
                           x->dtype, earlier_cache_name);
    }
    *x = cached ? cat({&cached, x}, 2) : cat({x}, 2);
    trace.rename(*x, kv_cache_name);
    cached = window > 0 ? slice(*x, 2, std::min(x->size(2), window - 1)) : *x;
  }
}

Tensor attend_within(const Tensor& q, const Tensor& k, const Tensor& v,
                     const std::vector<Segments>& all) {
  // Alike sequences are traced as a few batches, and the loop's other launches added.
  const Count most_calls = path_of(q.trace()) == Path::extension ? 1 : 4;
  std::vector<Segments> calls;
  std::vector<Count> sizes;
  Count passes = 0;
  for (const auto& [count, length] : all) {
    passes += count;
    for (Count done = 0, each = ceil_div(count, most_calls); done < count; done += each) {
      calls.push_back({std::min(each, count - done), length});
      sizes.push_back(calls.back().count * length);
    }
  }
  const auto parts_of = [&](const Tensor& x) { return split(transpose(x, 1, 2), 1, sizes); };
  const std::array<std::vector<Tensor>, 3> parts{parts_of(q), parts_of(k), parts_of(v)};
  std::vector<Tensor> outputs(calls.size());
  std::vector<const Tensor*> joined;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto batch = [&](const Tensor& x) {
      return transpose(reshape(x, {calls[i].count, calls[i].length, x.size(2), x.size(3)}), 1, 2);
    };
    const Tensor output = core_attention(batch(parts[0][i]), batch(parts[1][i]), batch(parts[2][i]),
                                         {.causal = false, .transformers_flash = false})
                              .output;
    outputs[i] = reshape(output, {1, sizes[i], output.size(2), output.size(3)});
    joined.push_back(&outputs[i]);
  }
  if (most_calls == 1) return outputs.size() == 1 ? outputs[0] : cat(joined, 1);
  q.trace().host_sync();  // It reads the lengths.
  const Count kernels = (passes - std::ssize(calls)) * (path_of(q.trace()) == Path::sdpa ? 2 : 8);
  return loop_launches(cat(joined, 1), kernels, 2 * kernels);
}

Attended attend(const Tensor& q, const Tensor& k, const Tensor& v,
                const AttentionOptions& options) {
  Trace& trace = q.trace();
  if (options.cached && trace.caching()) {
    Tensor keys = k, values = v;
    extend_cache(keys, values, options.window);
    return core_attention(q, keys, values, options);
  }
  if (!trace.blueprint().megatron_core() ||
      trace.workload().checkpointing.kind != Checkpointing::Kind::selective)
    return core_attention(q, k, v, options);
  const auto core = [k, v, options](const Tensor& queries) {
    return core_attention(queries, k, v, options).output;
  };
  return {trace.autograd().checkpoint(q, core, {.stop_early = false})};
}

void fall_back_to_eager(const Scope& root, bool has_flash) {
  Blueprint& blueprint = root.blueprint();
  Attention& attention = blueprint.scenario.workload.attention;
  // Megatron and context parallelism bring attention kernels of their own.
  const bool replaced = blueprint.megatron_core() || blueprint.scenario.strategy.cp > 1;
  if (attention == Attention::eager || (has_flash && (attention == Attention::flash || replaced)))
    return;
  blueprint.facts.warnings.push_back(
      fmt::format("workload.attention: transformers has no {} for {}, so it runs as eager",
                  name_of(attention), blueprint.facts.architecture));
  attention = Attention::eager;
}

}  // namespace shardsim::model
