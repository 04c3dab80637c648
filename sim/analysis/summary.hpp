// The figures of one run, as docs/results.md defines them. Plain data that outlives the Run.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "sim/analysis/ranges.hpp"
#include "sim/analysis/traffic.hpp"
#include "sim/base/value.hpp"
#include "sim/engine/result.hpp"
#include "sim/job/framework_spec.hpp"
#include "sim/program/names.hpp"
#include "sim/software/software.hpp"

namespace shardsim::analysis {

struct Run;

/// In order of severity. A `marginal` job still fits.
enum class Verdict : std::uint8_t { fits, marginal, fails };
using Device = engine::Failure::Device;

struct Peaks {
  Bytes allocated = 0, reserved = 0, device = 0;

  void raise_to(const Peaks& other);
};

/// The worst rank's peak of device memory, in parts that add up to it.
struct MemoryParts {
  Phase phase{};                      ///< In which allocated memory peaked.
  engine::Breakdown tensors{};        ///< At that moment.
  engine::OwnerBreakdown by_owner{};  ///< Likewise.
  Bytes fragmentation = 0;            ///< Peak reserved less peak allocated.
  Bytes context = 0, communicators = 0, paged = 0;
};

/// A node's memory or disks, on the node where they are fullest.
struct Usage {
  Bytes peak = 0;
  std::optional<Bytes> capacity;
  Verdict verdict = Verdict::fits;
};

/// Those that a step can have, in their order.
inline constexpr std::array step_phases{Phase::generate, Phase::score,     Phase::forward,
                                        Phase::backward, Phase::optimizer, Phase::eval};

/// The step as the compute stream of the busiest rank spent it, in seconds that add up to it.
struct StepTime {
  int rank = 0;
  double compute = 0;
  std::array<double, engine::transfer_kind_count> exposed{};  ///< By TransferKind.
  double launch = 0;
  std::array<double, phase_count> phases{};  ///< All but `waiting`, by Phase.
  double waiting = 0;                        ///< Finished, while other ranks are not.

  /// Exposed collectives and sends.
  [[nodiscard]] double communication() const;
  /// Exposed copies, disk traffic and work on the host's cores.
  [[nodiscard]] double offload() const;
  [[nodiscard]] double idle() const { return launch + waiting; }
};

struct StageSummary {
  Peaks peaks;
  Bytes required = 0;
  double compute_s = 0;  ///< In a step, on the stage's busiest rank.
};

struct Pipeline {
  std::vector<StageSummary> stages;
  int limiting_stage = 0;  ///< The one that computes longest.
  int fullest_stage = 0;
  double bubble_s = 0;  ///< For which the limiting stage waits for the others in a step.
};

/// Live tensors of one name in every layer, such as "model.layers.*.mlp gate".
struct LiveTensors {
  std::string name;
  Category category{};
  Count count = 0;
  Bytes bytes = 0;  ///< Together.
};

/// The first allocation that failed.
struct Oom {
  Device device{};
  Phase phase{};
  int rank = 0;
  std::optional<Owner> owner;  ///< Of the tensor, in a job with several models.
  std::string layer, tensor;
  Bytes requested = 0, allocated = 0, reserved = 0, capacity = 0;
  engine::Breakdown by_category{};
  std::vector<LiveTensors> live;  ///< The largest, first.
  std::string cause;              ///< One sentence.
  bool is_fragmentation = false;
  /// Memory that no data-parallel rank would take over, if it alone exceeds the capacity.
  std::optional<Bytes> unsharded;
};

struct Summary {
  Verdict verdict = Verdict::fits;  ///< The worst of the three devices'.
  Verdict gpu_verdict = Verdict::fits;
  double fit_probability = 1;  ///< Of the job as it was read.
  std::optional<Oom> oom;

  int worst_rank = 0;  ///< The one whose GPU is fullest.
  Bytes capacity = 0;
  Bytes headroom = 0;  ///< Negative when the job, given enough memory, takes more than there is.
  /// What a GPU must have: `needed()`, and the fragmentation that a flush of the cache cannot cure.
  Bytes required = 0;
  Bytes spare = 0;  ///< What that leaves. Unlike `headroom`, it counts the cache as free.
  int retries = 0;  ///< Of the allocator, over the job, on the rank with the most.
  Peaks peaks;
  std::array<std::optional<Peaks>, phase_count> phases;
  MemoryParts memory;
  Usage host, nvme;
  Bytes host_tensor_bytes = 0;         ///< `host.peak` without the processes' own memory.
  Bytes host_cache_bytes = 0;          ///< File-backed pages, which are not in `host.peak`.
  TrafficByKind traffic = no_traffic;  ///< Of one rank in one steady step.
  Software software;
  Bytes peak_tensor_bytes = 0, activation_bytes = 0;

  Count parameters = 0, trainable_parameters = 0;
  int world_size = 0, nodes = 0;
  Count flops_per_step = 0;
  double tokens_per_step = 0, samples_per_step = 1;
  double step_time_s = 0, tokens_per_s_per_gpu = 0, mfu = 0;
  Dtype mfu_dtype = Dtype::bf16;     ///< Whose peak rate `mfu` is a share of.
  std::optional<double> run_time_s;  ///< With `dataset_samples`.
  StepTime time;
  /// The most that each model holds at any phase's peak; all 0 unless the job has several.
  engine::OwnerBreakdown owner_peaks{};
  std::vector<PlacedModules> placement;
  std::optional<Pipeline> pipeline;
  Ranges ranges;

  std::vector<std::string> warnings, unmodelled;
  engine::Stats stats;
  std::size_t rank_classes = 0;

  /// What users are told. `verdict` is that of the job as it was read, which searches go by.
  [[nodiscard]] Verdict stated_verdict() const {
    return unmodelled.empty() ? verdict : std::max(verdict, Verdict::marginal);
  }
  [[nodiscard]] bool fits() const { return verdict != Verdict::fails; }
  /// Compares jobs whose steps take different numbers of samples, as packing makes them.
  [[nodiscard]] double seconds_per_sample() const { return step_time_s / samples_per_step; }
  /// The least that a GPU must have: the peak of tensors, the context and NCCL's buffers.
  [[nodiscard]] Bytes needed() const {
    return peaks.allocated + memory.context + memory.communicators;
  }
};

Summary summarize(const Run& run);

/// The JSON summary. Every run has the same scalar keys, in the same order.
Value to_value(const Summary& summary);

/// "reference", "inference engine".
std::string words_for(Owner owner);

using shardsim::name_of;
const char* name_of(Verdict verdict);
const char* name_of(Device device);

}  // namespace shardsim::analysis
