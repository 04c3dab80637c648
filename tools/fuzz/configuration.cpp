// An accelerate file, a DeepSpeed file, or both with a form feed between them.
#include "sim/base/text.hpp"
#include "sim/input/import/accelerate.hpp"
#include "sim/input/import/deepspeed.hpp"
#include "sim/input/yaml.hpp"
#include "tools/fuzz/fuzz.hpp"
#include "tools/fuzz/translated.hpp"

void shardsim::fuzz::read(const std::string& text) {
  input::Translation translation;
  for (const std::string_view part : split(text, '\f')) {
    const Value config = input::parse_yaml(part);
    (config.find("distributed_type") ? input::import_accelerate : input::import_deepspeed)(
        config, translation);
  }
  parse_translated(translation);
}
