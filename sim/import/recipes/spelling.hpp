// How settings are written in other tools, for advice to quote.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sim/scenario/scenario.hpp"

namespace shardsim::importers {

/// For Trainer and accelerate, or for DeepSpeed's JSON file where the job runs under DeepSpeed.
std::optional<std::string> spell_for_trainer(std::string_view key, const std::string& value,
                                             const Scenario& job);
/// For Megatron-LM's command line. Nothing unless the job runs under Megatron.
std::optional<std::string> spell_for_megatron(std::string_view key, const std::string& value,
                                              const Scenario& job);

}  // namespace shardsim::importers
