// PyTorch's autograd engine (torch/csrc/autograd/engine.cpp) and non-reentrant checkpointing
// (torch/utils/checkpoint.py), for shapes only.
//
// The engine runs the ready node with the highest sequence number, and AccumulateGrad before any
// other. So nodes run in the reverse order of their creation, and a parameter's gradient is handed
// over right after the last node that adds to it.
#pragma once

#include <span>
#include <vector>

#include "sim/model/autograd/op.hpp"
#include "sim/model/autograd/saved.hpp"

namespace shardsim::model {

/// A run of entries in one of Autograd's tables.
struct Run {
  std::uint32_t first = 0, count = 0;
};

struct Node {
  void (*run)(const void*, Backward&) = nullptr;
  std::uint32_t closure = 0;
  Run inputs, saves, outputs;
  CallId call{};
  std::uint16_t launches = 1;  ///< `Trace::Modes::launches` in forward.
  int region = -1;             ///< The checkpoint that drops what it saves.
};

struct CheckpointOptions {
  bool selective = false;  ///< See `Op::costly`.
  /// Recomputation ends with the last tensor that backward needs. Megatron's own does not.
  bool stop_early = true;
};

class Autograd {
 public:
  explicit Autograd(Trace& trace);

  ValueId parameter_value(ParamId id);
  [[nodiscard]] bool is_parameter(const Tensor& tensor) const;
  /// `requires_grad_()`. The graph holds the tensor, and then its gradient, until it is dropped.
  Tensor make_leaf(Tensor tensor);

  /// Runs `body` without keeping what its operators save, and again when backward needs that.
  Tensor checkpoint(const Tensor& input, LayerBody body, const CheckpointOptions& options);
  [[nodiscard]] bool recomputing() const { return recomputing_; }

  [[nodiscard]] std::size_t node_count() const { return nodes_.size(); }
  void seed(ValueId root, Tensor gradient) { accumulate(root, std::move(gradient)); }
  /// Runs nodes until `count` are left.
  void run_down_to(std::size_t count);
  Tensor take_gradient(ValueId leaf) { return std::move(values_[index(leaf)].gradient); }
  void drop_graph();

 private:
  friend class Op;
  friend class Backward;

  struct Value {
    Shape shape;
    Dtype dtype = Dtype::fp32;
    ParamId parameter = no<ParamId>;
    int uses = 0;  ///< Of a parameter: the nodes that have yet to add to its gradient.
    bool reached = false;
    Tensor gradient;
  };

  struct Region {
    LayerBody body;
    Saved input;
    CheckpointOptions options;
    CallId call{};  ///< In which it began.
    Trace::Modes modes;
    bool sequence_split = false, recomputed = false;
    std::uint32_t first_save = 0;
    std::uint32_t end_save = 0;  ///< Past the last slot that holds a tensor.
    std::vector<Tensor> kept;
    std::size_t next_kept = 0, matmuls = 0;
  };

  void begin_node(std::span<const Tensor* const> inputs);
  void save(const Tensor& tensor, bool wanted);
  void end_node(std::span<Tensor> outputs, void (*run)(const void*, Backward&), const void* closure,
                std::size_t size);

  void run_node(const Node& node);
  void apply(const Node& node);
  void release_saves(const Node& node);
  void recompute(Region& region);
  void accumulate(ValueId target, Tensor gradient);
  void hand_over(Value& value);

  Trace& trace_;
  Saver saver_;
  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_;
  std::vector<Saved> saves_;
  std::vector<Value> values_;
  std::vector<Count> closures_;
  std::vector<ValueId> parameter_values_;
  std::vector<Tensor> leaves_;
  std::vector<Tensor> results_;  ///< Of the node that is running.
  Node open_;

  std::vector<Region> regions_;
  int region_ = -1;  ///< The one whose body is running.
  bool recomputing_ = false;
  std::uint32_t next_save_ = 0;  ///< The slot that recomputation fills next.
};

}  // namespace shardsim::model
