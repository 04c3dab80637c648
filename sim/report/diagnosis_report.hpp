#pragma once

#include <string>

#include "sim/analysis/diagnosis.hpp"

namespace shardsim::report {

/// What `diagnose` prints.
std::string diagnosis_report(const analysis::Diagnosis& diagnosis);

}  // namespace shardsim::report
