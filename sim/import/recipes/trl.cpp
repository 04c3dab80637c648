// TRL 1.21, cli/commands/training.py and scripts/. alignment-handbook and open-r1 use its parser.
#include "sim/import/launchers/accelerate.hpp"
#include "sim/import/recipes/trainer.hpp"
#include "sim/input/yaml.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

bool starts_trl(const Launch& launch) {
  const bool is_script = launch.runs("*scripts/sft.py") || launch.runs("*scripts/dpo.py");
  return launch.launcher == Launcher::trl || launch.runs("*trl[/.]scripts[/.]*") ||
         (is_script && launch.arguments.find("config"));
}

/// The `trl` command hands these to `accelerate launch`.
void import_accelerate_options(const Tool& tool, ForeignKeys& arguments, Translation& into) {
  const Value name = arguments.take("accelerate_config");
  const Value processes = arguments.take("num_processes"),
              machines = arguments.take("num_machines");
  if (!name.is_null()) {
    const Value configs = tool.setting("accelerate_configs");
    const Value* own = configs.find(name.as_text());
    if (own == nullptr) into.origins.accelerate = into.files.follow(name, "--accelerate");
    import_accelerate(own == nullptr ? into.origins.accelerate
                                     : input::parse_yaml_at(own->to_string(), name.where()),
                      into);
    if (own != nullptr) into.state(keys::precision, "bf16-mixed", name);
  }
  into.state_world(processes, machines);
}

void import_trl(const Tool& tool, const Launch& launch, ForeignKeys& arguments, Translation& into) {
  import_accelerate_options(tool, arguments, into);
  if (const Value loading = arguments.take("model_init_kwargs"); !is_off(loading))
    arguments.add(loading.is_map() ? loading
                                   : input::parse_yaml_at(loading.as_text(), loading.where()));
  import_trainer({}, launch, arguments, into);
  // The other trainers have losses of their own under the same option.
  if (!into.word(keys::objective).empty()) into.assumed = into.assumed.without(keys::loss);
}

}  // namespace

extern const Importer trl_importer{"trl", starts_trl, import_trl};

}  // namespace shardsim::importers
