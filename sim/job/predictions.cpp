#include "sim/job/predictions.hpp"

#include <algorithm>

#include "sim/job/framework_spec.hpp"

namespace shardsim::job {
namespace {

constexpr Label kept_logits = unscoped(kept_logits_name);

/// accelerate upcasts the outputs of a forward under mixed precision (convert_to_fp32), except
/// under the frameworks that cast the model themselves.
bool upcasts_outputs(const Scenario& scenario) {
  return is_mixed(scenario.workload.precision) && !traits_of(scenario.strategy).casts_model() &&
         !scenario.behaviours.skips_autocast;
}

}  // namespace

void Predictions::add(BufferId logits) {
  Emitter& emit = stage_.emit;
  Bytes bytes = emit.buffer(logits).bytes;
  if (upcasts_outputs(stage_.scenario) && !stage_.dtypes.autocast) {  // Else the tape has.
    bytes *= 2;
    logits = emit.convert(logits, {bytes, kept_logits});
  }
  const MeshAxis axis = stage_.mesh.data();
  bytes *= axis.size;
  const BufferId gathered = emit.out.declare({bytes, kept_logits});
  if (axis.size == 1) {
    emit.out.move(logits, gathered);
  } else {
    emit.out.alloc(gathered);
    emit.collective({TransferKind::all_gather, bytes}, kept_logits, axis, Stream::compute);
    emit.out.free(logits);
  }
  concatenate(device_, {Space::device, gathered, 1, bytes});
  if (device_.batches == stage_.scenario.workload.eval->accumulation_steps) {
    to_host();
    emit.out.empty_cache();
  }
}

void Predictions::concatenate(Pile& pile, const Pile& more) {
  if (pile.batches == 0) {
    pile = more;
    return;
  }
  Emitter& emit = stage_.emit;
  pile.batches += more.batches;
  pile.batch_bytes = std::max(pile.batch_bytes, more.batch_bytes);
  const Bytes bytes = pile.batches * pile.batch_bytes;
  const BufferId joined = emit.out.alloc({bytes, kept_logits, Category::activations, pile.space});
  if (pile.space == Space::device) {
    emit.pointwise(2 * bytes, unscoped("concatenate logits"));
  } else {
    emit.on_host(TransferKind::host_stream, 2 * bytes, unscoped("concatenate logits"));
  }
  emit.out.free(std::exchange(pile.buffer, joined));
  emit.out.free(more.buffer);
  // Each pile is too large for the blocks of the earlier ones. A real GPU has flushed them by now,
  // and one with "enough memory" would otherwise reserve the sum of them all.
  if (pile.space == Space::device) outgrown_ += bytes;
  if (outgrown_ > 2 * stage_.platform.gpu_memory) {
    emit.out.empty_cache();
    outgrown_ = 0;
  }
}

void Predictions::to_host() {
  if (device_.batches == 0) return;
  Emitter& emit = stage_.emit;
  // NumPy has no bf16, so nested_numpify widens it.
  const bool widens = compute_dtype(stage_.scenario.workload.precision) == Dtype::bf16 &&
                      !upcasts_outputs(stage_.scenario);
  Pile moved{Space::pageable, {}, device_.batches, device_.batch_bytes * (widens ? 2 : 1)};
  moved.buffer = emit.out.alloc(
      {moved.batches * moved.batch_bytes, kept_logits, Category::activations, moved.space});
  emit.download(device_.batches * device_.batch_bytes, moved.space, kept_logits, Stream::compute);
  emit.out.free(device_.buffer);
  device_ = {};
  concatenate(host_, moved);
}

void Predictions::finish() {
  to_host();
  if (host_.batches > 0) stage_.emit.out.free(host_.buffer);
}

}  // namespace shardsim::job
