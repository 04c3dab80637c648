// YAML and JSON documents. The limits are far above real use and stop a hostile file at once.
#pragma once

#include <string>
#include <string_view>

#include "sim/base/value.hpp"

namespace shardsim::input {

/// JSON may fill `max_file_bytes`, since some configs list 20,000 class labels.
inline constexpr Bytes max_yaml_bytes = 1 * MiB;
inline constexpr int max_nesting = 64;
/// In one document, with every alias expanded.
inline constexpr Count max_values = 200'000;

/// One YAML or JSON document, with anchors and merges resolved. `source` names it in messages.
/// As in YAML 1.2, `no` and `on` are text; `Value::as_bool` reads them. A key that is given
/// twice is refused, or with `repeated`, listed there and given its last value, as PyYAML does.
Value parse_yaml(std::string_view text, const std::string& source = "text",
                 std::vector<Where>* repeated = nullptr);

/// The same for a part of something larger: keys continue `place.key`, and lines count from
/// `place.line`. Where that is 0, as in a flag, values have no line.
Value parse_yaml_at(std::string_view text, const Where& place,
                    std::vector<Where>* repeated = nullptr);

/// A YAML file of the repository's own, which is clean UTF-8.
Value parse_preset(std::string_view text, const std::string& source);

/// The document in a file, or on standard input for "-".
Value read_yaml(const std::string& path, const Where& named_at = {});

/// What an unquoted YAML scalar means.
Value plain_scalar(const std::string& text, Where where);

}  // namespace shardsim::input
