// The folder in which huggingface_hub keeps what it has downloaded. Nothing here uses the network.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace shardsim::input {

/// Whether `name` has the form `org/name` and does not look like a path to a file.
bool is_hub_id(std::string_view name);

/// A model's config.json, or in a diffusers pipeline that of its denoiser.
std::optional<std::string> config_in_folder(const std::string& folder);

/// The path of the cached config.json of `org/name`, or of an old id such as `gpt2`.
std::optional<std::string> cached_hub_config(std::string_view id);

}  // namespace shardsim::input
