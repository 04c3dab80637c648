#include "sim/input/import/import.hpp"

#include <filesystem>
#include <optional>

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/import/accelerate.hpp"
#include "sim/input/import/deepspeed.hpp"
#include "sim/input/import/script.hpp"
#include "sim/input/yaml.hpp"

namespace shardsim::input {
namespace {

std::optional<std::string> find_file(const Value& reference) {
  std::error_code ignored;
  for (const Where& start : {reference.where(), Where()}) {
    std::string path = path_from(start, reference.as_text());
    if (std::filesystem::exists(path, ignored)) return path;
  }
  return std::nullopt;
}

bool is_inline(const Value& reference) {
  return reference.is_map() || trimmed(reference.as_text()).starts_with('{');
}

/// For a file that another points to, which is often not copied with it.
Value read_pointed_to(const Value& reference, std::string_view flag) {
  if (!is_inline(reference) && !find_file(reference)) {
    throw InputError(reference.where(),
                     "the file {} is missing; correct the path, or give the file with {}",
                     json_string(reference.as_text()), flag);
  }
  return read_configuration(reference);
}

}  // namespace

Value read_configuration(const Value& reference) {
  if (reference.is_map()) return reference;
  const std::string text = reference.as_text();
  Value config =
      is_inline(reference)
          ? parse_yaml_at(text, reference.where())
          : read_yaml(text == "-"
                          ? text
                          : find_file(reference).value_or(path_from(reference.where(), text)),
                      reference.where());
  if (!config.is_map()) {
    throw InputError(reference.where(), "{} holds {}; expected a mapping of settings",
                     json_string(text), config.is_null() ? "nothing" : excerpt(config.to_string()));
  }
  return config;
}

Translation translate(const Value& accelerate, const Value& deepspeed, const Value& launch) {
  Translation translation;
  Value config = accelerate.is_null() ? Value() : read_configuration(accelerate);
  const std::optional<Launch> command =
      launch.is_null() ? std::nullopt : std::optional(parse_launch(launch));
  if (command && command->launcher == Launcher::accelerate) {
    const Value* file = command->options.find("config_file");
    if (config.is_null() && file) config = read_pointed_to(*file, "--accelerate");
    config = with_launch_options(config, command->options);
  }
  if (!config.is_null()) import_accelerate(config, translation);
  if (command) {
    import_launcher(*command, translation);
    // Trainer must know that DeepSpeed is coming, whichever source names it.
    if (!deepspeed.is_null()) translation.deepspeed = deepspeed;
    (is_megatron_script(*command) ? import_megatron_script : import_trainer)(*command, translation);
  }
  if (!deepspeed.is_null()) {
    import_deepspeed(read_configuration(deepspeed), translation);
  } else if (!translation.deepspeed.is_null()) {
    import_deepspeed(read_pointed_to(translation.deepspeed, "--deepspeed"), translation);
  }
  return translation;
}

}  // namespace shardsim::input
