#include "sim/model/nn/recurrent_mixers.hpp"

#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/extras.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::model {
namespace {

/// [batch, this rank's tokens, all features] to [batch, all tokens, `width` features].
Tensor trade_for_sequence(const Tensor& x, Count width) {
  return all_to_all(x, {x.size(0), x.size(1) * x.trace().strategy().cp, width}, Axis::context);
}

Tensor trade_for_features(const Tensor& x, Count width) {
  return all_to_all(x, {x.size(0), x.size(1) / x.trace().strategy().cp, width}, Axis::context);
}

/// The first rows of a parameter, for this context rank's heads.
Tensor rows_of(Trace& trace, ParamId id, Count rows) {
  return id == no<ParamId> ? Tensor{} : slice(trace.parameter(id), 0, rows);
}

/// apply_mask_to_padding_states
Tensor without_padding(const Tensor& x) {
  return x.trace().workload().padding && x.trace().pass() == 0 ? scale(x) : x;
}

/// One of `ranks` parts of the heads. A part keeps whole groups of value heads.
DeltaNetOptions part_of(DeltaNetOptions sizes, int ranks) {
  const Count group = sizes.value_heads / sizes.key_heads;
  sizes.value_heads = ceil_div(sizes.value_heads, ranks);
  sizes.key_heads = ceil_div(sizes.key_heads, ranks);
  sizes.value_heads = sizes.value_heads < group ? sizes.value_heads : sizes.key_heads * group;
  return sizes;
}

ScanSizes part_of(ScanSizes sizes, int ranks) {
  sizes.groups = ceil_div(sizes.groups, ranks);
  sizes.heads = round_up(ceil_div(sizes.heads, ranks), sizes.groups);
  return sizes;
}

Count key_width(const DeltaNetOptions& s) { return s.key_heads * s.key_size; }
Count value_width(const DeltaNetOptions& s) { return s.value_heads * s.value_size; }
Count conv_width(const DeltaNetOptions& s) { return 2 * key_width(s) + value_width(s); }

void check_split(const Scope& scope, Count heads, Count local_heads) {
  const int tp = scope.scenario().strategy.tp;
  if (local_heads * tp != heads)
    throw InputError(scope.scenario().where(keys::tp),
                     "tp={} cannot split the {} heads of the recurrent layers with their groups; "
                     "choose a divisor of both",
                     tp, heads);
}

/// A slice of `width` features of which each tensor rank gets `local`.
Slice split_as(Count width, Count local) { return {Role::column, width, local}; }

/// Qwen3NextRMSNormGated
Tensor norm_then_gate(const Tensor& x, const Tensor& gate, const Tensor& weight) {
  if (fuses_scans(x.trace()))
    return normalise(also_reads(x, gate), weight, {}, {.name = "gated norm", .extension = true});
  Tensor y = to(x, Dtype::fp32);
  Tensor inverse = mean(pow(y), -1);
  inverse = rsqrt(offset(inverse));
  y = y * inverse;
  y = weight * to(y, x.dtype);
  y = y * activate(to(gate, Dtype::fp32), Activation::silu);
  return to(y, x.dtype);
}

}  // namespace

DeltaNet::DeltaNet(const Scope& parent, const Decoder& decoder)
    : local_(part_of(decoder.delta_net, parent.scenario().strategy.tp)) {
  const DeltaNetOptions& all = decoder.delta_net;
  check_split(parent, all.value_heads, local_.value_heads);
  const Scope scope = parent.child(decoder.names.recurrent);
  id_ = scope.id();
  dt_bias_ = scope.parameter("dt_bias", {local_.value_heads}, all.value_heads);
  a_log_ = scope.parameter("A_log", {local_.value_heads}, all.value_heads);
  // The convolution's module is never called, so its weight counts as this one's.
  conv_ = scope.parameter("conv1d.weight", {conv_width(local_), 1, all.taps},
                          conv_width(all) * all.taps);
  const Slice qkv = split_as(conv_width(all), conv_width(local_));
  const Slice z = split_as(value_width(all), value_width(local_));
  const Slice each_head = split_as(all.value_heads, local_.value_heads);
  if (all.joined_projections) {
    qkv_ = Linear::fused(scope, "in_proj_qkvz", decoder.hidden, {qkv, z});
    b_ = Linear::fused(scope, "in_proj_ba", decoder.hidden, {each_head, each_head});
  } else {
    qkv_ = Linear(scope, "in_proj_qkv", decoder.hidden, qkv);
    z_ = Linear(scope, "in_proj_z", decoder.hidden, z);
    b_ = Linear(scope, "in_proj_b", decoder.hidden, each_head);
    a_ = Linear(scope, "in_proj_a", decoder.hidden, each_head);
  }
  const Scope norm = scope.child("norm");
  norm_id_ = norm.id();
  norm_ = norm.parameter("weight", {all.value_size});
  output_ = Linear(scope, "out_proj", value_width(all), {Role::row, decoder.hidden});
}

std::array<Tensor, 4> DeltaNet::projections(const Tensor& x, std::array<Tensor, 3>& held) const {
  if (z_) {
    auto [qkv, z, b] = project(x, {&qkv_, &z_, &b_});
    return {std::move(qkv), std::move(z), std::move(b), a_(x)};
  }
  // They are laid out by key head, so every part is copied out.
  held = project(x, {&qkv_, &b_});
  const std::vector<Tensor> large = split(held[0], 2, {conv_width(local_), value_width(local_)});
  const std::vector<Tensor> small = split(held[1], 2, {local_.value_heads, local_.value_heads});
  held[2] = contiguous(large[0]);
  return {clone(held[2]), contiguous(large[1]), contiguous(small[0]), contiguous(small[1])};
}

Tensor DeltaNet::operator()(const Tensor& x) const {
  Trace& trace = x.trace();
  const Call call(trace, id_);
  const DeltaNetOptions s = part_of(local_, trace.strategy().cp);
  std::array<Tensor, 3> held;
  auto [mixed, z, b, a] = projections(without_padding(x), held);
  held[2] = {};
  mixed = trade_for_sequence(mixed, conv_width(s));
  z = trade_for_sequence(z, value_width(s));
  for (Tensor* small : {&b, &a}) *small = trade_for_sequence(*small, s.value_heads);

  const Shape state{z.size(0), s.value_heads, s.key_size, s.value_size};
  cache_state(trace, state, mixed, s.taps);
  mixed = causal_conv(mixed, rows_of(trace, conv_, conv_width(s)), {});
  const std::vector<Tensor> qkv = split(mixed, 2, {key_width(s), key_width(s), value_width(s)});
  const auto heads = [](const Tensor& part, Count size) {
    return reshape(part, {part.size(0), part.size(1), -1, size});
  };
  const Tensor beta = sigmoid(b);
  const Tensor rate = scale(exp(to(rows_of(trace, a_log_, s.value_heads), Dtype::fp32)));
  const Tensor decay =
      softplus(to(a, Dtype::fp32) + rows_of(trace, dt_bias_, s.value_heads)) * rate;

  const Tensor v = heads(qkv[2], s.value_size);
  const Tensor scanned =
      trace.pass() > 0
          ? recurrent_step(v, state)
          : gated_delta_rule(heads(qkv[0], s.key_size), heads(qkv[1], s.key_size), v, decay, beta);
  Tensor y = fuses_scans(trace) ? scanned : clone(scanned);  // It joins a list of one.
  {
    const Call norm(trace, norm_id_);
    y = norm_then_gate(y, heads(z, s.value_size), trace.parameter(norm_));
  }
  return output_(trade_for_features(reshape(y, z.shape), value_width(local_)));
}

Mamba::Mamba(const Scope& parent, const Decoder& decoder)
    : local_(part_of(decoder.mamba.sizes, parent.scenario().strategy.tp)) {
  const MambaOptions& options = decoder.mamba;
  const ScanSizes& all = options.sizes;
  check_split(parent, all.heads, local_.heads);
  const Scope scope = parent.child(decoder.names.recurrent);
  id_ = scope.id();
  dt_bias_ = scope.parameter("dt_bias", {local_.heads}, all.heads);
  a_log_ = scope.parameter("A_log", {local_.heads}, all.heads);
  d_ = scope.parameter("D", {local_.heads}, all.heads);
  conv_ = scope.parameter("conv1d.weight", {local_.conv_width(), 1, options.taps},
                          all.conv_width() * options.taps);
  if (options.conv_bias)
    conv_bias_ = scope.parameter("conv1d.bias", {local_.conv_width()}, all.conv_width());
  norm_ = scope.parameter("norm.weight", {local_.inner()}, all.inner());
  const auto width = [](const ScanSizes& s) { return s.inner() + s.conv_width() + s.heads; };
  const LinearOptions linear{.bias = options.projection_bias};
  input_ = Linear(scope, "in_proj", decoder.hidden, split_as(width(all), width(local_)), linear);
  output_ = Linear(scope, "out_proj", all.inner(), {Role::row, decoder.hidden}, linear);
}

Tensor Mamba::operator()(const Tensor& x) const {
  Trace& trace = x.trace();
  const Call call(trace, id_);
  const ScanSizes s = part_of(local_, trace.strategy().cp);
  const Tensor projected =
      trade_for_sequence(input_(without_padding(x)), s.inner() + s.conv_width() + s.heads);
  const ScanWeights weights{
      rows_of(trace, conv_, s.conv_width()), rows_of(trace, conv_bias_, s.conv_width()),
      rows_of(trace, dt_bias_, s.heads),     rows_of(trace, a_log_, s.heads),
      rows_of(trace, d_, s.heads),           rows_of(trace, norm_, s.inner())};
  const Tensor mixed = mamba2_mix(projected, weights, s);
  return output_(
      trade_for_features(fuses_scans(trace) ? mixed : to(mixed, x.dtype), local_.inner()));
}

}  // namespace shardsim::model
