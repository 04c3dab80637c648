#include "sim/model/ops/fused_attention.hpp"

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

using Kind = FusedAttention::Kind;

/// The share of the score matrix that a causal mask and a window leave.
float useful_share(const FusedAttention& how, Count queries, Count keys) {
  if (!how.causal || queries == 1) return 1;
  const double reach =
      how.window > 0 && how.window < keys ? static_cast<double>(how.window) / keys : 1;
  return static_cast<float>(reach - reach * reach / 2);
}

AttentionKernel kernel_for(const Trace& trace, const FusedAttention& how) {
  const Behaviours& behaviours = trace.behaviours();
  const bool extension = how.kind == FusedAttention::Kind::extension;
  if (extension ? behaviours.flash_attn_is_first_version : behaviours.sdpa_has_first_flash)
    return AttentionKernel::flash1;
  const bool fused = trace.workload().kernels == Kernels::fused &&
                     (trace.blueprint().megatron_core() || !behaviours.fusing_leaves_attention);
  const bool cudnn = how.kind == FusedAttention::Kind::flash && behaviours.sdpa_prefers_cudnn;
  return fused || cudnn ? AttentionKernel::fastest : AttentionKernel::flash2;
}

/// FlopCounterMode: forward is QK^T and PV. Backward repeats the first, and adds dP, dV, dQ and dK.
Kernel attention_kernel(const Tensor& q, const Tensor& v, Count keys, const FusedAttention& how,
                        bool backward) {
  const Trace& trace = q.trace();
  const Count batch = q.size(0) * q.size(1);
  const Count depth = backward ? 3 * q.size(3) + 2 * v.size(3) : q.size(3) + v.size(3);
  const Count all_keys = v.size(2) * (how.context_parallel ? trace.strategy().cp : 1);
  return {.kind = backward ? KernelClass::attention_backward : KernelClass::attention,
          .dtype = q.dtype,
          .useful = useful_share(how, q.size(2), all_keys),
          .flops = Shape{2, batch, q.size(2), keys, depth}.elements(),
          .batch = batch,
          .m = q.size(2),
          .n = keys,
          .k = q.size(3),
          .attention = kernel_for(trace, how)};
}

/// [batch, heads, tokens, size] over memory that is [batch, tokens, heads, size].
Tensor token_major(Trace& trace, const Shape& shape, Dtype dtype, const char* name) {
  Tensor x = trace.empty({shape[0], shape[2], shape[1], shape[3]}, dtype, name);
  std::swap(x.shape[1], x.shape[2]);
  std::swap(x.strides[1], x.strides[2]);
  return x;
}

Tensor like(const Tensor& x, const Shape& shape, Kind kind, const char* name) {
  return kind == Kind::flash ? empty_like(x, x.dtype, name)
                             : token_major(x.trace(), shape, x.dtype, name);
}

/// Runs `step(keys)` over the keys of every context rank, as Transformer Engine's
/// AttnFuncWithCPAndKVP2P and AttnFuncWithCPAndKVAllGather do. Its load balancing gives every rank
/// and every step the same share of a causal mask.
template <typename Step>
void over_context(const Tensor& k, const Tensor& v, const FusedAttention& how, bool backward,
                  const Step& step) {
  if (!how.context_parallel) return step(k.size(2));
  Trace& trace = k.trace();
  const int ranks = trace.strategy().cp;
  const Bytes part = k.bytes() + v.bytes();
  const auto buffer = [&](Bytes bytes) {
    return trace.empty({bytes}, Dtype::int8, "other ranks' keys and values");
  };

  if (trace.strategy().options.cp_comm_type == ContextExchange::all_gather) {
    const Tensor gathered = buffer(ranks * part);
    trace.transfer(TransferKind::all_gather, gathered.bytes(), Axis::context);
    const Tensor gradients = backward ? buffer(gathered.bytes()) : Tensor{};
    step(ranks * k.size(2));
    if (backward) trace.transfer(TransferKind::reduce_scatter, gradients.bytes(), Axis::context);
    return;
  }
  // In backward the gradients of keys and values travel with them.
  const Bytes hop = backward ? 2 * part : part;
  const Tensor sending = buffer(hop);
  const Tensor receiving = buffer(hop);
  for (int i = 0; i < ranks; ++i) {
    if (i + 1 < ranks) trace.transfer(TransferKind::shift, hop, Axis::context, true);
    step(k.size(2));
    trace.join();
  }
}

void attention_backward(Backward& b, const FusedAttention& how) {
  Trace& trace = b.trace();
  const Override dispatch(trace.modes.dispatch, how.kind == Kind::extension ? trace.fused_dispatch()
                                                                            : trace.modes.dispatch);
  const Tensor &q = b.saved(0), &k = b.saved(1), &v = b.saved(2);
  const Tensor dq = like(q, q.shape, how.kind, "query gradient");
  const Tensor dk = like(k, k.shape, how.kind, "key gradient");
  const Tensor dv = like(v, v.shape, how.kind, "value gradient");
  if (b.needs(3)) b.give(3, trace.empty(b.shape(3), b.dtype(3), "attention bias gradient"));

  // flash_api.cpp, mha_bwd: dQ accumulates in fp32, and grouped heads get dK and dV each.
  const Count groups = q.size(1) / k.size(1);
  const Tensor accumulator = trace.workspace(q.elements() * size_of(Dtype::fp32), "dQ accumulator");
  const Tensor expanded =
      trace.workspace(groups > 1 ? groups * (k.bytes() + v.bytes()) : 0, "expanded dK and dV");
  over_context(k, v, how, true, [&](Count keys) {
    trace.launch("attention_backward", attention_kernel(q, v, keys, how, true),
                 {&b.grad(), &q, &k, &v, &b.saved(3), &b.saved(4), &dq, &dk, &dv});
  });
  b.give(0, dq);
  b.give(1, dk);
  b.give(2, dv);
}

}  // namespace

Tensor fused_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                       const FusedAttention& how) {
  Trace& trace = q.trace();
  const Override dispatch(trace.modes.dispatch, how.kind == Kind::extension ? trace.fused_dispatch()
                                                                            : trace.modes.dispatch);
  Op op({&q, &k, &v, &bias});
  for (const Tensor* input : {&q, &k, &v, &bias}) op.save(*input);

  const Count rows = how.kind != Kind::efficient ? q.size(2)
                     : op.recorded()             ? round_up(q.size(2), 32)
                                                 : 0;
  const Tensor logsumexp = op.costly(Op::Cost::attention, [&] {
    return trace.empty({q.size(0), q.size(1), rows}, Dtype::fp32, "logsumexp");
  });
  Tensor output = op.costly(Op::Cost::attention, [&] {
    Tensor result = like(q, q.shape.with(3, v.size(3)), how.kind, "attention output");
    over_context(k, v, how, false, [&](Count keys) {
      trace.launch("attention", attention_kernel(q, v, keys, how, false),
                   {&q, &k, &v, &bias, &result});
    });
    return result;
  });
  op.save(output);
  op.save(logsumexp);
  if (how.kind != Kind::extension) {
    op.save(trace.empty({how.kind == Kind::flash ? 2 : 1}, Dtype::int64, "dropout seed"));
    op.save(trace.empty({}, Dtype::int64, "dropout offset"));
  }
  return op.finish(std::move(output), [how](Backward& b) { attention_backward(b, how); });
}

}  // namespace shardsim::model
