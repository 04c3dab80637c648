// Advice on the cluster, for a job that no setting fits on the one it has.
#pragma once

#include <optional>
#include <vector>

#include "sim/study/advise/advise.hpp"
#include "sim/study/advise/trials.hpp"

namespace shardsim::study {

/// At most one each of more RAM or disk, larger GPUs and more GPUs: the least that would do, with
/// the settings that it needs. Each of the three searches does at most `work`.
std::vector<Suggestion> find_hardware(const BaselineJob& baseline, Count work);

/// The job as it stands on twice the GPUs, if such a cluster can be built.
std::optional<Suggestion> on_twice_the_gpus(const BaselineJob& baseline);

}  // namespace shardsim::study
