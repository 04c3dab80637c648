#include "sim/model/nn/embedding.hpp"

#include "sim/model/autograd/autograd.hpp"
#include "sim/model/nn/stateless.hpp"
#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

Count local_vocabulary(const Scope& scope, Count vocabulary) {
  constexpr Count divisible_by = 128;  // Megatron's --make-vocab-size-divisible-by
  return scope.local(vocabulary, divisible_by);
}

Embedding::Embedding(const Scope& parent, std::string_view name, Count rows, Count width, Kind kind)
    : kind_(kind) {
  const Scope scope = parent.child(name);
  id_ = scope.id();
  weight_ = scope.parameter("weight",
                            {kind == Kind::vocabulary ? local_vocabulary(scope, rows) : rows,
                             kind == Kind::per_head ? scope.local(width) : width},
                            Shape::product(rows, width));
}

Tensor Embedding::operator()(const Tensor& ids, bool scaled) const {
  Trace& trace = ids.trace();
  const Call call(trace, id_);
  Tensor rows = embedding(trace.parameter(weight_), ids);
  if (kind_ != Kind::vocabulary) return rows;

  // VocabParallelEmbedding scatters the sequence at once, unless positions are still to be added.
  trace.sequence_split = trace.splits_sequence() && trace.blueprint().facts.max_positions == 0;
  rows = leave_tensor_parallel(rows);
  if (scaled) rows = rows * trace.empty({}, rows.dtype, "scale");

  return enable_input_gradient(std::move(rows));
}

Tensor enable_input_gradient(Tensor rows) {
  Trace& trace = rows.trace();
  const bool wanted = trace.workload().checkpointing.kind != Checkpointing::Kind::none ||
                      trace.behaviours().frozen_weights_need_gradients;
  if (wanted && trace.modes.grad && !trace.modes.muted && !rows.requires_grad())
    return visited_in_backward(trace.autograd().make_leaf(std::move(rows)));
  return rows;
}

}  // namespace shardsim::model
