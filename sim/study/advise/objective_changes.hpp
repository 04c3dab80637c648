// The remedies that only some objectives and some data have.
#pragma once

#include "sim/study/advise/trials.hpp"

namespace shardsim::study {

/// Changes to the reference and to generation that leave the results as they are.
Changes objective_savers(const BaselineJob& baseline, const Trial& trial);

/// Changes to where the samples come from, or to what they are: a server, packing, a lower cap.
Changes data_changes(const Trial& trial);

}  // namespace shardsim::study
