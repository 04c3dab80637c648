// The changes that `advise` knows. Each list holds only those that apply to the trial as it stands.
#pragma once

#include "sim/study/advise/trials.hpp"

namespace shardsim::study {

Change change_layout(const BaselineJob& baseline, const ParallelLayout& layout);
Change rebatch(const BaselineJob& baseline, Count micro_batch);

/// Those that relieve the devices and phases that are short of memory, and keep the numerics.
Changes memory_savers(const BaselineJob& baseline, const Trial& trial);
/// Those that save less than `change` does, and cost less.
Changes milder(const BaselineJob& baseline, const Trial& trial, const Change& change);
/// Those that may shorten the step and keep the numerics; the ones that take more memory last.
Changes speedups(const BaselineJob& baseline, const Trial& trial);
/// Lower precisions of weights, arithmetic or optimizer state.
Changes approximations(const BaselineJob& baseline, const Trial& trial);
/// LoRA and QLoRA, for a job that trains the whole model.
std::vector<Changes> adapters(const BaselineJob& baseline);
/// What people try first.
Changes obvious_changes(const BaselineJob& baseline, const Trial& trial);

}  // namespace shardsim::study
