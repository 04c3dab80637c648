#include "sim/model/nn/experts.hpp"

#include <algorithm>
#include <cmath>

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/collectives.hpp"

namespace shardsim::model {
namespace {

Tensor indices(Trace& trace, Count count) {
  return filled(trace, {count}, Dtype::int64, "routing indices");
}

/// The largest `k` of each row.
Tensor top_k(const Tensor& x, Count k) {
  Op op({&x});
  Tensor values = compute("topk", KernelClass::reduction, x.shape.with(-1, k), x.dtype, {&x});
  op.save(x.trace().empty(values.shape, Dtype::int64, "routing indices"));
  return op.finish(std::move(values), [](Backward& b) {
    b.give(0, compute("scatter", KernelClass::strided, b.shape(0), b.dtype(0), {&b.grad()}));
  });
}

/// Picks rows, or adds them up, so that there are `count`; backward does the other.
Tensor rearrange(const Tensor& x, Count count) {
  const auto kernel = [](const Tensor& rows, const Shape& shape, const Tensor& order) {
    return compute("routed tokens", KernelClass::strided, shape, rows.dtype, {&rows, &order});
  };
  Op op({&x});
  const Tensor order = indices(x.trace(), std::max(count, x.size(0)));
  op.save(order);
  return op.finish(kernel(x, x.shape.with(0, count), order),
                   [kernel](Backward& b) { b.give(0, kernel(b.grad(), b.shape(0), b.saved(0))); });
}

/// Megatron's activation kernel multiplies by the routing weights as it goes.
Tensor weighted_in_kernel(const Tensor& rows, const Tensor& weights) {
  Op op({&rows, &weights});
  op.save(weights);
  return op.finish(rows, [](Backward& b) {
    b.give(0, b.grad());
    if (b.needs(1)) b.give(1, b.trace().empty(b.shape(1), b.dtype(1), "routing weight gradient"));
  });
}

/// The rows that the busiest expert rank receives, when each rank sends `rows`.
Count received_rows(const Trace& trace, Count rows) {
  const double imbalance =
      std::min<double>(trace.workload().routing_imbalance, trace.strategy().ep);
  return static_cast<Count>(std::ceil(static_cast<double>(rows) * imbalance));
}

}  // namespace

MixtureOfExperts::MixtureOfExperts(const Scope& parent, std::string_view name, Count hidden,
                                   Activation activation, const ExpertOptions& options)
    : options_(options), activation_(activation) {
  const Scope scope = parent.child(name);
  id_ = scope.id();

  const Scope router = scope.child("gate");
  router_id_ = router.id();
  router_ = router.parameter("weight", {options.experts, hidden});
  if (options.router_bias) router.buffer(options.experts * size_of(Dtype::fp32));

  const Scope experts = scope.child("experts");
  experts_id_ = experts.id();
  const LinearOptions linear{.replicated = scope.scenario().strategy.ep > 1,
                             .experts = options.experts};
  gate_up_ =
      Linear::fused(experts, "gate_up_proj", hidden,
                    {{Role::gate_proj, options.width}, {Role::up_proj, options.width}}, linear);
  down_ = Linear(experts, "down_proj", options.width, {Role::down_proj, hidden}, linear);

  if (options.shared_width > 0)
    shared_ = GatedMlp(scope, "shared_experts",
                       {.hidden = hidden, .width = options.shared_width, .activation = activation});
}

Tensor MixtureOfExperts::operator()(const Tensor& x) const {
  Trace& trace = x.trace();
  const Strategy& strategy = trace.strategy();
  const Call call(trace, id_);

  // Experts that are split by features need every token. Whole ones take each token once.
  const bool whole_experts = strategy.ep > 1;
  const bool deals_tokens = whole_experts && strategy.tp > 1 && !trace.sequence_split;
  Tensor tokens = reshape(x, {1, -1, x.size(-1)});
  const Count count = tokens.size(1);
  if (deals_tokens) tokens = scatter(tokens, 1);
  Tensor weights = route(tokens);
  if (!whole_experts) {
    tokens = enter_tensor_parallel(tokens);
    weights = enter_tensor_parallel(weights);
  }

  Tensor y;
  {
    const Call experts(trace, experts_id_);
    const Tensor rows = reshape(tokens, {-1, x.size(-1)});
    const bool dispatched = whole_experts || trace.fusing() || trace.blueprint().megatron_core();
    y = dispatched ? run_dispatched(rows, reshape(weights, {-1, 1}))
                   : run_as_transformers(rows, reshape(weights, {-1, 1}));
  }
  y = reshape(y, tokens.shape);
  if (!whole_experts) y = leave_tensor_parallel(y);
  if (deals_tokens) y = slice(unscatter(y, 1), 1, count);
  y = reshape(y, x.shape);
  return shared_ ? y + shared_(x) : y;
}

Tensor MixtureOfExperts::route(const Tensor& tokens) const {
  Trace& trace = tokens.trace();
  const Call call(trace, router_id_);
  const bool upcasts = options_.fp32_router && !trace.blueprint().megatron_core();
  const Tensor input = upcasts ? to(tokens, Dtype::fp32) : tokens;
  const Tensor weight = trace.parameter(router_);
  const Tensor logits = linear(input, upcasts ? to(weight, Dtype::fp32) : weight, {});
  const Tensor probabilities = softmax(logits, Dtype::fp32);
  Tensor weights = top_k(probabilities, options_.top_k);
  weights = weights / sum(weights, -1);
  return options_.cast_weights ? to(weights, logits.dtype) : weights;
}

// integrations/moe.py, grouped_mm_experts_forward. Autocast does not know grouped_mm.
Tensor MixtureOfExperts::run_as_transformers(const Tensor& tokens, const Tensor& weights) const {
  Trace& trace = tokens.trace();
  const Count count = weights.size(0);
  const Tensor order = indices(trace, count);
  Tensor rows = embedding(tokens, indices(trace, count));
  const Tensor row_weights = embedding(weights, order);
  const Tensor dropped = filled(trace, {count, 1}, Dtype::boolean, "routing mask");
  rows = masked_fill(rows, dropped);

  Tensor y;
  {
    const Override off(trace.modes.autocast, {});
    y = gate_up_(rows);
    y = masked_fill(y, dropped);
    y = gated_activation(y, {}, activation_);
    y = down_(y);
    y = masked_fill(y, dropped);
  }
  const bool unsorts_first = trace.behaviours().experts_save_sorted_rows;
  if (unsorts_first) {  // index_copy saves its source.
    Op op({&y});
    op.save(y);
    y = op.finish(compute("unsorted rows", KernelClass::strided, y.shape, y.dtype, {&y}),
                  pass_gradient);
  }
  Tensor weighted = y * row_weights;
  if (!unsorts_first) weighted = embedding(weighted, indices(trace, count));
  const Tensor summed = sum(reshape(weighted, {tokens.size(0), options_.top_k, -1}), 1);
  return to(reshape(summed, tokens.shape), tokens.dtype);
}

Tensor MixtureOfExperts::run_local(const Tensor& rows, const Tensor& weights) const {
  Tensor y = gate_up_(rows);
  y = gated_activation(y, {}, activation_);
  return down_(weighted_in_kernel(y, weights));
}

// megatron/core/transformer/moe/token_dispatcher.py
Tensor MixtureOfExperts::run_dispatched(const Tensor& tokens, const Tensor& weights) const {
  Trace& trace = tokens.trace();
  const int ranks = trace.strategy().ep;
  const Count sent = weights.size(0), received = received_rows(trace, sent);
  Tensor y = autocast_down(tokens);

  if (ranks == 1 ||
      trace.strategy().options.moe_token_dispatcher_type == TokenDispatcher::allgather) {
    const Tensor all_weights = all_gather(weights, 0, Axis::expert);
    y = all_gather(y, 0, Axis::expert);
    const Count all_tokens = y.size(0);
    trace.host_sync();
    y = rearrange(y, received);
    y = run_local(y, rearrange(all_weights, received));
    y = rearrange(y, all_tokens);
    return reduce_scatter(y, 0, Axis::expert);
  }

  trace.transfer(TransferKind::all_gather, ranks * options_.experts * size_of(Dtype::int64),
                 Axis::expert);
  y = rearrange(y, sent);
  trace.host_sync();
  y = all_to_all(y, y.shape.with(0, received), Axis::expert);
  const Tensor row_weights = all_to_all(rearrange(weights, sent), {received, 1}, Axis::expert);
  // Rows arrive in the order of their senders, and several local experts need them in their own.
  const bool sorts = options_.experts > ranks;
  if (sorts) y = rearrange(y, received);
  y = run_local(y, row_weights);
  if (sorts) y = rearrange(y, received);
  y = all_to_all(y, y.shape.with(0, sent), Axis::expert);
  return rearrange(y, tokens.size(0));
}

}  // namespace shardsim::model
