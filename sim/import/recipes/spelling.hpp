// How settings are written in the libraries themselves, for advice on a job whose tool is unknown.
#pragma once

#include <string>

#include "sim/scenario/scenario.hpp"

namespace shardsim::importers {

/// What a user writes to give `key` this value in `job`, such as "per_device_train_batch_size=4".
/// Empty if there is nothing to write.
std::string spell(const std::string& key, const Value& setting, const Scenario& job);

}  // namespace shardsim::importers
