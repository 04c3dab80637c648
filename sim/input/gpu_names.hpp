#pragma once

#include <string>
#include <string_view>

#include "sim/base/library.hpp"

namespace shardsim::input {

/// The catalogue's name for a GPU as nvidia-smi prints it ("NVIDIA GeForce RTX 4090"), or without
/// its memory size ("RTX3060"). Empty if there is none. Names match whole: an L20D is no L20.
std::string gpu_meant_by(std::string_view name, const Library& library);

}  // namespace shardsim::input
