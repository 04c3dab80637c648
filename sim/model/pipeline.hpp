#pragma once

#include <vector>

#include "sim/model/autograd/model_part.hpp"
#include "sim/model/net.hpp"

namespace shardsim::model {

/// Divides the model among its pp x virtual_stages stages. Throws InputError.
std::vector<ModelPart> divide_into_stages(const Blueprint& blueprint, const Net& net);

}  // namespace shardsim::model
