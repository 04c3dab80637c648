// Sources: torch/optim/{adam,sgd,adadelta,_adafactor}.py in PyTorch 2.13, lion-pytorch 0.2 and
// bitsandbytes 0.45, optim/optimizer.py.
#include "sim/job/optimizer.hpp"

#include <algorithm>

namespace shardsim::job {
namespace {

// multi_tensor_apply packs about this many tensors into one launch (MultiTensorApply.cuh).
constexpr Count tensors_per_launch = 48;

// bitsandbytes keeps small tensors' state in fp32 and unpaged, and one scale for each block.
constexpr Count min_8bit_elements = 4096;
constexpr Count min_paged_elements = 100'000;
constexpr Count quantization_block = 256;

Bytes bytes_of(const OptimizedTensor& tensor) { return tensor.elements * size_of(tensor.dtype); }

}  // namespace

struct OptimizerStep::Recipe {
  int states;      ///< Tensors of state, each the size of the parameter.
  int operations;  ///< Operators when unfused.
  int passes;      ///< The parameter-sized reads and writes that they make.
  int results;     ///< Temporaries that a Python variable holds until it is next assigned.
  int transients;  ///< Further ones in the for-loop, inside one expression.
};

OptimizerStep::Recipe OptimizerStep::recipe_of(Optimizer optimizer) {
  switch (optimizer) {
    case Optimizer::sgd:
      return {0, 1, 3, 0, 0};
    case Optimizer::sgd_momentum:
      return {1, 3, 8, 0, 0};
    case Optimizer::adadelta:
      return {2, 11, 27, 2, 0};
    case Optimizer::lion:
      return {1, 8, 19, 1, 1};
    case Optimizer::adafactor:
      return {1, 14, 16, 1, 0};
    case Optimizer::adam:  // No weight decay by default.
      return {2, 7, 18, 1, 1};
    default:
      return {2, 8, 20, 1, 1};
  }
}

OptimizerStep::OptimizerStep(PipelineStage& stage, std::vector<OptimizedTensor> tensors, Tier tier,
                             std::optional<Dtype> state_dtype)
    : stage_(stage), tensors_(std::move(tensors)), tier_(tier), state_dtype_(state_dtype) {
  for (const OptimizedTensor& tensor : tensors_) {
    bytes_ += bytes_of(tensor);
  }
  if (stage.scenario.workload.optimizer == Optimizer::muon) muon_.emplace(stage);
}

std::vector<Buffer> OptimizerStep::state_of(const OptimizedTensor& tensor) const {
  const Optimizer optimizer = stage_.scenario.workload.optimizer;
  const Count n = tensor.elements;
  Buffer state{n * size_of(state_dtype_.value_or(tensor.dtype)),
               {tensor.label.scope, "optimizer state"},
               Category::optimizer};
  if (tier_ != Tier::none) state.space = tier_ == Tier::cpu ? Space::pageable : Space::nvme;
  const auto sized = [&state](Bytes bytes) {
    Buffer buffer = state;
    buffer.bytes = bytes;
    return buffer;
  };

  if (optimizer == Optimizer::adafactor && tensor.rows > 0 && tensor.rows < n) {
    const Bytes size = size_of(tensor.dtype);
    return {sized(tensor.rows * size), sized(n / tensor.rows * size)};
  }
  if (muon_) {
    return {state, sized(state.bytes / std::max<Count>(n, 1) *
                         muon_->adam_elements(n, tensor.rows, tensor.label))};
  }
  if (!is_bitsandbytes(optimizer)) {
    return std::vector<Buffer>(recipe_of(optimizer).states, state);
  }
  const Buffer scales = sized(ceil_div(n, quantization_block) * size_of(Dtype::fp32));
  if (optimizer != Optimizer::adamw_8bit && n >= min_paged_elements) state.space = Space::managed;
  if (optimizer != Optimizer::paged_adamw && n >= min_8bit_elements) {
    return {sized(n), sized(n), scales, scales};
  }
  return {2, sized(n * size_of(Dtype::fp32))};
}

Bytes OptimizerStep::state_bytes() const {
  Bytes total = 0;
  for (const OptimizedTensor& tensor : tensors_) {
    for (const Buffer& buffer : state_of(tensor)) total += buffer.bytes;
  }
  return total;
}

void OptimizerStep::run() {
  if (tensors_.empty()) return;
  program::Builder& out = stage_.emit.out;
  if (!std::exchange(created_, true)) {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      for (const Buffer& buffer : state_of(tensors_[i])) state_.push_back(out.alloc(buffer));
      owners_.resize(state_.size(), i);
    }
  }
  out.host_ops(stage_.host_work.optimizer_tensor * std::ssize(tensors_));
  if (muon_) return run_muon();
  const Recipe recipe = recipe_of(stage_.scenario.workload.optimizer);
  switch (*stage_.scenario.workload.optimizer_impl) {
    case OptimizerImpl::fused:
      return run_fused();
    case OptimizerImpl::foreach:
      return run_foreach(recipe);
    case OptimizerImpl::loop:
      return run_loop(recipe);
  }
}

// GradScaler.unscale_ rewrites the gradients, and its step reads the overflow flag on the host.
// clip_grad_norm_ reads them for the norm and rewrites them.
void OptimizerStep::clip(const MeshAxis& shards) {
  if (tensors_.empty() || tier_ != Tier::none) return;
  Emitter& emit = stage_.emit;
  const bool scaled = stage_.scenario.workload.precision == Precision::fp16_mixed;
  emit.out.host_ops(stage_.host_work.optimizer_tensor * std::ssize(tensors_));
  emit.pointwise((scaled ? 5 : 3) * bytes_, unscoped("clip gradients"), Stream::compute,
                 (scaled ? 3 : 2) * ceil_div(std::ssize(tensors_), tensors_per_launch));
  emit.collective({TransferKind::all_reduce, size_of(Dtype::fp32)}, unscoped("gradient norm"),
                  shards, Stream::compute);
  if (scaled) emit.out.sync(Stream::compute);
}

BufferId OptimizerStep::temporary(const OptimizedTensor& tensor) {
  return stage_.emit.out.alloc({bytes_of(tensor),
                                {tensor.label.scope, "optimizer temporary"},
                                Category::optimizer,
                                tier_ == Tier::none ? Space::device : Space::pageable});
}

void OptimizerStep::work(Bytes bytes, Count launches, Label label) {
  label.name = "optimizer step";
  if (tier_ != Tier::none) {
    stage_.emit.on_host(TransferKind::host_stream, bytes, label);
    return;
  }
  stage_.emit.out.kernel(
      {.kind = KernelClass::optimizer, .launches = launch_count(launches), .bytes = bytes}, label);
}

void OptimizerStep::run_muon() {
  Count elements = 0;
  for (const OptimizedTensor& tensor : tensors_) elements += tensor.elements;
  muon_->orthogonalise(stage_, elements, tensors_.front().dtype);
  const Recipe momentum = recipe_of(Optimizer::lion);  // As many passes.
  work(momentum.passes * bytes_, momentum.operations * std::ssize(tensors_), {});
}

// One pass: reads the gradient, and reads and writes the parameter and the state.
void OptimizerStep::run_fused() {
  const Bytes bytes = 3 * bytes_ + 2 * state_bytes();
  if (tier_ != Tier::none) {
    stage_.emit.on_host(TransferKind::host_fused_adam, bytes, unscoped("optimizer step"));
  } else if (is_bitsandbytes(stage_.scenario.workload.optimizer)) {
    work(bytes, std::ssize(tensors_), {});
  } else {
    work(bytes, ceil_div(std::ssize(tensors_), tensors_per_launch), {});
  }
}

void OptimizerStep::run_foreach(const Recipe& recipe) {
  std::vector<BufferId> results;
  for (int i = 0; i < recipe.results; ++i) {
    for (const OptimizedTensor& tensor : tensors_) results.push_back(temporary(tensor));
  }
  work(recipe.passes * bytes_,
       recipe.operations * ceil_div(std::ssize(tensors_), tensors_per_launch), {});
  for (const BufferId result : results) stage_.emit.out.free(result);
}

void OptimizerStep::run_loop(const Recipe& recipe) {
  program::Builder& out = stage_.emit.out;
  std::vector<BufferId> results(recipe.results, no<BufferId>);
  for (const OptimizedTensor& tensor : tensors_) {
    for (BufferId& result : results) {
      const BufferId transient = recipe.transients > 0 ? temporary(tensor) : no<BufferId>;
      const BufferId previous = std::exchange(result, temporary(tensor));
      if (transient != no<BufferId>) out.free(transient);
      if (previous != no<BufferId>) out.free(previous);
    }
    work(recipe.passes * bytes_of(tensor), recipe.operations, tensor.label);
  }
  for (const BufferId result : results) out.free(result);
}

}  // namespace shardsim::job
