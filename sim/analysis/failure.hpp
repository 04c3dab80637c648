// Why a job ran out of memory.
#pragma once

#include <string>
#include <vector>

#include "sim/analysis/simulate.hpp"
#include "sim/analysis/summary.hpp"

namespace shardsim::analysis {

enum class Grouping : std::uint8_t {
  by_module,
  state_as_one  ///< Only activations are told apart by module: all weights are one group.
};

/// Buffers gathered by name over the layers, the largest total first.
std::vector<LiveTensors> group_by_name(const program::Program& program,
                                       const std::vector<engine::LiveBuffer>& buffers,
                                       Grouping grouping = Grouping::by_module);

/// "optimizer state", "gathered weights".
const char* words_for(Category category);

/// Explains `run.result.failure`, which must be set.
Oom explain_failure(const Run& run);

/// The failure of a job whose vLLM has too small a share of each GPU to start.
std::optional<Oom> vllm_failure(const Run& run);

bool has_several_models(const Run& run);

}  // namespace shardsim::analysis
