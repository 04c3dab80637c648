// What a run of the engine observed. Labels and scopes refer to the Program that was run.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "sim/program/program.hpp"

namespace shardsim::engine {

/// Allocated block bytes by Category.
using Breakdown = std::array<Bytes, category_count>;
/// The same by Owner.
using OwnerBreakdown = std::array<Bytes, owner_count>;

struct MemorySample {
  Duration time{};
  Bytes allocated = 0, reserved = 0;
  Breakdown by_category{};
  OwnerBreakdown by_owner{};
  bool operator==(const MemorySample&) const = default;
};

struct PhasePeak {
  bool occurred = false;
  MemorySample at_peak;  ///< When allocated memory first reached the phase's peak.
  Bytes reserved = 0, device = 0;
  bool operator==(const PhasePeak&) const = default;
};

inline constexpr std::size_t transfer_kind_count = index(TransferKind::host_fused_adam) + 1;

/// A section's time as the compute stream spent it. The parts add up to the section's duration.
struct TimeSplit {
  Duration compute{};
  /// Idle behind a transfer, by TransferKind: through a chain of events, or with the host blocked.
  std::array<Duration, transfer_kind_count> exposed{};
  Duration launch{};  ///< Idle because the busy host had queued nothing.
  /// The same whole by Phase. One ends when the stream has done the work that was queued in it.
  std::array<Duration, phase_count> phases{};
  bool operator==(const TimeSplit&) const = default;
};

struct SectionRecord {
  bool ran = false;
  Duration start{}, end{};  ///< `end` is when this rank finished.
  TimeSplit split;
  Count flops = 0;
  Bytes peak_tensor_bytes = 0;  ///< Device buffers rounded up to 512 B, without workspaces.
  std::array<Bytes, 2> probes{};
  int retries = 0;  ///< num_alloc_retries
  bool operator==(const SectionRecord&) const = default;
};

/// A kernel or a transfer.
struct Span {
  Duration start{}, duration{};
  program::Instruction instruction;
  std::uint32_t section = 0;
};

struct PhaseSpan {
  Phase phase{};
  Duration start{}, end{};  ///< On the host's clock, as memory is.
};

/// The result of every rank in one class.
struct ClassResult {
  int first_rank = 0, ranks = 0;
  Bytes capacity = 0;
  Bytes context = 0, communicators = 0;  ///< Outside the allocator.
  Bytes peak_allocated = 0, peak_reserved = 0, peak_device = 0;
  /// The most that would have stayed reserved after a flush of the cache.
  Bytes peak_after_flush = 0;
  std::array<PhasePeak, phase_count> phases;
  std::vector<SectionRecord> sections;

  // Only with Options::timelines.
  std::vector<Span> timeline;
  std::vector<PhaseSpan> phase_spans;
  std::vector<MemorySample> memory;  ///< Thinned, but with the exact peaks of every phase span.
};

struct NodeResult {
  Bytes host_peak = 0, nvme_peak = 0;
  std::optional<Bytes> host_capacity, nvme_capacity;
  bool operator==(const NodeResult&) const = default;
};

struct LiveBuffer {
  program::BufferId buffer{};
  Count instances = 1;  ///< Over frames, and for a host over its ranks.
};

/// The earliest allocation that could not be met; of simultaneous ones, the lowest rank's.
struct Failure {
  enum class Device : std::uint8_t { gpu, host, nvme };
  Device device{};
  Phase phase{};
  std::uint32_t section = 0;
  int rank = 0;
  Duration time{};
  /// None when a communicator's buffers did not fit.
  program::BufferId buffer = no<program::BufferId>;
  program::ScopeId scope = no<program::ScopeId>;  ///< If its `alloc` on a GPU names one.
  Bytes requested = 0;  ///< On a GPU the segment's size, as in PyTorch's message.
  Bytes allocated = 0, reserved = 0, capacity = 0;
  Breakdown by_category{};
  OwnerBreakdown by_owner{};     ///< Of a GPU.
  std::vector<LiveBuffer> live;  ///< On that device.
};

struct Stats {
  Count ops = 0, events = 0, solves = 0;
  /// What told ranks apart: "roles", "devices", "stragglers", "links".
  std::vector<const char*> split_by;
};

/// After a `failure` the job is run again with unlimited memory, and the other members describe
/// that run.
struct Result {
  std::vector<ClassResult> classes;  ///< In the order of their first ranks.
  std::vector<std::uint32_t> class_of_rank;
  std::vector<NodeResult> nodes;
  std::optional<Failure> failure;
  Stats stats;
};

}  // namespace shardsim::engine
