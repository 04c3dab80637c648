// The configs of popular models, found by their Hugging Face ids and by the names that people give
// to copies of them: `unsloth/Qwen2.5-7B-Instruct-bnb-4bit`, `/data/models/qwen2.5-7b`.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim::input {

const std::vector<std::string_view>& catalogue_ids();

/// The config for an id or a path, with the `quantization_config` that a suffix implies.
std::optional<Value> catalogue_config(std::string_view reference);

/// The candidate that `name` may be a slip for, in quotes; never one of another size. Or nothing.
std::string likely_model(std::string_view name, const std::vector<std::string_view>& candidates);

}  // namespace shardsim::input
