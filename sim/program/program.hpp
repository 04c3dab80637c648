// The instruction set between the frameworks and the engine. A program holds FLOPs and bytes in
// the order that each rank's host thread issues them; it knows no hardware.
#pragma once

#include <string>
#include <vector>

#include "sim/base/ids.hpp"
#include "sim/base/work.hpp"

namespace shardsim::program {

enum class BlockId : std::uint32_t {};
enum class BufferId : std::uint32_t {};
enum class EventId : std::uint32_t {};
enum class GroupId : std::uint32_t {};
enum class ScopeId : std::uint32_t {};

/// The CUDA streams of a rank, each with its own allocator pool, and two queues of host work.
enum class Stream : std::uint8_t {
  compute,
  stage,  ///< Uploads and casts ahead of a gather.
  gather,
  reduce,
  replicate,  ///< The all-reduce between the replicas of a hybrid layout.
  model,      ///< Tensor, context and expert collectives that overlap compute.
  copy,
  send_next,
  send_previous,
  receive_next,
  receive_previous,
  disk_read,
  disk_write,
  host  ///< No queue: the host thread does the transfer itself and waits for it.
};
inline constexpr std::size_t stream_count = 14;

/// A program posts pipeline messages earlier than a framework does, and leaves them pending for
/// longer. Waiting for them could deadlock where the framework does not, so a wait for the whole
/// device leaves these streams out, except at the end of a section.
constexpr bool carries_messages(Stream stream) {
  return stream >= Stream::send_next && stream <= Stream::receive_previous;
}

enum class Space : std::uint8_t {
  device,    ///< Through the caching allocator.
  managed,   ///< Unified memory: on the GPU while there is room, and never the cause of a failure.
  pinned,    ///< Through PyTorch's caching host allocator, which rounds to a power of two.
  pageable,  ///< Host memory of exactly this size.
  nvme
};

/// Static text within a module: {"model.layers.3.mlp", "gate"}.
struct Label {
  ScopeId scope = no<ScopeId>;
  const char* name = "";

  /// The same in another module, if one is given.
  [[nodiscard]] Label in(ScopeId other) const {
    return {other == no<ScopeId> ? scope : other, name};
  }
};

/// A variable that holds at most one allocation at a time.
struct Buffer {
  Bytes bytes = 0;
  Label label;
  Category category = Category::activations;
  Space space = Space::device;
  /// A framed buffer has one instance per frame, so that micro-batches in flight share a block.
  bool framed = false;
  Owner owner = Owner::policy;  ///< The builder sets it.
};

/// A communicator. Rank r belongs with r0, r0 + stride, ... r0 + (size - 1) stride, where
/// r0 = r - (r / stride % size) stride. Its collectives run in the order of issue.
struct Group {
  std::string name;
  int stride = 1, size = 1;
  bool has_buffers = true;  ///< NCCL's. Copies between the GPUs of one process need none.
};

struct KernelOp {
  Kernel kernel;
  const char* name = "";
};

struct TransferOp {
  Transfer transfer;
  const char* name = "";
  GroupId group = no<GroupId>;  ///< For collectives and sends.
  int peer = 0;                 ///< For `send` and `receive`: the offset in the group, cyclic.
};

enum class Op : std::uint8_t {
  kernel,  ///< Queues kernels[a] on `stream`; b is its scope.
  /// Queues transfers[a] on `stream`; b is its scope. A collective starts once every member's
  /// stream has reached it. A send is matched, in order, with the peer's next `receive` from it.
  transfer,
  receive,   ///< The other end of a send; operands as for `transfer`.
  host_ops,  ///< The host runs a small Python operations of a framework's bookkeeping.
  /// Buffer a, from the pool of `stream`. Layers may share a buffer, so b, if set, is the scope
  /// that allocates.
  alloc,
  free,           ///< Buffer a.
  move,           ///< Buffer b takes over buffer a's allocation, under b's category and label.
  record_stream,  ///< Tensor.record_stream: buffer a is also in use on `stream`.
  use,  ///< For the verifier alone: at this point `stream` reads buffer a, or writes it if b.
  record_event,  ///< Event a now stands for the work queued on `stream` so far.
  wait_event,    ///< `stream` waits for event a as last recorded; not at all if it never was.
  sync_event,    ///< The host waits likewise.
  sync_stream,   ///< The host waits for `stream`.
  sync_device,   ///< The host waits for every stream but those that carry messages.
  empty_cache,
  phase,   ///< Phase a starts.
  probe,   ///< Notes the live tensor bytes as Probe a, if the section has not yet.
  call,    ///< Runs block a with frame b, or with the caller's when b is `same_frame`.
  repeat,  ///< Runs block a, b times, with the caller's frame.
};

inline constexpr std::uint32_t same_frame = ~std::uint32_t{0};

enum class Probe : std::uint8_t { before_forward, after_forward };

struct Instruction {
  Op op{};
  Stream stream = Stream::compute;
  std::uint32_t a = 0, b = 0;
};

using Block = std::vector<Instruction>;

/// A stretch of the job. All ranks finish one, streams included, before any starts the next.
struct Section {
  /// `longest_step` has the longest batch that a job of varying lengths will meet.
  enum class Kind : std::uint8_t { setup, first_step, steady_step, longest_step, other };
  Kind kind = Kind::other;
  /// Runs only if the section before it ran, and on some rank grew reserved memory or retried.
  bool only_if_still_growing = false;
};

/// What ranks with the same part in the job run: one block for each section.
struct Role {
  std::vector<BlockId> blocks;
};

struct Program {
  std::vector<Section> sections;
  std::vector<Role> roles;
  std::vector<std::uint16_t> role_of_rank;

  std::vector<Block> blocks;
  std::vector<Buffer> buffers;
  std::vector<KernelOp> kernels;
  std::vector<TransferOp> transfers;
  std::vector<Group> groups;
  std::vector<std::string> scopes;
  std::uint32_t events = 0;
  std::uint32_t frames = 1;
};

}  // namespace shardsim::program
