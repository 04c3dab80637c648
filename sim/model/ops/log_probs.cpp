#include "sim/model/ops/log_probs.hpp"

#include <algorithm>
#include <array>

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/extras.hpp"
#include "sim/model/ops/projection.hpp"

namespace shardsim::model {
namespace {

constexpr Count tile_tokens = 4096, tile_classes = 32768;

/// Over the last dimension. `pieces` is the number of parts that a Python loop takes it in.
Tensor logsumexp(const Tensor& x, const Shape& result, Count pieces) {
  const Shape piece{ceil_div(x.shape.elements(), pieces)};
  Op op({&x});
  op.save(x);
  {
    const Tensor shifted = x.trace().empty(piece, x.dtype, "logsumexp");
    x.trace().launch("exp", KernelClass::pointwise, {&x, &x, &x, &x});
  }
  Tensor sums = compute("logsumexp", KernelClass::reduction, result, x.dtype, {&x, &x});
  op.save(sums);
  return op.finish(std::move(sums), [pieces](Backward& b) {  // grad * (x - result).exp()
    const Tensor& input = b.saved(0);
    const Tensor shifted = pieces == 1 ? elementwise("sub", {&input}) : Tensor{};
    const Tensor exponentials = elementwise("exp", {&input});
    b.give(0, elementwise("mul", {&exponentials}));
  });
}

/// F.log_softmax(row).gather(labels) for each row of a Python loop, whose backward stacks them.
Tensor gather_by_rows(const Tensor& logits, const Shape& result) {
  Op op({&logits});
  const Shape kept =
      op.recorded() ? logits.shape : logits.shape.with(0, std::min<Count>(logits.size(0), 2));
  const Tensor rows = logits.trace().empty(kept, logits.dtype, "log_softmax");
  logits.trace().launch("log_softmax", KernelClass::reduction, {&logits, &logits});
  op.save(rows);
  const Tensor picked = logits.trace().empty(result, logits.dtype, "gather");
  return op.finish(picked, [](Backward& b) {
    const Tensor& saved = b.saved(0);
    // Each row's gradient takes the place of its saved log-softmax.
    b.trace().launch("log_softmax_backward", KernelClass::reduction,
                     {&saved, &saved, &saved, &saved});
    {
      const Tensor in_hand = b.trace().empty(saved.shape.with(0, 2), saved.dtype, "logit gradient");
    }
    b.give(0, compute("stack", KernelClass::strided, saved.shape, saved.dtype, {&saved}));
  });
}

/// F.kl_div(input, target, reduction="none", log_target=True)
Tensor kl_divergence(const Tensor& input, const Tensor& target) {
  const Tensor difference = target - input;
  return exp(target) * difference;
}

struct Tiles {
  Count tokens = 0, features = 0, classes = 0, teacher_width = 0;
  Dtype dtype{};

  [[nodiscard]] Count rows() const { return std::min(tokens, tile_tokens); }

  /// The divergence works in two fp32 tiles.
  [[nodiscard]] Tensor allocate(Trace& trace) const {
    return teacher_width > 0 ? trace.empty({2, rows(), tile_classes}, Dtype::fp32, "logit tiles")
                             : trace.empty({rows(), tile_classes}, dtype, "logit tile");
  }

  /// A tile's part of the weight, where it has to be cast.
  [[nodiscard]] Tensor cast(const Tensor& weight) const {
    if (weight.dtype == dtype) return {};
    return weight.trace().empty({std::min(classes, tile_classes), features}, dtype, "cast");
  }

  /// One matmul over every tile, with `width` features, and a kernel that reads its result.
  void multiply(Trace& trace, Count width, Count times) const {
    const Count columns = std::min(classes, tile_classes);
    const Count count = times * ceil_div(tokens, rows()) * ceil_div(classes, columns);
    const Bytes logits = Shape{times, tokens, classes, size_of(dtype)}.elements();
    Kernel kernel = matmul_kernel(trace, dtype, 1, rows(), columns, width);
    kernel.launches = launch_count(count);
    kernel.flops = Shape{2, times, tokens, classes, width}.elements();
    kernel.bytes = logits + Shape{count, rows() + columns, width, size_of(dtype)}.elements();
    trace.launch("mm", kernel, {});
  }

  void project(Trace& trace, Count times) const {
    multiply(trace, features, times);
    if (teacher_width > 0) multiply(trace, teacher_width, times);
    const Bytes each = teacher_width > 0 ? 2 * size_of(Dtype::fp32) : size_of(dtype);
    trace.launch(
        "logit statistics",
        {.kind = KernelClass::reduction, .bytes = Shape{times, tokens, classes, each}.elements()},
        {});
  }
};

void tiled_backward(Backward& b, const Tiles& tiles) {
  Trace& trace = b.trace();
  const Override issuer(trace.modes.dispatch, Dispatch::extension);
  std::array<Tensor, 2> sums;
  for (int i = 0; i < 2; ++i)
    if (b.needs(i)) sums[i] = filled(trace, b.shape(i), Dtype::fp32, "fp32 gradient");
  const Tensor tile = tiles.allocate(trace);
  const Tensor cast = tiles.cast(b.saved(1));
  const Tensor narrowed =
      tiles.teacher_width > 0 && tiles.dtype != Dtype::fp32
          ? trace.empty({tiles.rows(), std::min(tiles.classes, tile_classes)}, tiles.dtype, "cast")
          : Tensor{};
  if (tiles.classes > tile_classes) {  // The next of each is made before the last is dropped.
    const Tensor next = cast ? tiles.cast(b.saved(1)) : Tensor{};
    const Tensor again = narrowed ? empty_like(narrowed, narrowed.dtype, "cast") : Tensor{};
  }
  tiles.project(trace, 1);
  std::array<Tensor, 2> gradients;
  for (int i = 0; i < 2; ++i) {
    if (!sums[i]) continue;
    tiles.multiply(trace, tiles.features, 1);
    gradients[i] = to(sums[i], b.dtype(i));
  }
  for (int i = 0; i < 2; ++i)
    if (gradients[i]) b.give(i, gradients[i]);
}

}  // namespace

Tensor label_log_probs(const Tensor& logits) {
  Trace& trace = logits.trace();
  const Shape each = logits.shape.with(2, 1);
  const Tensor labels = filled(trace, each, Dtype::int64, "labels");
  if (!trace.behaviours().selects_log_softmax) return gather(log_softmax(logits), labels);
  if (logits.dtype != Dtype::fp32) return gather_by_rows(logits, each);
  const Tensor selected = gather(logits, labels);
  return selected - logsumexp(logits, each, std::max<Count>(logits.size(0), 2));
}

Tensor jensen_shannon(const Tensor& student, const Tensor& teacher) {
  const Tensor cooled_student = scale(student), cooled_teacher = scale(teacher);
  const Tensor of_student = log_softmax(cooled_student), of_teacher = log_softmax(cooled_teacher);
  Tensor mixture;
  {
    Tensor both;
    {
      const Tensor first = offset(of_student), second = offset(of_teacher);
      both = cat({&first, &second}, 0);
    }
    mixture = logsumexp(both, student.shape, 1);
  }
  const Tensor from_teacher = kl_divergence(mixture, of_teacher);
  const Tensor from_student = kl_divergence(mixture, of_student);
  Tensor total = scale(from_teacher);
  total = total + scale(from_student);
  total =
      largest(total, total.trace().external(total.shape, Dtype::boolean));  // The labelled rows.
  return sum(reshape(total, {total.size(0), -1}), 1);
}

Tensor tiled_token_values(const Tensor& hidden, const Tensor& weight, Count teacher_width) {
  Trace& trace = hidden.trace();
  const Tiles tiles{hidden.size(0), hidden.size(1), weight.size(0), teacher_width,
                    trace.modes.autocast.value_or(hidden.dtype)};
  const Override dispatch(trace.modes.dispatch, Dispatch::extension);
  Op op({&hidden, &weight});
  op.save(hidden);
  op.save(weight);
  if (teacher_width > 0)
    op.save(filled(trace, {tiles.tokens, teacher_width}, hidden.dtype, "teacher's hidden states"));
  const Tensor tile = tiles.allocate(trace);
  const Tensor cast = tiles.cast(weight);
  // The Jensen-Shannon divergence takes three passes, which share a tile where they turn.
  tiles.project(trace, teacher_width > 0 && tiles.classes > tile_classes ? 3 : 1);
  return op.finish(filled(trace, {tiles.tokens, 1}, Dtype::fp32, "log-probabilities"),
                   [tiles](Backward& b) { tiled_backward(b, tiles); });
}

}  // namespace shardsim::model
