// The largest model of the catalogue that a cluster can train, for each way to train it.
#pragma once

#include <string>
#include <vector>

#include "sim/analysis/summary.hpp"
#include "sim/base/library.hpp"

namespace shardsim::study {

struct LargestModels {
  struct Row {
    std::string_view tuning;  ///< "full", "lora" or "qlora".
    bool offload = false;
    std::string model;  ///< Its id; empty if none fits with room to spare.
    std::string settings;
    Value::Map set;  ///< What makes the given scenario this job.
    analysis::Summary summary;
    bool was_simulated = false;
    std::string refusal;  ///< The last one met.

    [[nodiscard]] bool is_refused() const {
      return model.empty() && !was_simulated && !refusal.empty();
    }
  };

  std::string cluster;
  std::vector<Row> rows;
  std::size_t own = 0;  ///< The row that trains and offloads as the scenario does.
  std::vector<std::string> warnings;
};

/// Keys that `document` states stay, apart from its model, its adapters and its layout. Throws
/// InputError.
LargestModels largest_models(const Value& document, const Library& library);

/// What `plan --largest model --json` prints: `key`, `largest` and `summary` of the scenario's own
/// row, and all `rows`.
Value to_value(const LargestModels& largest);

}  // namespace shardsim::study
