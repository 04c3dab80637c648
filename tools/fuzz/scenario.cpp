// A scenario, then one `--set` after a form feed. What `show` prints must read back the same.
#include "sim/input/yaml.hpp"
#include "sim/output/scenario_text.hpp"
#include "sim/scenario/parse.hpp"
#include "tools/fuzz/fuzz.hpp"
#include "tools/fuzz/presets_only.hpp"

void shardsim::fuzz::read(const std::string& text) {
  const PresetsOnly library;
  const std::size_t feed = text.find('\f'), equals = text.find('=', feed);
  Value document = overlaid({}, input::parse_yaml(text.substr(0, feed)));
  if (equals != std::string::npos) {
    document = with_setting(document, text.substr(feed + 1, equals - feed - 1),
                            input::parse_yaml(text.substr(equals + 1)));
  }
  const Value shown = scenario_document(parse_scenario(document, library));
  const Value again = scenario_document(
      parse_scenario(input::parse_yaml(output::scenario_yaml(shown, true)), library));
  for (const char* group : {"workload", "strategy", "allocator"}) {
    ensure(again.at(group) == shown.at(group), "a shown scenario reads back the same");
  }
}
