#include "sim/frameworks/device_map/local_tape.hpp"

#include <cstring>

namespace shardsim::frameworks {
namespace {

using model::Action;

class TapeFilter {
 public:
  TapeFilter(model::Tape& tape, const DeviceMap& map, int gpu)
      : tape_(tape), map_(map), own_(gpu) {}

  void filter(std::vector<model::Event>& events, bool forward) {
    if (!forward) move_to(last_gpu_, false);  // Backward starts at the loss.
    for (const model::Event& event : events) {
      if (event.action == Action::enter)
        move_to(map_.gpu_of(ModuleId{event.subject}).value_or(current_), forward);
      if (event.action == Action::alloc) place(tape_.tensors[event.subject]);
      const bool is_work = event.action == Action::kernel || event.action == Action::host_sync ||
                           event.action == Action::transfer;
      if (!is_work || current_ == own_) kept_.push_back(event);
      if (forward && event.action == Action::exit && ModuleId{event.subject} == root_module)
        return_output();
    }
    move_to(0, forward);
    events = std::exchange(kept_, {});
  }

 private:
  void place(model::TapeTensor& tensor) {
    latest_ = tensor.bytes;
    if (std::strcmp(tensor.name, "logits") == 0 && current_ != 0) logits_ = tensor.bytes;
    if (current_ != own_) tensor.bytes = 0;
  }

  /// In forward the latest tensor is the module's output, and its gradient is as large.
  void move_to(int gpu, bool forward) {
    if (gpu == current_) return;
    if (hidden_ == 0) hidden_ = latest_;
    const int other = own_ == gpu ? current_ : gpu;
    if (own_ == gpu || own_ == current_) {
      const model::TapeTransfer sent{.transfer = {TransferKind::send, forward ? latest_ : hidden_},
                                     .peer = other - own_,
                                     .receives = own_ == gpu};
      kept_.push_back({Action::transfer, append<std::uint32_t>(tape_.transfers, sent)});
    }
    current_ = gpu;
  }

  /// accelerate's hook on the model copies its output, logits included, to the input's GPU.
  void return_output() {
    const Bytes logits = std::exchange(logits_, 0);
    last_gpu_ = current_;
    if (logits == 0 || tape_.loss == no<model::TensorId>) return;
    latest_ = logits;
    move_to(0, true);
    const auto copy = append<std::uint32_t>(
        tape_.tensors, model::TapeTensor{own_ == 0 ? logits : 0, "returned logits"});
    kept_.insert(kept_.end(), {{Action::alloc, copy}, {Action::free, copy}});
  }

  model::Tape& tape_;
  const DeviceMap& map_;
  int own_, current_ = 0, last_gpu_ = 0;
  Bytes latest_ = 0, hidden_ = 0, logits_ = 0;
  std::vector<model::Event> kept_;
};

}  // namespace

void keep_own_part(model::Tape& tape, const DeviceMap& map, int gpu) {
  TapeFilter filter(tape, map, gpu);
  filter.filter(tape.forward, true);
  if (!tape.backward.empty()) return filter.filter(tape.backward, false);
  // Without a backward, nothing else refers to the other GPUs' tensors.
  std::erase_if(tape.forward, [&](const model::Event& event) {
    const model::TensorId id{event.subject};
    return (event.action == Action::alloc || event.action == Action::free) &&
           tape.tensors[event.subject].bytes == 0 && id != tape.loss && id != tape.logits;
  });
}

}  // namespace shardsim::frameworks
