#include "sim/import/launchers/launch.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/import/shell/shell.hpp"
#include "sim/import/shell/spans.hpp"
#include "sim/input/file.hpp"

namespace shardsim::importers {
namespace {

using Words = std::span<const std::string>;

constexpr std::size_t most_words = 2000;

/// The launchers' options that take no value, so that the word after one may be the script.
constexpr std::array<std::string_view, 33> switches{"q",
                                                    "quiet",
                                                    "m",
                                                    "module",
                                                    "no_python",
                                                    "u",
                                                    "cpu",
                                                    "multi_gpu",
                                                    "use_deepspeed",
                                                    "use_fsdp",
                                                    "use_megatron_lm",
                                                    "use_parallelism_config",
                                                    "enable_cpu_affinity",
                                                    "dynamo_use_fullgraph",
                                                    "dynamo_use_dynamic",
                                                    "dynamo_use_regional_compilation",
                                                    "same_network",
                                                    "downcast_bf16",
                                                    "debug",
                                                    "fp8_use_autocast_during_eval",
                                                    "no_tpu_cluster",
                                                    "tpu",
                                                    "standalone",
                                                    "run_path",
                                                    "use_env",
                                                    "virtual_local_rank",
                                                    "no_local_rank",
                                                    "no_ssh",
                                                    "no_ssh_check",
                                                    "force_multi",
                                                    "save_pid",
                                                    "bind_cores_to_rank",
                                                    "no_cuda"};

struct Found {
  Launcher launcher;
  Words rest;
};

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// The words from the script or module on, if the interpreter is given one.
Words python_target(Words words) {
  while (!words.empty() && words[0].starts_with('-')) {
    if (words[0] == "-c") return {};
    const bool takes_value = is_among(words[0], {"-W", "-X"}) && words.size() > 1;
    words = words.subspan(takes_value ? 2 : 1);
  }
  return words;
}

struct LauncherName {
  std::string_view program;
  std::string_view subcommands;  ///< Of which one must follow, if there are any.
  Launcher launcher;
  bool subcommand_is_script = true;
};

constexpr auto launcher_names = std::to_array<LauncherName>({
    {"accelerate", "launch", Launcher::accelerate, false},
    {"accelerate-launch", "", Launcher::accelerate},
    {"accelerate.commands.launch", "", Launcher::accelerate},
    {"torchrun", "", Launcher::torchrun},
    {"torch.distributed.run", "", Launcher::torchrun},
    {"torch.distributed.launch", "", Launcher::torchrun},
    {"deepspeed", "", Launcher::deepspeed},
    {"deepspeed.launcher.runner", "", Launcher::deepspeed},
    {"llamafactory-cli", "train sft dpo rm", Launcher::llamafactory},
    {"lmf", "train sft dpo rm", Launcher::llamafactory},
    {"swift", "sft pt rlhf", Launcher::swift},
    {"megatron", "sft pt rlhf", Launcher::megatron_swift},
    {"axolotl", "train", Launcher::axolotl},
    {"trl", "sft dpo grpo kto reward rloo distillation", Launcher::trl},
    {"tune", "run", Launcher::torchtune, false},
    {"litgpt", "pretrain finetune finetune_full finetune_lora finetune_adapter finetune_adapter_v2",
     Launcher::litgpt},
});

/// Skips wrappers such as `srun` and `nohup`.
std::optional<Found> find_launcher(Words words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view program = split(words[i], '/').back();
    const Words rest = words.subspan(i + 1);
    if (is_among(program,
                 {"echo", "printf", "install", "activate", "module", "which", "cp", "chmod"}))
      break;
    if (program == "run_train.sh") return Found{Launcher::torchtitan, words.subspan(i)};
    if (rest.empty()) break;
    for (const LauncherName& name : launcher_names) {
      if (name.program != program) continue;
      if (name.subcommands.empty()) return Found{name.launcher, rest};
      if (std::ranges::count(split(name.subcommands, ' '), rest[0]) > 0)
        return Found{name.launcher, rest.subspan(name.subcommand_is_script ? 0 : 1)};
    }
    if (!program.starts_with("python")) continue;
    const Words target = python_target(rest);
    if (target.empty() || target[0] == "pip") break;
    if (!is_among(split(target[0], '.').front(), {"torch", "accelerate", "deepspeed"}))
      return Found{Launcher::python, target};
  }
  return std::nullopt;
}

std::vector<ShellCommand> launch_commands(std::string_view text, const Where& place) {
  return find_commands(text, place,
                       [](const auto& words) { return find_launcher(words).has_value(); });
}

/// A script may run other Python programs round the training. That is the first command with a
/// distributed launcher, or else the longest.
const ShellCommand& training_command(const std::vector<ShellCommand>& commands, Launch& launch) {
  const auto distributes = [](const ShellCommand& command) {
    return find_launcher(command.words)->launcher != Launcher::python;
  };
  const auto launchers = std::count_if(commands.begin(), commands.end(), distributes);
  launch.has_other_commands = (launchers > 0 ? launchers : std::ssize(commands)) > 1;
  if (launchers > 0) return *std::find_if(commands.begin(), commands.end(), distributes);
  return *std::max_element(commands.begin(), commands.end(), [](const auto& a, const auto& b) {
    return a.words.size() < b.words.size();
  });
}

/// argparse takes any prefix that only one option has, and people write `--config` or `--nnode`.
std::string unabbreviated(const std::string& name, bool of_launcher) {
  static const std::vector<std::string_view> launchers{
      "config_file",    "num_processes", "num_machines", "mixed_precision", "nnodes",
      "nproc_per_node", "num_gpus",      "num_nodes",    "include",         "hostfile"};
  static const std::vector<std::string_view> trainers{
      "per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps",
      "gradient_checkpointing"};
  if (name.size() < (of_launcher ? 5 : 12)) return name;
  for (const std::string_view whole : of_launcher ? launchers : trainers) {
    if (whole.starts_with(name)) return std::string(whole);
  }
  return name;
}

bool is_option(const std::string& word) {
  return word.starts_with('-') && word.size() > 1 && !parse_real(word);
}

Where placed_at(Where place, const std::string& key) {
  place.key = key;
  return place;
}

/// Hydra's and OmegaConf's `a.b=value`, with any `+` in front; otherwise an operand.
void read_operand(const std::string& word, const Where& place, Launch& launch) {
  const std::string written = word.substr(0, word.find('='));
  const std::string name = written.substr(std::min(written.find_first_not_of('+'), written.size()));
  if (written == word || name.empty() || name.find_first_of("/$") != std::string::npos) {
    launch.operands.push_back(Value::text(word, placed_at(place, word)));
    return;
  }
  const std::string value = word.substr(written.size() + 1);
  const Where at = placed_at(place, written);
  const bool is_empty = same_name(value, "null") || value == "None";
  launch.overrides =
      launch.overrides.with(option_name(name), is_empty ? Value::null(at) : Value::text(value, at));
}

/// The same options, each with the line at which the script has it.
Value with_lines(const Value& options, std::string_view text, std::size_t limit) {
  Value::Map placed = options.entries();
  for (auto& [name, value] : placed) {
    Where place = value.where();
    const auto span = find_option(text, place.key, value.is_null() ? "" : value.as_text(), limit);
    if (!span) continue;
    place.line = 1 + static_cast<int>(std::ranges::count(text.substr(0, span->begin), '\n'));
    value = value.placed(place);
  }
  return Value::map(std::move(placed), options.where());
}

/// Moves the option at the front of `words` into `options`. A script's option takes every word up
/// to the next option, as lists do; a launcher's takes at most one.
void read_option(Words& words, bool of_launcher, const Where& place, Launch& launch) {
  const std::string& word = words.front();
  words = words.subspan(1);
  const std::size_t equals = word.find('=');
  const std::string written = word.substr(0, equals);
  const std::string name =
      option_name(written.substr(std::min(written.find_first_not_of('-'), written.size())));
  const bool takes_one = of_launcher || is_among(name, {"config", "config_name", "config_path"});
  std::vector<std::string_view> values;
  if (equals != std::string::npos) values.push_back(std::string_view(word).substr(equals + 1));
  const bool is_switch = of_launcher && std::count(switches.begin(), switches.end(), name) > 0;
  for (;
       !is_switch && !words.empty() && !is_option(words.front()) && (!takes_one || values.empty());
       words = words.subspan(1)) {
    // A variable after the value more likely holds further options.
    if (!values.empty() && words.front().starts_with('$')) {
      launch.operands.push_back(Value::text(words.front(), placed_at(place, words.front())));
    } else {
      values.push_back(words.front());
    }
  }
  if (values.size() == 1 && values[0] == "None") return;
  Value& options = of_launcher ? launch.options : launch.arguments;
  options = options.with(
      unabbreviated(name, of_launcher),
      Value::text(values.empty() ? "true" : joined(values, " "), placed_at(place, written)));
}

/// The variables in doubt that reach the command's words, or that are read from its environment.
Value::List guesses_of(const ShellCommand& command, const Where& place) {
  Value::List guesses;
  for (const auto& [name, text] : command.variables) {
    const bool is_read = is_among(name, {"CUDA_VISIBLE_DEVICES", "PYTORCH_ALLOC_CONF",
                                         "PYTORCH_CUDA_ALLOC_CONF", "NCCL_P2P_DISABLE"});
    if ((is_read ? command.guesses : command.guesses_used).contains(name))
      guesses.push_back(Value::text(text, placed_at(place, '$' + name)));
  }
  return guesses;
}

}  // namespace

Launch parse_launch(const Value& command) {
  Where place = command.where();
  const bool is_file = place.line == 1 && place.key.empty();
  if (is_file) place.line = 0;
  const std::string text = input::decode_text(command.as_text(), place);
  const std::vector<ShellCommand> commands = launch_commands(text, place);
  if (commands.empty()) {
    throw InputError(
        place,
        "found {}; expected a command that starts with accelerate launch, torchrun, "
        "deepspeed, python, llamafactory-cli, axolotl, swift, megatron, trl, tune or litgpt",
        excerpt(command.as_text()));
  }
  const Value empty = Value::map({}, place);
  Launch launch{.variables = empty, .options = empty, .arguments = empty, .overrides = empty};
  const ShellCommand& shell = training_command(commands, launch);
  if (shell.words.size() + shell.variables.size() > most_words) {
    throw InputError(place, "the command is over the limit of {} words; shorten it", most_words);
  }
  auto [launcher, words] = *find_launcher(shell.words);
  launch.launcher = launcher;
  launch.guesses = guesses_of(shell, place);
  launch.workplace = shell.workplace;
  launch.lacks_backslashes = shell.lacks_backslashes;
  launch.begin = shell.begin;
  launch.end = shell.end;
  if (is_among(shell.words[0], {"srun", "mpirun", "mpiexec"})) launch.scheduler = shell.words[0];
  for (const auto& [name, value] : shell.variables) {
    // Small letters are the script's own variables.
    if (name == lower_case(name)) continue;
    launch.variables =
        launch.variables.with(lower_case(name), Value::text(value, placed_at(place, name)));
  }
  while (!words.empty() && is_option(words.front())) read_option(words, true, place, launch);
  if (words.empty())
    throw InputError(place, "the command names no script; add it with its arguments");
  if (words.front().starts_with('$') && words.size() > 1 && !is_option(words[1])) {
    throw InputError(place, "{} is not assigned in the command; write its value",
                     excerpt(words.front()));
  }
  launch.script = Value::text(words.front(), placed_at(place, words.front()));
  for (words = words.subspan(1); !words.empty();) {
    if (is_option(words.front())) {
      read_option(words, false, place, launch);
    } else {
      read_operand(words.front(), place, launch);
      words = words.subspan(1);
    }
  }
  if (is_file) {
    for (Value* group : {&launch.options, &launch.arguments, &launch.overrides})
      *group = with_lines(*group, text, launch.end);
  }
  return launch;
}

bool holds_launch(std::string_view text, const Where& place) {
  // A YAML file that is broken may hold `launch: torchrun ...`.
  return std::ranges::any_of(launch_commands(text, place), [](const ShellCommand& command) {
    return !command.words.front().ends_with(':');
  });
}

}  // namespace shardsim::importers
