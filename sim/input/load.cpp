#include "sim/input/load.hpp"

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/yaml.hpp"
#include "sim/scenario/settings.hpp"

namespace shardsim::input {

Value load_scenario(const ScenarioSources& sources, const Library&) {
  Value document = overlaid({}, sources.document);
  for (const auto& [key, value] : {std::pair{"accelerate", sources.accelerate},
                                   {"deepspeed", sources.deepspeed},
                                   {"launch", sources.launch},
                                   {"model", sources.model},
                                   {"cluster", sources.cluster}}) {
    if (!value.is_null()) document = with_setting(document, key, value);
  }
  for (const auto& [key, value] : sources.settings) document = with_setting(document, key, value);
  return document;
}

std::pair<std::string, Value> parse_setting(std::string_view text, const std::string& flag) {
  Where place = place_of(flag);
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos || trimmed(text.substr(equals + 1)).empty()) {
    throw InputError(place, "found {}; expected KEY=VALUE, as in workload.seq_len=4096",
                     excerpt(text));
  }
  place.key = decode_text(trimmed(text.substr(0, equals)), place);
  return {place.key, parse_yaml_at(text.substr(equals + 1), place)};
}

}  // namespace shardsim::input
