// What happens between layers: checkpointing, the sequence-parallel split, pipeline cuts, and the
// skipping of repeated layers.
#pragma once

#include <vector>

#include "sim/model/autograd/repeat.hpp"
#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

class LayerRunner {
 public:
  LayerRunner(Trace& trace, bool skip_repeats);

  /// Starts a forward pass, muted unless the stage is the first.
  void begin_pass();
  Tensor run(ModuleId layer, const Tensor& input, LayerBody body);
  /// From the loss, or from the gradient that the next stage sends.
  void run_backward(const Tensor& loss);

  [[nodiscard]] const std::vector<Window>& windows() const { return windows_; }

 private:
  /// Where a unit of the repeat starts in the autograd graph.
  struct Boundary {
    std::size_t nodes = 0;
    CallId call{};
  };

  /// Cuts the pipeline if a stage starts or ends just before layer `position`.
  Tensor cross(int position, const Tensor& x);
  void mark(int position);
  [[nodiscard]] Mark here() const;
  [[nodiscard]] bool skips(int number) const;

  Trace& trace_;
  Repeat repeat_;
  std::vector<Window> windows_;
  std::vector<Boundary> boundaries_;
  Tensor received_, sent_;
};

}  // namespace shardsim::model
