#pragma once

#include <string>

#include "sim/study/plan/largest.hpp"
#include "sim/study/plan/largest_model.hpp"
#include "sim/study/plan/plan.hpp"

namespace shardsim::report {

/// The frontier, the smallest clusters and the choice; with `all`, every cluster that fits.
std::string plan_report(const study::Plan& plan, bool all = false);
std::string largest_report(const study::Largest& largest);

std::string largest_models_report(const study::LargestModels& largest);

}  // namespace shardsim::report
