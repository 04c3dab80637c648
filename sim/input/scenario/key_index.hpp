// The keys of a scenario as plain data, for the code that needs them without a scenario in hand.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim {

struct KeyDescription {
  std::string_view name, meaning;
  std::string_view condition;  ///< Completes "applies only ..."; empty when it always does.
  std::string_view fallback;   ///< The default in words, where it is no constant.
  Value default_value;
  Value schema;
};

/// In the order of the table.
const std::vector<KeyDescription>& key_descriptions();

/// Whether `name` is a key, modelled or not.
bool is_key(std::string_view name);
/// Whether other keys continue `name`, as they do `strategy.offload`.
bool is_key_group(std::string_view name);

/// Suggests the key that was probably meant, wherever in the scenario it belongs.
[[noreturn]] void refuse_unknown_key(std::string_view name, const Where& where);

}  // namespace shardsim
