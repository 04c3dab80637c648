#include "sim/import/launchers/launch.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <span>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/import/shell/shell.hpp"
#include "sim/input/file.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/scenario/shorthand.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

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

/// Skips wrappers such as `srun` and `nohup`.
std::optional<Found> find_launcher(Words words) {
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    const std::string_view program = split(words[i], '/').back();
    const Words rest = words.subspan(i + 1);
    if (is_among(program, {"echo", "printf", "install", "activate", "module", "which", "cp"}))
      break;
    if (program == "accelerate" && rest[0] == "launch")
      return Found{Launcher::accelerate, rest.subspan(1)};
    if (is_among(program, {"accelerate-launch", "accelerate.commands.launch"}))
      return Found{Launcher::accelerate, rest};
    if (is_among(program, {"torchrun", "torch.distributed.run", "torch.distributed.launch"}))
      return Found{Launcher::torchrun, rest};
    if (is_among(program, {"deepspeed", "deepspeed.launcher.runner"}))
      return Found{Launcher::deepspeed, rest};
    if (is_among(program, {"llamafactory-cli", "lmf"}) && rest[0] == "train")
      return Found{Launcher::llamafactory, rest};
    if (program == "swift" && is_among(rest[0], {"sft", "pt", "rlhf"}))
      return Found{Launcher::swift, rest};
    if (program == "axolotl" && rest[0] == "train") return Found{Launcher::axolotl, rest};
    if (!program.starts_with("python")) continue;
    const Words target = python_target(rest);
    if (target.empty() || target[0] == "pip") break;
    if (!is_among(split(target[0], '.').front(), {"torch", "accelerate", "deepspeed"}))
      return Found{Launcher::python, target};
  }
  return std::nullopt;
}

/// A script may run other Python programs round the training. That is the first command with a
/// distributed launcher, or else the longest.
const ShellCommand& training_command(const std::vector<ShellCommand>& commands, Launch& launch) {
  const auto distributes = [](const ShellCommand& command) {
    return find_launcher(command.words)->launcher != Launcher::python;
  };
  const auto launchers = std::count_if(commands.begin(), commands.end(), distributes);
  launch.has_rivals = (launchers > 0 ? launchers : std::ssize(commands)) > 1;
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

/// Moves the option at the front of `words` into `options`. A script's option takes every word up
/// to the next option, as lists do; a launcher's takes at most one.
void read_option(Words& words, bool of_launcher, const Where& place, Launch& launch) {
  const std::string& word = words.front();
  words = words.subspan(1);
  const std::size_t equals = word.find('=');
  const std::string written = word.substr(0, equals);
  std::string name =
      canonical_key(written.substr(std::min(written.find_first_not_of('-'), written.size())));
  std::replace(name.begin(), name.end(), '.', '_');
  std::vector<std::string_view> values;
  if (equals != std::string::npos) values.push_back(std::string_view(word).substr(equals + 1));
  const bool is_switch = of_launcher && std::count(switches.begin(), switches.end(), name) > 0;
  for (; !is_switch && !words.empty() && !is_option(words.front()) &&
         (!of_launcher || values.empty());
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

Value count_of(const Value& list, char separator) {
  if (is_unassigned(list)) return list;
  const std::string text = list.as_text();
  std::vector<std::string_view> items = split(text, separator);
  std::erase(items, "");
  return Value::integer(std::ssize(items), list.where());
}

/// torch/distributed/run.py. An elastic range of nodes runs at its largest.
void import_torchrun(const Launch& launch, const Value& visible, Translation& into) {
  ForeignKeys options(launch.options);
  Value each = options.take("nproc_per_node"), machines = options.take("nnodes");
  if (each.is_null()) each = Value::integer(1, default_of("torchrun", launch.options));
  if (says(each, "gpu") || says(each, "auto")) each = visible;
  if (!machines.is_null() && !is_unassigned(machines)) {
    machines = Value::text(std::string(split(machines.as_text(), ':').back()), machines.where());
  }
  into.state_nodes(each, machines);
  options.pass({"standalone",
                "m",
                "module",
                "no_python",
                "run_path",
                "use_env",
                "virtual_local_rank",
                "rdzv_*",
                "master_*",
                "node_rank",
                "local_*",
                "max_restarts",
                "monitor_interval",
                "start_method",
                "logs_specs",
                "numa_binding",
                "role",
                "log_dir",
                "r",
                "redirects",
                "t",
                "tee"});
  into.finish(options);
}

/// The GPUs on each host of "host:0,1@other:0,1". Null where a host lists none, and so gives all.
Value included_per_host(const Value& included, Translation& into) {
  const std::string text = included.as_text();
  std::vector<std::string_view> hosts = split(text, '@');
  std::erase(hosts, "");
  std::vector<Count> counts;
  for (const std::string_view host : hosts) {
    if (host.find(':') == std::string_view::npos) continue;
    Value count = count_of(Value::text(std::string(host), included.where()), ',');
    if (is_unassigned(count)) return count;
    counts.push_back(count.as_count(1, limits::ranks));
  }
  if (counts.empty()) return {};
  const Count each =
      ceil_div(std::accumulate(counts.begin(), counts.end(), Count{0}), std::ssize(counts));
  if (std::ranges::count(counts, each) != std::ssize(hosts)) {
    into.warn(
        included,
        fmt::format("gives its hosts different numbers of GPUs, which is not modelled; each has {}",
                    each));
  }
  return Value::integer(each, included.where());
}

/// deepspeed/launcher/runner.py, where a count of -1 means all that there are.
void import_deepspeed_runner(const Launch& launch, const Value& visible, Translation& into) {
  ForeignKeys options(launch.options);
  Value each = options.take({"num_gpus", "num_accelerators"}), machines = options.take("num_nodes");
  if (says(each, "-1")) each = {};
  if (says(machines, "-1")) machines = {};
  if (const Value included = options.take({"include", "i"}); !included.is_null()) {
    machines = count_of(included, '@');
    if (const Value listed = included_per_host(included, into); !listed.is_null()) each = listed;
  }
  if (const Value hostfile = options.take({"hostfile", "h"});
      !hostfile.is_null() && machines.is_null()) {
    into.warn(hostfile, "is not read; set cluster.nodes");
  }
  into.state_nodes(each.is_null() ? visible : each, machines);
  options.pass({"module", "no_*", "master_*", "node_rank", "launcher*", "force_multi", "save_pid",
                "ssh_port", "enable_each_rank_log", "bind_core*", "venv_script", "log_level", "q",
                "quiet"});
  into.finish(options);
}

/// One process, unless a scheduler starts several or an accelerate file has said otherwise.
void import_python(const Launch& launch, const Value& visible, Translation& into) {
  if (into.stated.find("cluster")) return;
  if (!launch.scheduler.empty()) {
    into.warn(Value::null(placed_at(launch.options.where(), launch.scheduler)),
              "is not read, so every GPU of the cluster is used; set cluster.world_size");
    return;
  }
  into.state_world(Value::integer(1, default_of("python", launch.options)), {});
  if (visible.kind() == Value::Kind::integer && visible != Value::integer(1)) {
    into.warn(visible,
              "lists several GPUs, but DataParallel or a device map is not modelled; one is used");
  }
}

/// LLaMA-Factory's launcher.py starts torchrun on every GPU that it sees.
void import_llamafactory(ForeignKeys& variables, const Value& visible, Translation& into) {
  const Value each = variables.take("nproc_per_node");
  into.state_nodes(each.is_null() ? visible : each, variables.take("nnodes"));
}

/// ms-swift's cli/main.py starts torchrun only when told how many processes or nodes to use.
void import_swift(const Launch& launch, ForeignKeys& variables, const Value& visible,
                  Translation& into) {
  const Value each = variables.take("nproc_per_node"), machines = variables.take("nnodes");
  if (each.is_null() && machines.is_null()) {
    import_python(launch, visible, into);
  } else {
    into.state_nodes(each.is_null() ? Value::integer(1, machines.where()) : each, machines);
  }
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

void import_variables(ForeignKeys& variables, Translation& into) {
  const Value conf = variables.take({"pytorch_alloc_conf", "pytorch_cuda_alloc_conf"});
  if (!conf.is_null()) {
    const Value settings = expand_shorthand("allocator", conf);
    for (const auto& [name, value] : settings.entries()) into.state("allocator." + name, value);
  }
  if (const Value disabled = variables.take("nccl_p2p_disable"); !is_off(disabled)) {
    into.state(keys::p2p, "false", disabled);
  }
  variables.pass({"nccl_debug*", "nccl_socket_ifname", "nccl_timeout", "nccl_async_error_handling",
                  "nccl_ib_hca", "nccl_ib_gid_index", "nccl_ib_timeout", "nccl_ib_retry_cnt",
                  "nccl_blocking_wait"});
  for (const Value& value : variables.rest()) {
    const std::string& name = value.where().key;
    if (name.starts_with("NCCL_") || name.starts_with("FSDP_") ||
        name.starts_with("ACCELERATE_USE_") || name == "ACCELERATE_MIXED_PRECISION" ||
        name == "OMP_NUM_THREADS" || name == "CUBLAS_WORKSPACE_CONFIG" ||
        name == "CUDA_LAUNCH_BLOCKING") {
      into.warn(value, "is not modelled; ignored");
    }
  }
}

}  // namespace

Launch parse_launch(const Value& command) {
  const Where& place = command.where();
  const std::vector<ShellCommand> commands =
      find_commands(input::decode_text(command.as_text(), place), place,
                    [](const auto& words) { return find_launcher(words).has_value(); });
  if (commands.empty()) {
    throw InputError(place,
                     "found {}; expected a command that starts with accelerate launch, torchrun, "
                     "deepspeed or python",
                     excerpt(command.as_text()));
  }
  const Value empty = Value::map({}, place);
  Launch launch{.variables = empty, .options = empty, .arguments = empty};
  const ShellCommand& shell = training_command(commands, launch);
  if (shell.words.size() + shell.variables.size() > most_words) {
    throw InputError(place, "the command is over the limit of {} words; shorten it", most_words);
  }
  auto [launcher, words] = *find_launcher(shell.words);
  launch.launcher = launcher;
  launch.guesses = guesses_of(shell, place);
  launch.workplace = shell.workplace;
  if (is_among(shell.words[0], {"srun", "mpirun", "mpiexec"})) launch.scheduler = shell.words[0];
  for (const auto& [name, text] : shell.variables) {
    // Small letters are the script's own variables.
    if (name == lower_case(name)) continue;
    launch.variables =
        launch.variables.with(lower_case(name), Value::text(text, placed_at(place, name)));
  }
  while (!words.empty() && is_option(words.front())) read_option(words, true, place, launch);
  if (words.empty())
    throw InputError(place, "the command names no script; add it with its arguments");
  if (words.front().starts_with('$') && words.size() > 1 && !is_option(words[1])) {
    throw InputError(place, "{} is not assigned in the command; write its value",
                     excerpt(words.front()));
  }
  launch.script = Value::text(words.front(), placed_at(place, words.front()));
  for (words = words.subspan(1); !words.empty() && !is_option(words.front());
       words = words.subspan(1)) {
    launch.operands.push_back(Value::text(words.front(), placed_at(place, words.front())));
  }
  while (!words.empty()) read_option(words, false, place, launch);
  return launch;
}

static void import_threads(const Launch& launch, ForeignKeys& variables, Translation& into) {
  Value threads = launch.options.get("num_cpu_threads_per_process");
  if (threads.is_null()) threads = variables.take("omp_num_threads");
  if (is_unassigned(threads)) {
    into.warn(threads,
              "is not assigned in the command; assuming that the ranks share the cores evenly");
  } else if (!threads.is_null()) {
    into.state(keys::threads_per_rank, threads);
  } else if (launch.launcher != Launcher::deepspeed && launch.launcher != Launcher::python) {
    into.one_thread = Value::integer(1, default_of("the launcher", launch.options));
  } else {
    into.one_thread = {};
  }
}

void import_launcher(const Launch& launch, Translation& into) {
  if (launch.has_rivals) {
    into.warn(launch.options, launch.launcher == Launcher::python
                                  ? "holds several Python commands; only the longest is read"
                                  : "holds several launch commands; only the first is read");
  }
  for (const Value& guess : launch.guesses) {
    into.warn(guess, fmt::format("depends on a branch or loop that cannot be decided, and is taken "
                                 "as {}; assign it just before the command",
                                 excerpt(guess.as_text())));
  }
  ForeignKeys variables(launch.variables);
  const Value devices = variables.take("cuda_visible_devices");
  const Value visible = devices.is_null() ? Value() : count_of(devices, ',');
  switch (launch.launcher) {
    case Launcher::accelerate:
    case Launcher::axolotl:
      if (!into.stated.find("cluster")) into.state_world(visible, {});
      break;
    case Launcher::torchrun:
      import_torchrun(launch, visible, into);
      break;
    case Launcher::deepspeed:
      import_deepspeed_runner(launch, visible, into);
      break;
    case Launcher::llamafactory:
      import_llamafactory(variables, visible, into);
      break;
    case Launcher::swift:
      import_swift(launch, variables, visible, into);
      break;
    case Launcher::python:
      import_python(launch, visible, into);
      break;
  }
  import_threads(launch, variables, into);
  import_variables(variables, into);
}

}  // namespace shardsim::importers
