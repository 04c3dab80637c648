// The largest micro-batch or sequence length with which a job fits as it stands.
#pragma once

#include <optional>
#include <string>

#include "sim/analysis/summary.hpp"
#include "sim/base/library.hpp"

namespace shardsim::study {

struct Largest {
  struct Size {
    Count value = 0, global_batch = 0;
    analysis::Summary summary;
  };

  std::string key;              ///< workload.micro_batch or workload.seq_len.
  std::optional<Size> fitting;  ///< Unset where even the smallest fails.
  std::optional<Size> safe;     ///< The largest that is not marginal.
  std::optional<Size> failing;  ///< The next size after `fitting`, unless that is refused.
  std::string refusal;          ///< Why it is.
};

/// Then `largest_models` has the answer.
bool asks_for_model(const Value& what);

/// `what` is "batch" or "seq_len". Throws InputError.
Largest largest(const Value& document, const Value& what, const Library& library);

/// What `plan --largest --json` prints: `key`, `largest`, `largest_safe`, `global_batch` and
/// `summary`.
Value to_value(const Largest& largest);

}  // namespace shardsim::study
