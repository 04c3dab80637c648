// What an out-of-memory message from a real run says about its cause.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/analysis/simulate.hpp"
#include "sim/analysis/summary.hpp"

namespace shardsim::analysis {

/// The figures of a message. Each wording gives only some of them.
struct OomMessage {
  enum class Source : std::uint8_t {
    allocator,  ///< PyTorch's caching allocator.
    driver,     ///< CUDA, cuBLAS or cuDNN, outside it.
    host,       ///< PyTorch's CPU allocator.
    killed,     ///< The kernel, Slurm or Ray ended the process.
    async,      ///< PyTorch's cudaMallocAsync backend.
    bitsandbytes,
    nccl
  };
  /// What the traceback shows to have been running.
  enum class Site : std::uint8_t {
    unknown,
    attention,
    loss,
    optimizer,
    backward,
    loading,
    generation,
    evaluation
  };
  Source source = Source::allocator;
  Site site = Site::unknown;
  bool is_certain = true;  ///< A bare SIGKILL has other causes too.
  std::optional<Bytes> host_used, host_capacity;
  std::optional<int> gpu;
  std::optional<Bytes> requested, capacity, free, allocated, reserved;
  std::optional<Bytes> allowed;  ///< Under set_per_process_memory_fraction.
  std::optional<Bytes> other_processes;

  /// Used on the GPU, but not by this process's allocator.
  [[nodiscard]] std::optional<Bytes> outside() const;
};

enum class Cause : std::uint8_t { demand, fragmentation, non_pytorch, limit, host, unknown };

/// Tensors of a scenario that could have made the refused request.
struct Suspects {
  bool exact = false;                ///< Otherwise none has that size, and these are the nearest.
  std::vector<LiveTensors> tensors;  ///< `bytes` is the size of each.
};

struct Diagnosis {
  OomMessage message;
  Cause cause = Cause::unknown;
  std::string explanation;
  std::vector<std::string> remedies;
  std::vector<std::string> likely_gpus;  ///< By the capacity; the nearest first.
  // With a scenario:
  Suspects suspects;
  std::optional<Summary> simulated;
};

Diagnosis diagnose(const OomMessage& message, const Library& library);
/// Adds the simulation, and names its tensors of the refused size.
void compare_with(const Run& run, Diagnosis& diagnosis);

const char* name_of(Cause cause);
Value to_value(const Diagnosis& diagnosis);

}  // namespace shardsim::analysis
