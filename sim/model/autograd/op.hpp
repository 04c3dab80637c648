// How an operator tells autograd what it saves and what its backward does:
//
//   Tensor silu(const Tensor& x) {
//     Op op({&x});
//     op.save(x);                                   // Inputs before the kernel, results after it.
//     return op.finish(elementwise("silu", {&x}), [](Backward& b) {
//       b.give(0, elementwise("silu_backward", {&b.grad(), &b.saved(0)}));
//     });
//   }
//
// Between construction and `finish`, and in backward, other operators run without autograd or
// autocast, as they do inside a torch.autograd.Function.
#pragma once

#include <span>
#include <type_traits>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

struct Node;

class Backward {
 public:
  Backward(Trace& trace, const Node& node) : trace_(trace), node_(node) {}

  [[nodiscard]] Trace& trace() const { return trace_; }
  /// `None` for one of several outputs that nothing used.
  [[nodiscard]] const Tensor& grad(int output = 0) const;
  [[nodiscard]] const Shape& output_shape(int output) const;
  [[nodiscard]] int outputs() const;
  [[nodiscard]] int inputs() const;
  /// In the order of `Op::save`.
  [[nodiscard]] const Tensor& saved(int slot) const;
  [[nodiscard]] bool needs(int input) const;
  /// Whether the input is a parameter whose gradient a matmul adds into the framework's buffer.
  [[nodiscard]] bool accumulates_in_place(int input) const;
  /// Of an input that needs a gradient.
  [[nodiscard]] const Shape& shape(int input) const;
  [[nodiscard]] Dtype dtype(int input) const;
  /// Autograd then sums it over broadcast dimensions and casts it to the input's dtype. It is
  /// dropped if the input needs none.
  void give(int input, Tensor gradient) const;

 private:
  [[nodiscard]] ValueId value(int input) const;

  Trace& trace_;
  const Node& node_;
};

/// The backward of a copy, a cast or a broadcast.
inline constexpr auto pass_gradient = [](Backward& b) { b.give(0, b.grad()); };

class Op {
 public:
  /// The first input is not `None`.
  explicit Op(Operands inputs) : Op(std::span(inputs.begin(), inputs.size())) {}
  explicit Op(std::span<const Tensor* const> inputs);
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  ~Op();

  /// Whether there will be a backward at all.
  [[nodiscard]] bool recorded() const { return recorded_; }
  /// Takes the next slot, which stays `None` unless `wanted`.
  void save(const Tensor& tensor, bool wanted = true);

  /// Selective checkpointing keeps the results of attention and of every other matmul, as
  /// torchtitan's policy does, and does not make them again.
  enum class Cost : std::uint8_t { attention, matmul };
  template <typename Make>
  Tensor costly(Cost cost, const Make& make) {
    if (!selected(cost)) return make();
    return trace_.recomputing() ? take_kept() : keep(make());
  }

  /// `backward` takes a `Backward&`. It captures sizes and flags by value, never tensors.
  template <typename Function>
  Tensor finish(Tensor output, const Function& backward) {
    finish_all(std::span(&output, 1), backward);
    return output;
  }

  template <typename Function>
  void finish_all(std::span<Tensor> outputs, const Function& backward) {
    static_assert(std::is_trivially_copyable_v<Function> && alignof(Function) <= alignof(Count));
    const auto run = [](const void* closure, Backward& b) {
      (*static_cast<const Function*>(closure))(b);
    };
    record(outputs, run, &backward, sizeof(Function));
  }

 private:
  bool selected(Cost cost);
  Tensor keep(Tensor result);
  Tensor take_kept();
  void record(std::span<Tensor> outputs, void (*run)(const void*, Backward&), const void* closure,
              std::size_t size);

  Trace& trace_;
  bool grad_;
  std::optional<Dtype> autocast_;
  bool recorded_ = false;
};

}  // namespace shardsim::model
