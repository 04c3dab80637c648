#include "sim/model/ops/projection.hpp"

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

/// Everything about one node that its backward needs.
struct Product {
  Count groups = 1;
  Count rows = 0;  ///< That the matmul sees: those of every rank under sequence parallelism.
  Count in = 0, out = 0;
  int weights = 0;
  Dtype dtype = Dtype::fp32;
  Split split = Split::none;
  bool sequence_parallel = false;
  bool regather = false;  ///< Only this rank's part of the input is saved.
  bool overlap = false;   ///< Userbuffers or async TP run the collective under its own matmul.
  bool megatron = false;
  bool fp8 = false;

  [[nodiscard]] Dtype operand() const { return fp8 ? Dtype::fp8 : dtype; }
  [[nodiscard]] bool gathers_input() const { return split == Split::column && sequence_parallel; }
  [[nodiscard]] bool scatters_output() const { return split == Split::row && sequence_parallel; }

  /// An (m x k) by (k x n) matmul in each group, whose result has `result` bytes an element.
  void launch(Trace& trace, Count m, Count n, Count k, Bytes result) const {
    Kernel kernel = matmul_kernel(trace, operand(), groups, m, n, k);
    kernel.flops = kernel.flops / (groups * rows_per_group()) * rows;  // Groups may be uneven.
    kernel.bytes = groups * ((m * k + k * n) * size_of(operand()) + m * n * result);
    kernel.aligned = rows_align(operand(), {in, out});
    trace.launch(groups > 1 ? "grouped_mm" : "mm", kernel, {});
  }
  [[nodiscard]] Count rows_per_group() const { return ceil_div(rows, groups); }
};

/// A scaled FP8 copy: one pass to find the scale, one to write it in both layouts.
Tensor to_fp8(const Tensor& x, const char* name, bool from_norm = false) {
  Trace& trace = x.trace();
  Tensor result = trace.empty(x.shape, Dtype::fp8, name);
  result.storage->weight = x.storage->weight;
  // Transformer Engine's delayed scaling takes the scale from earlier steps, so that the norm of
  // its LayerNormLinear writes the first layout.
  const bool delayed = trace.workload().kernels == Kernels::fused;
  if (!delayed) trace.launch("amax", KernelClass::reduction, {&x});
  if (delayed && from_norm)
    trace.launch("transpose", KernelClass::pointwise, {&result, &result});
  else
    trace.launch("cast_transpose", KernelClass::pointwise, {&x, &result, &result});
  return result;
}

Tensor all_gather_rows(const Tensor& x, const Product& p, bool overlapped) {
  Tensor whole = x.trace().empty({p.rows, x.size(-1)}, x.dtype, "gathered sequence");
  x.trace().transfer(TransferKind::all_gather, whole.bytes(), Axis::tensor, overlapped);
  return whole;
}

// ------------------------------------------------------------------------------------- backward

// The node's inputs are x, then each weight and its bias. It saves x, then each weight.
constexpr int weight_input(int i) { return 1 + 2 * i; }

void weight_gradients(Backward& b, const Product& p) {
  Trace& trace = b.trace();
  Count out = 0;
  Bytes result = size_of(p.dtype);
  for (int i = 0; i < p.weights; ++i) {
    const int input = weight_input(i);
    if (!b.needs(input)) continue;
    out += b.output_shape(i)[-1];
    if (b.accumulates_in_place(input)) {
      result = 2 * size_of(Dtype::fp32);
      continue;
    }
    Tensor gradient = trace.empty(b.shape(input), p.dtype, "weight gradient");
    gradient.is_view = true;  // Of the product with the transposed weight.
    b.give(input, std::move(gradient));
  }
  if (out > 0) p.launch(trace, out, p.in, p.rows_per_group(), result);
}

Tensor input_gradient(Backward& b, const Product& p) {
  Tensor gradient = b.trace().empty({p.rows, p.in}, p.dtype, "input gradient");
  p.launch(b.trace(), p.rows_per_group(), p.in, p.out, size_of(p.dtype));
  return gradient;
}

/// LinearWithGradAccumulationAndAsyncCommunication.backward: the input is gathered beside the input
/// gradient's matmul, and that gradient is reduced beside the weight gradient's.
void column_backward(Backward& b, const Product& p) {
  Trace& trace = b.trace();
  Tensor input;
  if (p.regather && b.saved(0)) input = all_gather_rows(b.saved(0), p, true);
  Tensor whole, part;
  if (b.needs(0)) whole = input_gradient(b, p);
  trace.join();

  const bool overlapped = p.megatron || p.overlap;
  if (whole) {
    part = p.sequence_parallel ? trace.empty(b.shape(0), p.dtype, "input gradient") : whole;
    trace.transfer(p.sequence_parallel ? TransferKind::reduce_scatter : TransferKind::all_reduce,
                   whole.bytes(), Axis::tensor, overlapped);
  }
  weight_gradients(b, p);
  trace.join();
  if (whole) b.give(0, reshape(part, b.shape(0)));
}

void product_backward(Backward& b, const Product& p) {
  Trace& trace = b.trace();
  const Override dispatch(trace.modes.dispatch,
                          p.megatron || p.fp8 ? trace.fused_dispatch() : trace.modes.dispatch);
  std::array<Tensor, 3> grads, quantised;
  for (int i = 0; i < p.weights; ++i) {
    if (!b.grad(i)) continue;
    grads[i] = reshape(b.grad(i), {-1, b.grad(i).size(-1)});
    if (p.fp8) quantised[i] = to_fp8(grads[i], "FP8 gradient");
  }

  if (p.split == Split::column) {
    column_backward(b, p);
  } else {
    Tensor gathered;
    if (p.scatters_output()) gathered = all_gather_rows(grads[0], p, p.overlap);
    if (b.needs(0)) b.give(0, reshape(input_gradient(b, p), b.shape(0)));
    trace.join();
    weight_gradients(b, p);
  }
  for (int i = 0; i < p.weights; ++i) b.give(weight_input(i) + 1, grads[i]);
}

// -------------------------------------------------------------------------------------- forward

Count out_features(const Affine& affine, bool transposed) {
  return affine.weight.size(transposed ? -1 : -2);
}

Product describe(const Tensor& x, std::span<const Affine> affines, const Multiplication& how) {
  const Trace& trace = x.trace();
  const Strategy& strategy = trace.strategy();
  const Tensor& weight = affines[0].weight;
  ensure(x.size(-1) == weight.size(how.transposed ? -2 : -1), "a linear layer's shapes agree");
  Product p{.rows = x.elements() / x.size(-1),
            .in = x.size(-1),
            .weights = static_cast<int>(affines.size()),
            .dtype = x.dtype,
            .split = strategy.tp > 1 ? how.split : Split::none,
            .sequence_parallel = trace.sequence_split,
            .megatron = trace.blueprint().megatron_core(),
            .fp8 = how.fp8};
  for (const Affine& affine : affines) p.out += out_features(affine, how.transposed);
  if (p.gathers_input()) p.rows *= strategy.tp;
  p.regather = p.gathers_input() && p.megatron;
  p.overlap = p.split != Split::none && p.sequence_parallel && strategy.options.tp_comm_overlap;
  if (weight.rank() == 3) p.groups = std::min(weight.size(0), p.rows);
  return p;
}

/// Sums the partial results of a row-parallel matmul, which `launch` issues.
template <typename Launch>
Tensor reduce_output(Tensor partial, const Product& p, const Launch& launch) {
  Trace& trace = partial.trace();
  if (!p.sequence_parallel) {
    launch();
    trace.transfer(TransferKind::all_reduce, partial.bytes(), Axis::tensor);
    return partial;
  }
  Tensor part = trace.empty(partial.shape.with(1, partial.size(1) / trace.strategy().tp), p.dtype,
                            "linear output");
  if (!p.overlap) launch();
  trace.transfer(TransferKind::reduce_scatter, partial.bytes(), Axis::tensor, p.overlap);
  if (p.overlap) launch();
  trace.join();
  return part;
}

}  // namespace

std::array<Tensor, 3> multiply(const Tensor& x, std::span<const Affine> affines,
                               const Multiplication& how) {
  Trace& trace = x.trace();
  std::array<Affine, 3> cast;
  std::array<const Tensor*, 7> inputs{};
  bool trains = false;
  for (std::size_t i = 0; i < affines.size(); ++i) {
    cast[i].bias = autocast_down(affines[i].bias);
    cast[i].weight = autocast_down(affines[i].weight);
    inputs[weight_input(i)] = &cast[i].weight;
    inputs[weight_input(i) + 1] = &cast[i].bias;
    trains = trains || cast[i].weight.requires_grad();
  }
  const Tensor input = to(autocast_down(x), cast[0].weight.dtype);
  inputs[0] = &input;
  const Product p = describe(input, {cast.data(), affines.size()}, how);

  const Override dispatch(trace.modes.dispatch,
                          p.megatron || p.fp8 ? trace.fused_dispatch() : trace.modes.dispatch);
  Op op(std::span<const Tensor* const>(inputs.data(), 1 + 2 * affines.size()));
  Tensor rows = reshape(input, {-1, p.in});
  if (p.fp8) rows = to_fp8(rows, "FP8 input", p.megatron && how.split == Split::column);
  const Tensor whole = p.gathers_input() ? all_gather_rows(rows, p, p.overlap) : rows;
  const Behaviours& behaviours = trace.behaviours();
  op.save(p.regather ? rows : whole, trains || behaviours.frozen_weights_need_gradients ||
                                         (how.functional && behaviours.replaces_linear));
  for (int i = 0; i < p.weights; ++i) {
    // Under Megatron the FP8 weights are a buffer, which is refreshed once a step.
    if (p.fp8 && !p.megatron) cast[i].weight = to_fp8(cast[i].weight, "FP8 weight");
    op.save(cast[i].weight, input.requires_grad());
  }

  std::array<Tensor, 3> outputs;
  Shape shape =
      p.gathers_input() ? input.shape.with(1, input.size(1) * trace.strategy().tp) : input.shape;
  for (int i = 0; i < p.weights; ++i) {
    shape[-1] = out_features(cast[i], how.transposed);
    const auto launch = [&] {
      if (p.megatron && i + 1 < p.weights) return;  // Its projections are one matrix.
      p.launch(trace, p.rows_per_group(), p.megatron ? p.out : shape[-1], p.in, size_of(p.dtype));
    };
    outputs[i] = op.costly(Op::Cost::matmul, [&] {
      Tensor result = trace.empty(shape, p.dtype, "linear output");
      if (p.split == Split::row) return reduce_output(std::move(result), p, launch);
      launch();
      return result;
    });
  }
  trace.join();
  op.finish_all(std::span(outputs).first(p.weights), [p](Backward& b) { product_backward(b, p); });
  return outputs;
}

// ------------------------------------------------------------------------------------ quantised

namespace {

/// The whole weight in the compute dtype, for one matmul. Experts take turns.
Tensor dequantise(Trace& trace, const Product& p) {
  Tensor weight = trace.empty({p.out, p.in}, p.dtype, "dequantised weight");
  const bool nf4 = trace.workload().quantize == Quantize::nf4;
  const Bytes packed = weight.elements() * trace.blueprint().quantization.stored_bits() / 8;
  // The scales of 4-bit weights are themselves dequantised and shifted first.
  trace.launch("dequantize",
               {.dtype = p.dtype,
                .launches = launch_count(p.groups * (nf4 ? 3 : 1)),
                .bytes = p.groups * (packed + weight.bytes())},
               {});
  return weight;
}

/// MatMul8bitLt: quantise each row, multiply into int32, scale back.
Tensor int8_product(const Tensor& x, const Shape& shape, Product p) {
  Trace& trace = x.trace();
  const Tensor half = to(x, Dtype::fp16);
  const Tensor rows = compute("int8 input", KernelClass::reduction, x.shape, Dtype::int8, {&half});
  trace.host_sync();  // It asks whether any column holds outliers.
  const Tensor sums = trace.empty(shape, Dtype::int32, "int32 product");
  p.dtype = Dtype::int8;
  p.launch(trace, p.rows_per_group(), p.out, p.in, size_of(Dtype::int32));
  const Tensor result =
      compute("linear output", KernelClass::pointwise, shape, Dtype::fp16, {&sums});
  return to(result, x.dtype);
}

/// transformers' FP8Linear: quantise the input in blocks, and multiply in FP8.
Tensor fp8_product(const Tensor& x, const Shape& shape, Product p) {
  const Tensor rows = compute("FP8 input", KernelClass::reduction, x.shape, Dtype::fp8, {&x});
  Tensor result = x.trace().empty(shape, p.dtype, "linear output");
  p.fp8 = true;
  p.launch(x.trace(), p.rows_per_group(), p.out, p.in, size_of(p.dtype));
  return result;
}

/// For 4-bit weights of any kind.
Tensor dequantised_product(const Tensor& x, const Shape& shape, const Product& p) {
  Trace& trace = x.trace();
  if (p.rows == 1) {  // One row is multiplied by the packed weight.
    Tensor result = trace.empty(shape, p.dtype, "linear output");
    Kernel kernel = matmul_kernel(trace, p.dtype, 1, 1, p.out, p.in);
    kernel.bytes = p.out * p.in * trace.blueprint().quantization.stored_bits() / 8;
    trace.launch("gemv_4bit", kernel, {&x, &result});
    return result;
  }
  const Tensor weight = dequantise(trace, p);
  Tensor result = trace.empty(shape, p.dtype, "linear output");
  p.launch(trace, p.rows_per_group(), p.out, p.in, size_of(p.dtype));
  return result;
}

}  // namespace

// As in bitsandbytes' autograd/_functions.py, no kind needs its input in backward, which
// dequantises.
Tensor multiply_quantised(const Tensor& x, const Affine& affine, bool transposed) {
  Trace& trace = x.trace();
  const Quantize kind = trace.workload().quantize;
  const Tensor input = to(x, compute_dtype(trace.workload().precision));
  const Product p = describe(input, {&affine, 1}, {.transposed = transposed});
  const Shape shape = input.shape.with(-1, p.out);
  Tensor result;
  {
    const Override dispatch(trace.modes.dispatch, Dispatch::extension);
    Op op({&input});
    op.save(input, kind == Quantize::nf4 && trace.behaviours().nf4_matmul_saves_input);
    result = kind == Quantize::int8  ? int8_product(input, shape, p)
             : kind == Quantize::fp8 ? fp8_product(input, shape, p)
                                     : dequantised_product(input, shape, p);
    result = op.finish(std::move(result), [p](Backward& b) {
      const Override issuer(b.trace().modes.dispatch, Dispatch::extension);
      const Tensor weight = dequantise(b.trace(), p);
      b.give(0, reshape(input_gradient(b, p), b.shape(0)));
    });
  }
  return to(result, x.dtype);
}

}  // namespace shardsim::model
