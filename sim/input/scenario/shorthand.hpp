#pragma once

#include <string_view>

#include "sim/base/value.hpp"

namespace shardsim {

/// The mapping that a group of keys stands for when it is written as one word: a machine for
/// `cluster`, a framework or one of Lightning's names for `strategy`, the text of
/// PYTORCH_CUDA_ALLOC_CONF for `allocator`, a kind for `cluster.network`, and `none` for
/// `strategy.offload`. A whole topology under `cluster` is its machine too. Any other value comes
/// back as it is.
Value expand_shorthand(std::string_view group, const Value& value);

bool has_shorthand(std::string_view group);

}  // namespace shardsim
