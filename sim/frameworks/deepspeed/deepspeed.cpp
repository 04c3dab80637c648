#include "sim/frameworks/deepspeed/deepspeed.hpp"

#include "sim/job/loader.hpp"

namespace shardsim::frameworks::deepspeed {
namespace {

bool is_bf16(const PipelineStage& stage) { return stage.dtypes.kept.trainable == Dtype::bf16; }

}  // namespace

Space host_space(const PipelineStage& stage) {
  return stage.options.pin_memory ? Space::pinned : Space::pageable;
}

BufferId allocate_on_host(PipelineStage& stage, Bytes bytes, const char* name, Category category) {
  program::Builder& out = stage.emit.out;
  const BufferId pageable = out.alloc({bytes, unscoped(name), category, Space::pageable});
  if (!stage.options.pin_memory) return pageable;
  const BufferId pinned = out.alloc({bytes, unscoped(name), category, Space::pinned});
  out.free(pageable);
  return pinned;
}

Dtype master_dtype(const PipelineStage& stage) {
  return is_bf16(stage) && stage.options.bf16_master_weights_and_grads ? Dtype::bf16 : Dtype::fp32;
}

Dtype accumulation_dtype(const PipelineStage& stage) {
  return stage.options.grad_accum_dtype.value_or(stage.behaviours.zero3_reduces_in_adapter_dtype
                                                     ? gradient_dtype(stage.scenario)
                                                     : stage.dtypes.kept.trainable);
}

std::optional<Dtype> state_dtype(const PipelineStage& stage) {
  return is_bf16(stage) && stage.options.bf16_optimizer_states ? Dtype::bf16 : Dtype::fp32;
}

std::vector<BufferId> load_whole_model(PipelineStage& stage) {
  Loader loader(stage);
  loader.cast_all(stage.dtypes.kept);
  std::vector<BufferId> weights = loader.place_all();
  for (const ParamId id : stage.parameters) {
    stage.emit.collective({TransferKind::broadcast, stage.dtypes.kept.bytes(stage[id])},
                          stage.label(id, "broadcast weights"), stage.mesh.data(stage[id].expert),
                          Stream::compute);
  }
  return weights;
}

void gradient_norm(PipelineStage& stage, Count elements, Count largest, Count tensors) {
  Emitter& emit = stage.emit;
  const Bytes wide = size_of(Dtype::fp64);
  const BufferId copy =
      emit.out.alloc({largest * wide, unscoped("fp64 gradient"), Category::buffers});
  emit.pointwise(elements * (size_of(accumulation_dtype(stage)) + 2 * wide),
                 unscoped("gradient norm"), Stream::compute, 2 * tensors);
  emit.out.free(copy);
  emit.collective({TransferKind::all_reduce, wide}, unscoped("gradient norm"), stage.mesh.data(),
                  Stream::compute);
  emit.out.sync(Stream::compute);
}

void offload_gradients(PipelineStage& stage, Count elements, GradientCopies copies, Stream stream) {
  Emitter& emit = stage.emit;
  const Space host = host_space(stage);
  const Label label = unscoped("offload gradients");
  const Bytes sum = elements * size_of(accumulation_dtype(stage));
  const auto on_busiest_rank = [&](Bytes mean) {
    return static_cast<Bytes>(static_cast<double>(mean) * copies.imbalance);
  };
  if (copies.upload_sum) {
    emit.upload(sum, host, label, stream, copies.imbalance);
    emit.pointwise(on_busiest_rank(3 * sum), unscoped("accumulate gradient"), stream);
  }
  if (copies.download_sum) emit.download(sum, host, label, stream, copies.imbalance);
  if (!copies.to_masters) return;
  // Each gradient is widened to fp64 for its norm, and then cast for the host.
  const Bytes bytes = elements * size_of(master_dtype(stage));
  emit.pointwise(on_busiest_rank(bytes + 2 * elements * size_of(Dtype::fp64)),
                 unscoped("gradient norm"), stream);
  emit.download(bytes, host, label, stream, copies.imbalance);
  emit.out.sync(stream);
}

void step_on_host(PipelineStage& stage, OptimizerStep& optimizer, Count elements) {
  Emitter& emit = stage.emit;
  const Bytes master = elements * size_of(master_dtype(stage));
  const Dtype weights = stage.dtypes.kept.trainable;
  // Neither of the passes round the update allocates, so they run at its pace.
  if (stage.options.gradient_clipping > 0 || weights == Dtype::fp16) {
    emit.on_host(TransferKind::host_fused_adam, 2 * master, unscoped("unscale and clip"));
  }
  optimizer.run();
  emit.on_host(TransferKind::host_fused_adam, master + elements * size_of(weights),
               unscoped("cast"));
}

}  // namespace shardsim::frameworks::deepspeed
