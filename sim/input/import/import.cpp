#include "sim/input/import/import.hpp"

#include <optional>

#include "sim/input/import/accelerate.hpp"
#include "sim/input/import/deepspeed.hpp"
#include "sim/input/import/script.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::input {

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
  if (!config.is_null()) import_accelerate(config, translation);
  if (command) {
    import_launcher(*command, translation);
    // Trainer must know that DeepSpeed is coming, whichever source names it.
    if (!deepspeed.is_null()) translation.deepspeed = deepspeed;
    (is_megatron_script(*command) ? import_megatron_script : import_trainer)(*command, translation);
  }
  if (!deepspeed.is_null()) {
    import_deepspeed(files.read(deepspeed), translation);
  } else if (!translation.deepspeed.is_null()) {
    import_deepspeed(files.follow(translation.deepspeed, "--deepspeed"), translation);
  }
  // Megatron builds each rank's own part of the model, whatever the stage.
  if (command && is_megatron_script(*command)) translation.forget(keys::init);
  return translation;
}

}  // namespace shardsim::input
