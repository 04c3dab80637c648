// Work as the model and the frameworks describe it: shapes, FLOPs and bytes, never time.
#pragma once

#include <algorithm>

#include "sim/base/dtype.hpp"
#include "sim/base/units.hpp"

namespace shardsim {

enum class KernelClass : std::uint8_t {
  matmul,              ///< `batch` products of (m x k) by (k x n).
  convolution,         ///< As its implicit matmul.
  attention,           ///< Fused. batch = samples x heads, m = queries, n = keys, k = head size.
  attention_backward,  ///< Likewise.
  pointwise,           ///< Contiguous reads and writes: arithmetic, casts, copies, fills.
  strided,             ///< The same through broadcasts, transposes, gathers or scatters.
  reduction,           ///< Norms, softmax, sums, pooling, losses.
  optimizer,           ///< Multi-tensor updates.
};

/// What issues a kernel, which decides its cost on the host.
enum class Dispatch : std::uint8_t {
  python,    ///< An eager operator called from Python.
  autograd,  ///< The C++ autograd engine.
  compiled,  ///< A torch.compile graph.
  extension  ///< A Python autograd.Function round a fused kernel.
};

/// Whose code runs fused attention.
enum class AttentionKernel : std::uint8_t {
  flash1,
  flash2,
  tuned,   ///< Written for the architecture: cuDNN's, or FlashAttention-3 or 4.
  fastest  ///< The library chooses between those two.
};

struct Kernel {
  KernelClass kind = KernelClass::pointwise;
  Dtype dtype = Dtype::fp32;
  Dispatch dispatch = Dispatch::python;
  std::uint16_t launches = 1;  ///< Equal launches that this stands for; the sizes are their total.
  float useful = 1;            ///< The share of `flops` that is executed: 0.5 under a causal mask.
  Count flops = 0;             ///< As FlopCounterMode counts: matmuls, convolutions, attention.
  Bytes bytes = 0;             ///< Read from and written to device memory.
  Count batch = 0, m = 0, n = 0, k = 0;
  bool aligned = true;  ///< Every matmul operand's rows are a multiple of 16 bytes long.
  AttentionKernel attention = AttentionKernel::flash2;

  bool operator==(const Kernel&) const = default;
};

/// For `Kernel::launches`.
constexpr std::uint16_t launch_count(Count launches) {
  return static_cast<std::uint16_t>(std::clamp<Count>(launches, 1, UINT16_MAX));
}

/// Work whose speed depends on resources that ranks share.
enum class TransferKind : std::uint8_t {
  // Collectives. Their size is the whole buffer of one rank, as in nccl-tests.
  all_reduce,
  all_gather,
  reduce_scatter,
  broadcast,
  all_to_all,
  shift,  ///< Every rank sends its buffer to the next, as in ring attention.
  send,   ///< One rank to one other.
  // Copies between a GPU and its host, and between the host and its disks.
  upload,
  download,
  upload_pageable,
  download_pageable,
  nvme_read,
  nvme_write,
  // Work on the host's cores. Its size is the bytes read and written.
  host_stream,     ///< Unfused arithmetic and copies, whose results take fresh pages.
  host_fused_adam  ///< A vectorised optimizer, or another pass over memory that is in place.
};

constexpr bool is_collective(TransferKind kind) { return kind <= TransferKind::shift; }

struct Transfer {
  TransferKind kind = TransferKind::all_reduce;
  Bytes bytes = 0;
  bool averages = false;  ///< ReduceOp.AVG, which in-switch reduction cannot do.
  /// Of a copy that ranks take turns at: the busiest rank's bytes over `bytes`, which is the mean.
  /// The others wait for that rank.
  float imbalance = 1;

  bool operator==(const Transfer&) const = default;
};

/// What a block of memory is for.
enum class Category : std::uint8_t {
  parameters,
  gradients,
  optimizer,
  activations,
  gathered,  ///< Unsharded copies of sharded weights.
  buffers,   ///< Buckets, staging, module buffers and the batch.
  workspace  ///< cuBLAS and cuDNN scratch, which is no tensor.
};
inline constexpr std::size_t category_count = 7;

enum class Phase : std::uint8_t { init, forward, backward, optimizer, eval, save, generate, score };
inline constexpr std::size_t phase_count = 8;

/// Which of a job's models a block of memory belongs to.
enum class Owner : std::uint8_t { policy, reference, teacher, inference_engine };
inline constexpr std::size_t owner_count = 4;

}  // namespace shardsim
