#include "sim/model/fusion.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace shardsim::model {
namespace {

class Fusion {
 public:
  Fusion(Tape& tape, const Weights& weights)
      : tape_(tape), weights_(weights), states_(tape.tensors.size()) {}

  std::vector<Event> run(std::span<const Event> events) {
    out_.reserve(events.size());
    while (!events.empty()) {
      const std::size_t size = group_size(events);
      append_group(events.first(size));
      events = events.subspan(size);
    }
    return std::exchange(out_, {});
  }

 private:
  enum class State : std::uint8_t { outside, allocated, elided };

  [[nodiscard]] const Kernel& kernel(const Event& event) const {
    return tape_.kernels[event.subject].kernel;
  }

  [[nodiscard]] bool fusible(const Event& event) const {
    switch (event.action) {
      case Action::alloc:
      case Action::free:
      case Action::gradient:
      case Action::borrow:
        return true;
      case Action::enter:
      case Action::exit:
        return !weights_.modules[event.subject].layer;
      case Action::kernel:
        return kernel(event).kind >= KernelClass::pointwise && kernel(event).launches == 1 &&
               kernel(event).dispatch == Dispatch::compiled;
      default:
        return false;
    }
  }

  /// Up to the last kernel that fuses with the first, and the frees that follow it.
  [[nodiscard]] std::size_t group_size(std::span<const Event> events) const {
    std::size_t size = 0;
    int reductions = 0;
    for (std::size_t i = 0; i < events.size() && fusible(events[i]); ++i) {
      const bool launch = events[i].action == Action::kernel;
      if (launch && kernel(events[i]).kind == KernelClass::reduction && ++reductions > 1) break;
      if (launch || (events[i].action == Action::free && i == size)) size = i + 1;
    }
    return std::max<std::size_t>(size, 1);
  }

  /// Marks the tensors that the group both allocates and frees, and gives their size.
  Bytes elide(std::span<const Event> group) {
    Bytes elided = 0;
    for (const Event& event : group) {
      if (event.action == Action::alloc) states_[event.subject] = State::allocated;
      if (event.action != Action::free || states_[event.subject] != State::allocated) continue;
      states_[event.subject] = State::elided;
      elided += tape_.tensors[event.subject].bytes;
    }
    return elided;
  }

  void append_group(std::span<const Event> group) {
    const auto is_kernel = [](const Event& event) { return event.action == Action::kernel; };
    if (std::count_if(group.begin(), group.end(), is_kernel) < 2) {
      out_.insert(out_.end(), group.begin(), group.end());
      return;
    }
    Kernel fused = kernel(*std::find_if(group.begin(), group.end(), is_kernel));
    fused.kind = KernelClass::pointwise;
    fused.bytes = -2 * elide(group);
    Bytes newest = 0, result = 0;  // Allocated since the last kernel, and by that kernel.
    for (const Event& event : group) {
      if (event.action == Action::alloc) {
        newest = std::max(newest, tape_.tensors[event.subject].bytes);
      }
      if (!is_kernel(event)) continue;
      // A kernel that allocates nothing works in place, on a result that is still in registers.
      fused.bytes += kernel(event).bytes;
      if (newest == 0) fused.bytes -= std::min(2 * result, kernel(event).bytes);
      if (newest > 0) result = std::exchange(newest, 0);
      if (kernel(event).kind == KernelClass::reduction) fused.kind = KernelClass::reduction;
    }
    fused.bytes = std::max<Bytes>(fused.bytes, 0);

    // Every result exists before the kernel runs, and every input until it has.
    for (const Event& event : group)
      if (event.action == Action::alloc && states_[event.subject] == State::allocated) {
        states_[event.subject] = State::outside;
        out_.push_back(event);
      }
    out_.push_back({Action::kernel, static_cast<std::uint32_t>(tape_.kernels.size())});
    tape_.kernels.push_back({fused, "fused kernel"});
    for (const Event& event : group)
      if (event.action == Action::free ? states_[event.subject] != State::elided
                                       : event.action != Action::alloc && !is_kernel(event))
        out_.push_back(event);
  }

  Tape& tape_;
  const Weights& weights_;
  std::vector<State> states_;
  std::vector<Event> out_;
};

}  // namespace

void fuse_kernels(Tape& tape, const Weights& weights) {
  Fusion fusion(tape, weights);
  tape.forward = fusion.run(tape.forward);
  tape.backward = fusion.run(tape.backward);
}

}  // namespace shardsim::model
