// The parts of an import that depend on the rest of the job.
//
// DeepSpeed's `train_batch_size: 64` means a micro-batch of 8 on 8 GPUs and of 4 on 16. Such rules
// run after every setting is in place, and so anew at each point of a sweep.
#pragma once

#include "sim/base/library.hpp"
#include "sim/import/translation.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::importers {

/// `document` with what the imports leave to the cluster filled in. `given` is the same document
/// without the tools' defaults. Warnings go into `imports`.
Value fit_to_cluster(Value document, const Value& given, Translation& imports,
                     const Library& library);

/// Parses a loaded document, and drops the imported settings that its ZeRO stage does not use.
/// Every command reads scenarios through this. Throws InputError.
Scenario read_scenario(const Value& document, const Library& library);

}  // namespace shardsim::importers
