#include "sim/import/translate.hpp"

#include "sim/import/importer.hpp"
#include "sim/import/launchers/accelerate.hpp"
#include "sim/import/launchers/processes.hpp"
#include "sim/import/recipes/deepspeed.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {

namespace {

/// Stands in for the command that would run a recipe.
Launch launch_of_recipe(const Value& recipe) {
  const Where place{.source = recipe.where().source};
  const Value empty = Value::map({}, place);
  return {.launcher = Launcher::none,
          .variables = empty,
          .options = empty,
          .arguments = empty,
          .script = Value::text(place.source ? *place.source : "", place),
          .overrides = empty};
}

/// The recipe that the command names, as an operand or with an option. Null if there is none.
Value recipe_of(const Launch& launch, Translation& into) {
  Value::List names = launch.operands;
  for (const Value& name :
       {launch.arguments.get("config"), launch.arguments.get("job_config_file")})
    if (!name.is_null()) names.push_back(name);
  if (const Value name = launch.variables.get("config_file");
      !name.is_null() && name.as_text().ends_with(".toml") &&
      !launch.arguments.find("job_config_file"))
    names.push_back(name);
  Value recipe;
  for (const Value& name : names) {
    if (names_configuration(name.as_text()) && into.files.can_follow(name)) {
      recipe = into.files.follow(name);
    } else if (is_unassigned(name)) {
      into.leave_out(name, "is not assigned in the command; any settings in it are not read");
    } else if (launch.launcher != Launcher::litgpt || names_configuration(name.as_text())) {
      into.leave_out(
          name, "is no YAML, JSON or TOML file that can be found; any settings in it are not read");
    }
  }
  return recipe;
}

/// The recipe's options with the command's over them.
Value options_of(const Value& recipe, const Launch& launch) {
  static_cast<void>(ForeignKeys(recipe));  // Refuses too many keys before they are copied.
  Value options = Value::map({}, (recipe.is_null() ? launch.arguments : recipe).where());
  for (const Value& group : {recipe, launch.arguments.without("config"), launch.overrides}) {
    if (group.is_null()) continue;
    for (const auto& [name, value] : group.entries())
      options = options.with(option_name(name), value);
  }
  return options;
}

void import_options(const Launch& launch, const Imports& imports, const Library& library,
                    Translation& into) {
  const Value recipe = imports.recipe.is_null() ? recipe_of(launch, into) : into.origins.recipe;
  into.origins.recipe = recipe;
  const Value given = options_of(recipe, launch);
  const Importer* known = importer_for(launch, given, library);
  const Importer& importer = known != nullptr ? *known : trainer_importer;
  const bool starts_processes = importer.starts_processes && importer.starts_processes(launch);
  if (launch.launcher != Launcher::none || imports.accelerate.is_null())
    import_launcher(launch, starts_processes, into);
  // Trainer must know that DeepSpeed is coming, whichever source names it.
  if (!imports.deepspeed.is_null()) into.deepspeed = imports.deepspeed;

  const Tool tool(importer.table, library, imports.software);
  ForeignKeys options = tool.read(given, into);
  if (importer.translate != nullptr) importer.translate(tool, launch, options, into);
  allow_model_parallelism(into);
  tool.finish(options, into);
  import_memory_limit(launch, into);

  into.program = recipe.is_null() ? launch.script.where() : Where{.source = recipe.where().source};
  if (into.word(keys::seq_len).empty()) into.unset_keys.push_back(keys::seq_len);
  into.unset_keys.push_back(keys::images);
  if (known == nullptr) {
    into.origins.tool.clear();
    into.unset_keys.insert(into.unset_keys.begin(),
                           {keys::framework, keys::precision, keys::micro_batch});
  }
}

}  // namespace

Translation translate(const Imports& imports, const Library& library) {
  Translation translation;
  ConfigurationFiles& files = translation.files;
  Origins& origins = translation.origins;
  files.texts = imports.texts;
  Value config = imports.accelerate.is_null() ? Value() : files.read(imports.accelerate);
  if (!imports.recipe.is_null()) origins.recipe = files.read(imports.recipe);
  std::optional<Launch> command;
  if (!imports.launch.is_null()) {
    command = parse_launch(imports.launch);
    files.enter(command->workplace, imports.launch.where());
  } else if (!origins.recipe.is_null()) {
    command = launch_of_recipe(origins.recipe);
  }
  origins.accelerate = config;
  if (command && command->launcher == Launcher::accelerate) {
    const Value* file = command->options.find("config_file");
    if (config.is_null() && file) origins.accelerate = config = files.follow(*file, "--accelerate");
    config = with_launch_options(config, command->options);
  }
  if (!config.is_null()) {
    import_accelerate(config, translation);
    translation.one_thread = Value::integer(1, default_of("accelerate", config));
  }
  if (command) import_options(*command, imports, library, translation);
  if (!imports.deepspeed.is_null()) {
    origins.deepspeed = files.read(imports.deepspeed);
  } else if (!translation.deepspeed.is_null()) {
    origins.deepspeed = files.follow(translation.deepspeed, "--deepspeed");
  }
  if (!origins.deepspeed.is_null()) import_deepspeed(origins.deepspeed, translation);
  if (translation.builds_own_part) translation.forget(keys::init);
  for (const Where& key : files.repeated_keys) {
    translation.warn(
        Value::null(key),
        "is given twice; the last value is used, as PyYAML and Python's json do, but a "
        "tool that reads it with OmegaConf or as DeepSpeed's file refuses it");
  }
  return translation;
}

bool is_recipe(const Value& document, const Library& library) {
  const Launch launch = launch_of_recipe(Value());
  return importer_for(launch, options_of(document, launch), library) != nullptr;
}

}  // namespace shardsim::importers
