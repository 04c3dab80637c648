#include "sim/job/muon.hpp"

#include <algorithm>

namespace shardsim::job {
namespace {

constexpr Count iterations = 5;

bool is_in_layer(const model::Weights& weights, ModuleId id) {
  for (; id != no<ModuleId>; id = weights.modules[index(id)].parent)
    if (weights.modules[index(id)].layer) return true;
  return false;
}

}  // namespace

MuonWeights::MuonWeights(const PipelineStage& stage) : trained_(stage.elements(stage.trained)) {
  const bool has_layers = std::ranges::any_of(stage.weights.modules, &model::Module::layer);
  for (const ParamId id : stage.trained) {
    const model::Parameter& weight = stage[id];
    if (weight.rows == weight.elements ||
        (has_layers && !is_in_layer(stage.weights, weight.module)))
      continue;
    matrices_.push_back(id);
    scopes_.insert(stage.label(id, "").scope);
    in_matrices_ += weight.elements;
  }
}

Count MuonWeights::adam_elements(Count elements, Count rows, Label label) const {
  if (rows > 0) return rows < elements && scopes_.contains(label.scope) ? 0 : elements;
  return static_cast<Count>(__int128_t{elements} * (trained_ - in_matrices_) / trained_);
}

// X <- aX + (bA + cAA)X with A = XX', in bf16. Ranks that share the weights take whole matrices in
// turn, so each pays for its share of them and for the temporaries of any.
void MuonWeights::orthogonalise(PipelineStage& stage, Count elements, Dtype dtype) const {
  program::Builder& out = stage.emit.out;
  Count owed = 0;
  for (const ParamId id : matrices_) {
    const model::Parameter& weight = stage[id];
    const Count count = weight.expert_rows > 0 ? weight.rows : 1, size = weight.elements / count;
    const Count rows = weight.expert_rows > 0 ? weight.expert_rows : weight.rows;
    const Count narrow = std::min(rows, size / rows), wide = size / narrow;
    const Bytes half = size_of(Dtype::bf16);
    const Label label = stage.label(id, "Newton-Schulz");
    const BufferId scratch =
        out.alloc({size * (size_of(dtype) + 2 * half) + 2 * narrow * narrow * half, label,
                   Category::optimizer});
    if (owed += elements; owed >= trained_) {
      owed -= trained_;
      const Count passes = count * iterations;
      out.kernel({.kind = KernelClass::matmul,
                  .dtype = Dtype::bf16,
                  .launches = launch_count(3 * passes),
                  .flops = passes * 2 * narrow * narrow * (2 * wide + narrow),
                  .bytes = passes * half * (4 * size + 5 * narrow * narrow),
                  .batch = 1,
                  .m = narrow,
                  .n = narrow,
                  .k = wide},
                 label);
    }
    out.free(scratch);
  }
}

}  // namespace shardsim::job
