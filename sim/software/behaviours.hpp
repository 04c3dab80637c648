// What the job's libraries do, where they differ from one another.
//
// The model asks what happens, never which library runs:
//
//   if (scenario.behaviours.reentrant_checkpointing) ...
//
// so that a library which does the same needs no change there. The defaults are those of
// transformers' modules in plain PyTorch; each framework's `set_behaviours` changes them.
#pragma once

#include <cstdint>

#include "sim/software/host_work.hpp"

namespace shardsim {

/// Whose implementation of the layers runs.
enum class ModelCode : std::uint8_t { transformers, megatron_core };

/// The loss over logits that tensor parallelism has split along the vocabulary.
enum class ParallelLoss : std::uint8_t {
  vocab_parallel,  ///< Megatron's vocab_parallel_cross_entropy, which DeepSpeed's recipes copy.
  dtensor          ///< torch.distributed.tensor.parallel.loss_parallel.
};

struct Behaviours {
  HostWork host_work;
  ModelCode model_code = ModelCode::transformers;
  ParallelLoss parallel_loss = ParallelLoss::vocab_parallel;
  /// A checkpoint repeats its layer's whole forward, and makes the layer's input a leaf.
  bool reentrant_checkpointing = false;
  /// A hook on each frozen layer holds the layer's input until backward ends.
  bool holds_frozen_layer_inputs = false;
  /// Matmuls add weight gradients straight into the framework's buffer.
  bool gradients_in_place = false;
  /// The scales of a quantised weight are part of it, and so are sharded with it.
  bool scales_inside_quantized_weight = false;
  /// Each batch norm is wrapped by itself, and runs in fp32.
  bool fp32_batch_norm_units = false;
  /// Offloaded activations wait in page-locked memory.
  bool pins_offloaded_activations = true;
};

}  // namespace shardsim
