// A scenario document as a flat list of dotted keys, and changes to it.
#pragma once

#include <array>
#include <string_view>

#include "sim/base/value.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim {

/// Keys that name other tools' configurations. Loading a scenario replaces them by settings.
inline constexpr std::array<std::string_view, 4> import_keys{keys::accelerate, keys::deepspeed,
                                                             keys::launch, keys::recipe};
bool is_import_key(std::string_view key);

/// The keys that a document gives, with shorthands expanded and nulls left out. Refuses unknown
/// keys, and one that is given twice.
Value::Map settings_in(const Value& document);

/// `--set KEY=VALUE`: a copy of `document` with the key set and the keys that it replaces dropped.
/// A null value restores the default. Refuses an unknown key.
Value with_setting(const Value& document, std::string_view key, const Value& value);

/// The same for each of `settings`, in order.
Value with_settings(Value document, const Value::Map& settings);

/// `base` with every key that `document` gives set over it.
Value overlaid(const Value& base, const Value& document);

}  // namespace shardsim
