// `workload.trainable`: training a part of a model.
#pragma once

#include "sim/model/autograd/blueprint.hpp"

namespace shardsim::model {

/// Freezes every parameter outside the part. Throws InputError if nothing is left to train.
void freeze_the_rest(Blueprint& blueprint);

}  // namespace shardsim::model
