#pragma once

#include "sim/base/units.hpp"

/// The Python and C++ that a framework runs around its kernels, in units of one eager operator's
/// dispatch. The counts are estimates from the length of each code path, set beside launch-bound
/// runs in scenarios/cases/measured; the time of one unit is a fitted constant.
namespace shardsim::job::host_work {

inline constexpr Count micro_batch = 250;     ///< The loop fetches a batch and enters the model.
inline constexpr Count step = 500;            ///< It logs, and steps the learning rate.
inline constexpr Count optimizer_tensor = 2;  ///< Collecting its gradient, state and step count.

inline constexpr Count fsdp1_hook = 35;      ///< Before or after a unit's forward or backward.
inline constexpr Count fsdp1_parameter = 1;  ///< Its view of the flat parameter, in each hook.
inline constexpr Count fsdp2_hook = 10;
inline constexpr Count fsdp2_parameter = 3;

inline constexpr Count zero_gradient = 40;  ///< Its hook, and again when stage 3 partitions it.
inline constexpr Count zero3_hook = 40;     ///< `fetch_sub_module` or `release_sub_module`.
inline constexpr Count zero3_gather = 80;   ///< `all_gather_coalesced`, apart from its parameters.
inline constexpr Count zero3_parameter = 40;  ///< To gather, to wait for, and to release it.

inline constexpr Count megatron_gradient = 2;  ///< The backward post-hook.

}  // namespace shardsim::job::host_work
