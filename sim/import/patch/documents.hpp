// Changes one value in the text of a YAML, JSON or TOML file, and leaves comments and layout alone.
//
// These know the layouts that people write, not the whole of each language. Callers parse the
// result again, and give up on a change that did not come out as meant.
#pragma once

#include <string>
#include <string_view>

#include "sim/base/value.hpp"

namespace shardsim::importers {

/// `text` with the dotted `path` holding `value`, or without it where that is null.
std::string with_yaml_value(std::string text, std::string_view path, const Value& value);
std::string with_toml_value(std::string text, std::string_view path, const Value& value);

/// A value as YAML's flow style writes it, in quotes only where it needs them.
std::string yaml_words(const Value& value);

}  // namespace shardsim::importers
