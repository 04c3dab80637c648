#include "sim/model/traced/kernel_player.hpp"

#include <algorithm>
#include <cmath>

#include "sim/model/ops/ops.hpp"
#include "sim/model/ops/projection.hpp"

namespace shardsim::model::traced {
namespace {

/// Keeps the sum over a tape's kernels from overflowing.
constexpr double largest_quantity = 0x1p56;

Kernel kernel_at(const KernelPlayer& player, const Trace& trace, const KernelRow& row) {
  Kernel kernel{.kind = *row.kind,
                .dtype = player.resolve(row.dtype),
                .launches = launch_count(std::max<Count>(player.evaluate(row.launches), 1)),
                .useful = row.useful,
                .flops = player.evaluate(row.flops),
                .bytes = player.evaluate(row.bytes),
                .aligned = row.aligned};
  if (kernel.kind >= KernelClass::pointwise) return kernel;
  const auto side = [&](int i) { return std::max<Count>(player.evaluate(row.shape[i]), 1); };
  static_cast<void>(
      Shape{kernel.batch = side(0), kernel.m = side(1), kernel.n = side(2), kernel.k = side(3)}
          .elements());
  // cuDNN may use TF32 by default; cuBLAS only when told to.
  const bool tf32 =
      kernel.kind == KernelClass::convolution ||
      (kernel.kind == KernelClass::matmul && trace.workload().precision == Precision::tf32);
  if (kernel.dtype == Dtype::fp32 && tf32) kernel.dtype = Dtype::tf32;
  return kernel;
}

}  // namespace

Tensor tensor_over(StorageRef storage, const Shape& shape, Dtype dtype) {
  return {.storage = std::move(storage),
          .shape = shape,
          .strides = contiguous_strides(shape),
          .dtype = dtype};
}

Count KernelPlayer::evaluate(const Formula& formula) const {
  const auto b = static_cast<double>(batch),
             s = static_cast<double>(round_up(length, formula.multiple));
  const auto& t = formula.terms;
  const double value = t[0] + t[1] * b + s * (t[2] + t[3] * b + s * (t[4] + t[5] * b));
  if (!(std::abs(value) < largest_quantity)) Shape::too_large();
  return std::max<Count>(std::llround(value), 0);
}

void KernelPlayer::launch(Trace& trace, const Launch& step, Storages& storages) const {
  const KernelRow& row = *step.kernel;
  bool runs = step.made.empty();
  for (const auto& [storage, bytes] : step.made) {
    const auto make = [&, size = evaluate(*bytes)] {
      runs = true;
      return trace.empty({size}, Dtype::int8, row.name);
    };
    if (row.kind != KernelClass::attention) {
      storages[storage] = make().storage;
      continue;
    }
    const Tensor no_input = trace.external({}, Dtype::int8);
    storages[storage] = Op({&no_input}).costly(Op::Cost::attention, make).storage;
  }
  if (!runs || !row.kind) return;
  const Count scratch_bytes = evaluate(row.workspace);
  const Tensor scratch = scratch_bytes > 0 ? trace.workspace(scratch_bytes, row.name) : Tensor{};
  trace.launch(row.name, kernel_at(*this, trace, row), {});
}

void KernelPlayer::run_backward(Backward& b, const NodeBackward& program) const {
  const int saves = static_cast<int>(program.saved_for.size());
  Storages storages(std::max(program.storages, b.outputs() + saves));
  for (int i = 0; i < b.outputs(); ++i) storages[i] = b.grad(i).storage;
  for (int i = 0; i < saves; ++i) storages[b.outputs() + i] = b.saved(i).storage;

  const auto needs = [&](int input) { return b.needs(input); };
  for (const auto& step : program.steps) {
    if (const auto* kernel = std::get_if<Launch>(&step)) {
      if (kernel->needed_by.empty() || std::ranges::any_of(kernel->needed_by, needs))
        launch(b.trace(), *kernel, storages);
    } else if (const auto* freed = std::get_if<Free>(&step)) {
      storages[freed->storage] = {};
    } else if (const Give& give = std::get<Give>(step); needs(give.input)) {
      Tensor gradient =
          tensor_over(storages[give.storage], b.shape(give.input), b.dtype(give.input));
      gradient.is_view = give.is_view;
      b.give(give.input, std::move(gradient));
    }
  }
}

}  // namespace shardsim::model::traced
