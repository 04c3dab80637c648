#pragma once

#include <string>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim::report {

/// "deepspeed, ZeRO-3, bf16-mixed, micro-batch 2, 4096 tokens", for a picture's subtitle.
/// `scenario` is as `show` prints it. The keys and groups of keys in `varied` are left out.
std::string job_words(const Value& scenario, const std::vector<std::string>& varied = {});

}  // namespace shardsim::report
