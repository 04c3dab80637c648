#pragma once

#include <vector>

#include "sim/model/autograd/stage.hpp"
#include "sim/model/network.hpp"

namespace shardsim::model {

/// Divides the model among its pp x virtual_stages stages. Throws InputError.
std::vector<Stage> divide_into_stages(const Blueprint& blueprint, const Network& network);

}  // namespace shardsim::model
