// The largest jobs that a scenario may describe. docs/commands.md lists every limit.
#pragma once

#include "sim/base/units.hpp"

namespace shardsim::limits {

inline constexpr Count ranks = 1 << 20;
inline constexpr Count micro_batch = 1 << 20;
inline constexpr Count micro_batches = 1 << 16;  ///< In one step.
inline constexpr Count seq_len = 1 << 24;
inline constexpr Count micro_batch_tokens = 1 << 26;
inline constexpr Count new_tokens = 1 << 17;
inline constexpr Count steps = 10'000;
inline constexpr Count samples = 1'000'000'000;
inline constexpr Count stages = 4096;
/// DeepSpeed's sizes; its users write 1e12 or more for "no limit".
inline constexpr Count elements = 1'000'000'000'000'000;

}  // namespace shardsim::limits
