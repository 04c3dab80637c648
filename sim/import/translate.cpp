#include "sim/import/translate.hpp"

#include <optional>

#include "sim/import/importer.hpp"
#include "sim/import/launchers/accelerate.hpp"
#include "sim/import/recipes/deepspeed.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {

namespace {

/// HfArgumentParser also takes its arguments from one file, and TRL's parser from `--config`.
/// LLaMA-Factory overrides that file with `key=value`.
Value arguments_with_recipe(const Launch& launch, Translation& into) {
  Value::List recipes;
  Value arguments = launch.arguments.without("config");
  for (const Value& operand : launch.operands) {
    const std::string text = operand.as_text(), name = text.substr(0, text.find('='));
    if (name == text || name.empty() || name.find_first_of("./$") != std::string::npos) {
      recipes.push_back(operand);
      continue;
    }
    Where place = operand.where();
    place.key = name;
    arguments = arguments.with(name, Value::text(text.substr(name.size() + 1), place));
  }
  if (const Value* named = launch.arguments.find("config")) recipes.push_back(*named);
  for (const Value& recipe : recipes) {
    if (!names_configuration(recipe.as_text()) || !into.files.can_follow(recipe)) {
      into.warn(recipe,
                is_unassigned(recipe)
                    ? "is not assigned in the command; any settings in it are not read"
                    : "is no YAML or JSON file that can be found; any settings in it are not read");
      continue;
    }
    Value merged = into.files.follow(recipe);
    static_cast<void>(ForeignKeys(merged));  // Refuses too many keys before they are copied.
    for (const auto& [name, value] : arguments.entries()) merged = merged.with(name, value);
    arguments = merged.placed(launch.arguments.where());
  }
  return arguments;
}

}  // namespace

Translation translate(const Value& accelerate, const Value& deepspeed, const Value& launch) {
  Translation translation;
  ConfigurationFiles& files = translation.files;
  Value config = accelerate.is_null() ? Value() : files.read(accelerate);
  const std::optional<Launch> command =
      launch.is_null() ? std::nullopt : std::optional(parse_launch(launch));
  if (command) files.enter(command->workplace, launch.where());
  if (command && command->launcher == Launcher::accelerate) {
    const Value* file = command->options.find("config_file");
    if (config.is_null() && file) config = files.follow(*file, "--accelerate");
    config = with_launch_options(config, command->options);
  }
  if (!config.is_null()) {
    import_accelerate(config, translation);
    translation.one_thread = Value::integer(1, default_of("accelerate", config));
  }
  if (command) {
    import_launcher(*command, translation);
    // Trainer must know that DeepSpeed is coming, whichever source names it.
    if (!deepspeed.is_null()) translation.deepspeed = deepspeed;
    const Value arguments = arguments_with_recipe(*command, translation);
    importer_for(*command, arguments).translate(*command, arguments, translation);
  }
  if (!deepspeed.is_null()) {
    import_deepspeed(files.read(deepspeed), translation);
  } else if (!translation.deepspeed.is_null()) {
    import_deepspeed(files.follow(translation.deepspeed, "--deepspeed"), translation);
  }
  if (translation.builds_own_part) translation.forget(keys::init);
  return translation;
}

}  // namespace shardsim::importers
