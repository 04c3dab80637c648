#include "sim/model/nn/experts.hpp"

#include <algorithm>
#include <cmath>

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/extras.hpp"

namespace shardsim::model {
namespace {

Tensor indices(Trace& trace, Count count) {
  return filled(trace, {count}, Dtype::int64, "routing indices");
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

/// `x[rows]` for each expert of a loop, `count` rows in all. In backward each scatters into zeros
/// as large as `x`, which autograd adds to the sum.
Tensor index_in_loop(const Tensor& x, Count count) {
  Op op({&x});
  const Tensor order = indices(x.trace(), count);
  op.save(order);
  Tensor rows = x.trace().empty(x.shape.with(0, count), x.dtype, "routed tokens");
  x.trace().launch("index", KernelClass::strided, {&rows, &order, &rows});
  return op.finish(std::move(rows), [](Backward& b) {
    Trace& trace = b.trace();
    Tensor sum = trace.empty(b.shape(0), b.dtype(0), "gradient");
    const Bytes all = trace.modes.launches * sum.bytes();
    trace.launch("zeros", {.dtype = sum.dtype, .bytes = all}, {});
    trace.launch("index_put_", KernelClass::strided, {&b.grad(), &b.saved(0), &b.grad()});
    trace.launch("add_", {.dtype = sum.dtype, .bytes = 3 * all}, {});
    b.give(0, std::move(sum));
  });
}

void gather_as_one(const Scope& scope) {
  scope.blueprint().modules[index(scope.id())].module.leaf = true;
}

/// nn.Module.training, which a trainer leaves on while the policy scores or generates.
bool in_training_mode(const Trace& trace) {
  return trace.training() || trace.settings().adapters_off ||
         (trace.generating() && trace.workload().mode == Mode::train);
}

/// GptOssExperts._apply_gate
Tensor clamped_swiglu(const Tensor& both) {
  const Count width = both.size(-1) / 2;
  const Tensor gate = clamp(slice(both, -1, width, 2));
  const Tensor up = clamp(slice(both, -1, width, 2));
  const Tensor gated = activate(gate, Activation::quick_gelu);
  return offset(up) * gated;
}

/// _weighted_sum, of [tokens, top_k, hidden] rows. Training takes a few tokens at a time.
Tensor weighted_sum(const Tensor& rows, const Tensor& weights) {
  const auto sum_of = [](const Tensor& some, const Tensor& theirs) {
    const Tensor weighted = some * theirs;
    return to(sum(weighted, 1), some.dtype);
  };
  constexpr Bytes chunk_bytes = Bytes{1} << 28;
  constexpr Count most_chunks = 64;
  const Bytes token =
      rows.size(1) * rows.size(2) * std::max(size_of(rows.dtype), size_of(weights.dtype));
  const Count count = rows.size(0),
              each = std::max({chunk_bytes / token, ceil_div(count, most_chunks), Count{1}});
  if (count <= each || !(rows.requires_grad() || weights.requires_grad()))
    return sum_of(rows, weights);

  std::vector<Count> sizes(count / each, each);
  if (count % each > 0) sizes.push_back(count % each);
  std::vector<Tensor> parts = split(rows, 0, sizes);
  const std::vector<Tensor> theirs = split(weights, 0, sizes);
  std::vector<const Tensor*> sums;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = sum_of(parts[i], theirs[i]);
    sums.push_back(&parts[i]);
  }
  return cat(sums, 0);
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
  if (options.listed_as_leaf && scope.scenario().behaviours.zero3_has_default_leaves)
    gather_as_one(scope);

  router_ = Router(scope, hidden, options.experts, options.top_k, options.routing);
  if (options.routing == Routing::gemma4) {
    norm_before_ = Norm(scope, "pre_feedforward_layernorm_2", hidden, NormKind::rms_olmo);
    norm_after_ = Norm(scope, "post_feedforward_layernorm_2", hidden, NormKind::rms_olmo);
  }
  if (options.latent > 0) {
    to_latent_ = Linear(scope, "fc1_latent_proj", hidden, {Role::none, options.latent});
    from_latent_ = Linear(scope, "fc2_latent_proj", options.latent, {Role::none, hidden});
  }
  add_experts(scope.child("experts"), options.latent > 0 ? options.latent : hidden);
  if (options.shared_width > 0)
    shared_ =
        FeedForward(scope, options.shared,
                    {.hidden = hidden, .width = options.shared_width, .activation = activation});
  if (options.shared_gate)
    shared_gate_ = Linear(scope, "shared_expert_gate", hidden, {Role::none, 1});
}

void MixtureOfExperts::add_experts(const Scope& scope, Count hidden) {
  experts_id_ = scope.id();
  // The stacked weights are parameters of this one module.
  if (!scope.scenario().behaviours.loops_over_experts || options_.loops_only_in_training)
    gather_as_one(scope);
  const int ranks = scope.scenario().strategy.ep;
  const LinearOptions linear{
      .replicated = ranks > 1, .adaptable = options_.adaptable, .experts = options_.experts};
  const Slice gate{Role::gate_proj, options_.width}, up{Role::up_proj, options_.width};
  up_ = options_.form == ExpertForm::ungated
            ? Linear(scope, "up_proj", hidden, up, linear)
            : Linear::fused(scope, "gate_up_proj", hidden, {gate, up}, linear);
  down_ = Linear(scope, "down_proj", options_.width, {Role::down_proj, hidden}, linear);
  if (options_.form != ExpertForm::clamped) return;

  const auto add_bias = [&](const char* name, Count local_width, Count width) {
    const ParamId id = scope.parameter(name, {ceil_div(options_.experts, ranks), local_width},
                                       options_.experts * width);
    scope.blueprint().parameters.back().parameter.expert = ranks > 1;
    return id;
  };
  up_bias_ =
      add_bias("gate_up_proj_bias", 2 * (ranks > 1 ? options_.width : scope.local(options_.width)),
               2 * options_.width);
  down_bias_ = add_bias("down_proj_bias", hidden, hidden);
}

Tensor MixtureOfExperts::operator()(const Tensor& x) const {
  const Call call(x.trace(), id_);
  Tensor shared;
  if (shared_gate_) {
    shared = shared_(x);
    const Tensor routed = run_routed(x, shared);
    shared = sigmoid(shared_gate_(x)) * shared;
    return routed + shared;
  }
  Tensor y = run_routed(x, shared);
  if (shared) return add_in_place(shared, y);
  if (from_latent_) y = from_latent_(y);
  if (norm_after_) y = norm_after_(y);
  return shared_ ? y + shared_(x) : y;
}

Tensor MixtureOfExperts::run_routed(const Tensor& x, Tensor& shared) const {
  Trace& trace = x.trace();
  const Strategy& strategy = trace.strategy();

  // Experts that are split by features need every token. Whole ones take each token once.
  const bool whole_experts = strategy.ep > 1;
  const bool deals_tokens = whole_experts && strategy.tp > 1 && !trace.sequence_split;
  Tensor tokens = reshape(x, {1, -1, x.size(-1)});
  const Count count = tokens.size(1);
  if (deals_tokens) tokens = scatter(tokens, 1);
  Tensor weights = router_(tokens);
  if (norm_before_) tokens = norm_before_(tokens);
  if (to_latent_) tokens = to_latent_(tokens);
  if (!whole_experts) {
    tokens = enter_tensor_parallel(tokens);
    weights = enter_tensor_parallel(weights);
  }

  const bool dispatched = whole_experts || trace.blueprint().megatron_core();
  // Liger and torch.compile change neither of these. MXFP4 has kernels of its own.
  const bool in_turn = trace.behaviours().loops_over_experts && !dispatched &&
                       trace.workload().quantize != Quantize::mxfp4;
  const bool every_expert =
      (options_.routing == Routing::llama4 && !dispatched) ||
      (in_turn && options_.loops_only_in_training && !in_training_mode(trace));
  Tensor y;
  {
    const Call experts(trace, experts_id_);
    const Tensor rows = reshape(tokens, {-1, tokens.size(-1)});
    if (every_expert)
      y = run_every_expert(rows, weights);
    else if (in_turn)
      y = run_in_turn(rows, reshape(weights, {-1, 1}));
    else if (dispatched || trace.fusing())
      y = run_dispatched(rows, reshape(weights, {-1, 1}));
    else
      y = run_as_transformers(rows, reshape(weights, {-1, 1}));
  }
  if (every_expert) {
    if (shared_) shared = shared_(x);
    y = to(sum(reshape(y, {options_.experts, -1, y.size(-1)}), 0), y.dtype);
  }
  y = reshape(y, tokens.shape);
  if (!whole_experts) y = leave_tensor_parallel(y);
  if (deals_tokens) y = slice(unscatter(y, 1), 1, count);
  return reshape(y, x.shape.with(-1, y.size(-1)));
}

Tensor MixtureOfExperts::activation(const Tensor& x) const {
  if (options_.form == ExpertForm::ungated) return activate(x, activation_);
  const bool in_python = options_.form == ExpertForm::clamped && !x.trace().fusing();
  return in_python ? clamped_swiglu(x) : gated_activation(x, {}, activation_);
}

// Llama4TextMoe: every expert gets every token, scaled by zero where it was not chosen.
Tensor MixtureOfExperts::run_every_expert(const Tensor& tokens, const Tensor& weights) const {
  Tensor rows = repeat_interleave(tokens, 0, options_.experts);
  rows = rows * pad(reshape(weights, {-1, 1}), 0, rows.size(0));
  const Tensor both = up_(rows);
  return down_(activation(both));
}

// integrations/moe.py, grouped_mm_experts_forward. Autocast does not know grouped_mm.
Tensor MixtureOfExperts::run_as_transformers(const Tensor& tokens, const Tensor& weights) const {
  Trace& trace = tokens.trace();
  const Count count = weights.size(0);
  const bool unsorts_first = trace.behaviours().experts_save_sorted_rows;
  const Tensor order = indices(trace, count);
  Tensor rows = embedding(tokens, indices(trace, count));
  const Tensor row_weights = unsorts_first ? weights : embedding(weights, order);
  // Releases that unsort last also blank the rows of other ranks' experts, even if there are none.
  const Tensor dropped =
      unsorts_first ? Tensor{} : filled(trace, {count, 1}, Dtype::boolean, "routing mask");
  if (dropped) rows = masked_fill(rows, dropped);

  Tensor y, bias;
  const auto multiply = [&](const Linear& projection, ParamId biases, const Tensor& input) {
    const Override off(trace.modes.autocast, {});
    if (biases != no<ParamId>) bias = embedding(trace.parameter(biases), order);
    y = projection(input);
    if (bias) y = add_in_place(y, bias);
    if (dropped) y = masked_fill(y, dropped);
  };
  multiply(up_, up_bias_, rows);
  y = activation(y);
  multiply(down_, down_bias_, y);

  const Shape by_token{tokens.size(0), options_.top_k, -1};
  if (unsorts_first) {  // index_copy saves its source.
    {
      Op op({&y});
      op.save(y);
      y = op.finish(compute("unsorted rows", KernelClass::strided, y.shape, y.dtype, {&y}),
                    [](Backward& b) { b.give(0, clone(b.grad())); });
    }
    return to(reshape(weighted_sum(reshape(y, by_token), reshape(weights, by_token)), tokens.shape),
              tokens.dtype);
  }
  Tensor weighted = y * row_weights;
  weighted = embedding(weighted, indices(trace, count));
  const Tensor summed = sum(reshape(weighted, by_token), 1);
  return to(reshape(summed, tokens.shape), tokens.dtype);
}

// MixtralSparseMoeBlock of transformers 4. One operator here stands for that of every expert.
Tensor MixtureOfExperts::run_in_turn(const Tensor& tokens, const Tensor& weights) const {
  Trace& trace = tokens.trace();
  const Count count = weights.size(0);
  const Tensor narrow = to(weights, tokens.dtype);
  const Count turns = std::min(options_.experts, count);
  // Granite sorts the rows once, and loops only over the matmuls.
  const Override looped(trace.modes.launches, options_.routing == Routing::granite ? 1 : turns);
  // torch.where waits for the GPU, which then idles until the expert's first matmul is launched.
  trace.host_sync();
  trace.launch("nonzero", {.kind = KernelClass::reduction, .dtype = Dtype::int64}, {});
  Tensor y = index_in_loop(tokens, count);
  {
    const Override matmuls(trace.modes.launches, turns);
    y = run_local(y, {});
  }
  y = y * index_in_loop(narrow, count);
  y = to(y, tokens.dtype);
  Op op({&y});
  op.save(y);  // index_add_ saves its source.
  return op.finish(compute("index_add_", KernelClass::strided, tokens.shape, y.dtype, {&y, &y}),
                   [](Backward& b) {
                     b.give(0, compute("index_select", KernelClass::strided, b.shape(0), b.dtype(0),
                                       {&b.grad()}));
                   });
}

// Megatron's kernels add the biases and multiply by the routing weights as they go.
Tensor MixtureOfExperts::run_local(const Tensor& rows, const Tensor& weights) const {
  Tensor y = up_(rows);
  for (const ParamId bias : {up_bias_, down_bias_})
    if (bias != no<ParamId>) y = also_reads(y, rows.trace().parameter(bias));
  y = activation(y);
  return down_(weights ? also_reads(y, weights) : y);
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
