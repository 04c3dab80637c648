// Text encodings, YAML, JSON, and numbers with units.
#include "sim/base/quantity.hpp"
#include "sim/input/yaml.hpp"
#include "tools/fuzz/fuzz.hpp"

void shardsim::fuzz::read(const std::string& text) {
  parse_bytes(text);
  parse_rate(text);
  const Value document = input::parse_yaml(text);
  const std::string json = document.to_string();
  if (!document.is_map() && !document.is_list()) {
    ensure(document.as_count(0, 1'000'000'000'000'000'000) >= 0 && document.as_bytes() >= 0,
           "counts and sizes stay within their bounds");
  }
  input::parse_yaml(json);
}
