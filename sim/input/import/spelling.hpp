#pragma once

#include <string>

#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// What a user writes in their own tools to give `key` this value in the job `scenario`, such as
/// "per_device_train_batch_size=4". Empty if there is nothing to write.
std::string spell(const std::string& key, const Value& setting, const Scenario& scenario);

}  // namespace shardsim
