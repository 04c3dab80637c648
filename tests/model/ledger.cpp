#include "tests/model/ledger.hpp"

#include <algorithm>
#include <utility>

namespace shardsim::test {
namespace {

using namespace model;

class Reader {
 public:
  Reader(const Tape& tape, const Weights& weights, const Reading& how)
      : tape_(tape), weights_(weights), how_(how), order_(tape.tensors.size(), unborn) {
    ledger_.gradients.resize(weights.parameters.size());
  }

  Ledger run() {
    pass(tape_.forward, ledger_.forward);
    pass(tape_.backward, ledger_.backward);
    for (const TensorId id :
         {tape_.loss, tape_.logits, tape_.kept_output, tape_.stage_output, tape_.input_gradient})
      if (id != no<TensorId>) retire(index(id));
    ensure(std::none_of(order_.begin(), order_.end(), [](int order) { return order >= 0; }),
           "nothing leaks");
    return std::move(ledger_);
  }

 private:
  static constexpr int unborn = -1, dead = -2;

  int retire(std::size_t id) {
    ensure(order_.at(id) >= 0, "only a live tensor is freed or given away");
    return std::exchange(order_[id], dead);
  }

  void account(const TapeTensor& tensor, int sign, Totals& totals) {
    if (tensor.category == Category::workspace) return;
    (tensor.on_host ? host_ : device_) += sign * round_up(tensor.bytes, how_.rounding);
    totals.peak = std::max(totals.peak, device_);
    totals.host_peak = std::max(totals.host_peak, host_);
  }

  template <typename... Args>
  void line(fmt::format_string<Args...> text, Args&&... args) {
    if (how_.with_lines) ledger_.lines.push_back(fmt::format(text, std::forward<Args>(args)...));
  }

  void memory(const Event& event, Totals& totals) {
    const TapeTensor& tensor = tape_.tensors.at(event.subject);
    if (event.action == Action::free) {
      account(tensor, -1, totals);
      return line("free {} {} {}", retire(event.subject), tensor.bytes, tensor.name);
    }
    ensure(order_[event.subject] == unborn && tensor.bytes > 0, "a tensor is allocated once");
    order_[event.subject] = allocations_++;
    account(tensor, 1, totals);
    line("alloc {} {} {} in {}, live {}", order_[event.subject], tensor.bytes, tensor.name,
         weights_.modules.at(index(tensor.module)).name, device_);
  }

  void work(const Event& event, Totals& totals) {
    if (event.action == Action::kernel) {
      const auto& [kernel, name] = tape_.kernels.at(event.subject);
      totals.flops += kernel.flops;
      totals.launches += kernel.launches;
      totals.traffic += kernel.bytes;
      return line("kernel {} {} {}", name, kernel.flops, kernel.bytes);
    }
    const auto& [transfer, axis, overlapped, peer, receives] = tape_.transfers.at(event.subject);
    totals.transfers[{axis, transfer.kind}].push_back(transfer.bytes);
    totals.overlapped += overlapped;
    unjoined_ = unjoined_ || overlapped;
    line("transfer {} {}", index(transfer.kind), transfer.bytes);
  }

  void gradient(const Event& event) {
    const Parameter& parameter = weights_.parameters.at(event.subject);
    ensure(parameter.trainable, "a frozen parameter gets no gradient");
    ++ledger_.gradients[event.subject];
    if (event.tensor == no<TensorId>) return line("gradient {}", event.subject);
    ensure(tape_.tensors[index(event.tensor)].bytes % parameter.elements == 0,
           "a gradient is as large as its parameter");
    line("gradient {} {}", event.subject, retire(index(event.tensor)));
  }

  void pass(const std::vector<Event>& events, Totals& totals) {
    std::vector<std::uint32_t> open;
    for (const Event& event : events) {
      if (event.action == Action::alloc || event.action == Action::free) {
        memory(event, totals);
      } else if (event.action == Action::kernel || event.action == Action::transfer) {
        work(event, totals);
      } else if (event.action == Action::gradient) {
        gradient(event);
      } else if (event.action == Action::enter) {
        open.push_back(event.subject);
        line("enter {}", weights_.modules.at(event.subject).name);
      } else if (event.action == Action::exit) {
        ensure(!open.empty() && open.back() == event.subject, "brackets nest");
        open.pop_back();
        line("exit {}", weights_.modules[event.subject].name);
      } else {
        unjoined_ = unjoined_ && event.action != Action::join;
        line("action {} {}", index(event.action), event.subject);
      }
    }
    ensure(open.empty() && !unjoined_, "a pass closes its brackets and joins its transfers");
    totals.left = device_;
  }

  const Tape& tape_;
  const Weights& weights_;
  Reading how_;
  Ledger ledger_;
  std::vector<int> order_;
  int allocations_ = 0;
  Bytes device_ = 0, host_ = 0;
  bool unjoined_ = false;
};

}  // namespace

Ledger read_tape(const Tape& tape, const Weights& weights, const Reading& how) {
  return Reader(tape, weights, how).run();
}

TraceSettings plain_settings(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  const bool megatron = scenario.behaviours.model_code == ModelCode::megatron_core;
  const bool autocasts = is_mixed(workload.precision) && !megatron;
  const Dtype computed = compute_dtype(workload.precision);
  const Dtype stored = autocasts ? Dtype::fp32 : computed;
  return {.mode = workload.mode,
          .micro_batch = workload.micro_batch,
          .trainable = stored,
          .frozen = stored,
          .adapters = workload.lora ? workload.lora->dtype : Dtype::fp32,
          .autocast = autocasts ? std::optional(computed) : std::nullopt,
          .gradients_in_place = megatron,
          .new_tokens = std::max<Count>(workload.new_tokens, 1)};
}

}  // namespace shardsim::test
