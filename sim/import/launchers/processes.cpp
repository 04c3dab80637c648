#include "sim/import/launchers/processes.hpp"

#include <algorithm>
#include <numeric>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/scenario/shorthand.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

Value count_of(const Value& list, char separator) {
  if (is_unassigned(list)) return list;
  const std::string text = list.as_text();
  std::vector<std::string_view> items = split(text, separator);
  std::erase(items, "");
  return Value::integer(std::ssize(items), list.where());
}

/// What the script leaves the launcher to find. Either may be null.
struct Surroundings {
  Value gpus, nodes;  ///< The GPUs are those that one node shows.
};

Value known_or(const Value& written, const Value& found) {
  return is_unassigned(written) && !found.is_null() ? found : written;
}

/// torch/distributed/run.py. An elastic range of nodes runs at its largest.
void import_torchrun(const Launch& launch, const Surroundings& found, Translation& into) {
  ForeignKeys options(launch.options);
  Value each = known_or(options.take("nproc_per_node"), found.gpus);
  Value machines = known_or(options.take("nnodes"), found.nodes);
  if (each.is_null()) each = Value::integer(1, default_of("torchrun", launch.options));
  if (says(each, "gpu") || says(each, "auto")) each = found.gpus;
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
void import_deepspeed_runner(const Launch& launch, const Surroundings& found, Translation& into) {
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
    machines = found.nodes;
    if (machines.is_null()) into.warn(hostfile, "is not read; set cluster.nodes");
  }
  into.state_nodes(each.is_null() ? found.gpus : known_or(each, found.gpus),
                   known_or(machines, found.nodes));
  options.pass({"module", "no_*", "master_*", "node_rank", "launcher*", "force_multi", "save_pid",
                "ssh_port", "enable_each_rank_log", "bind_core*", "venv_script", "log_level", "q",
                "quiet"});
  into.finish(options);
}

/// One process, unless a scheduler starts several or an accelerate file has said otherwise.
void import_python(const Launch& launch, const Surroundings& found, Translation& into) {
  const Value& visible = found.gpus;
  if (into.stated.find("cluster")) return;
  if (launch.scheduler == "srun") {
    const Value each = launch.variables.get("slurm_ntasks_per_node"),
                all = launch.variables.get("slurm_ntasks");
    if (!each.is_null()) return into.state_nodes(each, found.nodes);
    if (!all.is_null()) return into.state_world(all, found.nodes);
    if (!visible.is_null()) return into.state_nodes(visible, found.nodes);
  }
  if (!launch.scheduler.empty()) {
    Where place = launch.options.where();
    place.key = launch.scheduler;
    into.warn(Value::null(place),
              "is not read, so every GPU of the cluster is used; set cluster.world_size");
    return;
  }
  into.state_world(Value::integer(1, default_of("python", launch.options)), {});
  if (visible.kind() == Value::Kind::integer && visible != Value::integer(1)) {
    into.warn(visible,
              "lists several GPUs, but DataParallel or a device map is not modelled; one is used");
  }
}

/// LLaMA-Factory's launcher.py starts torchrun on every GPU that it sees, and so do most tools.
void import_every_gpu(ForeignKeys& variables, const Surroundings& found, Translation& into) {
  const Value each = variables.take({"nproc_per_node", "ngpu"}),
              machines = variables.take("nnodes");
  into.state_nodes(each.is_null() ? found.gpus : known_or(each, found.gpus),
                   machines.is_null() ? found.nodes : known_or(machines, found.nodes));
}

/// ms-swift's cli/main.py starts torchrun only when told how many processes or nodes to use.
/// One process spreads the model over the GPUs that it sees (model/utils.py,
/// get_default_device_map).
void import_swift(const Launch& launch, ForeignKeys& variables, const Surroundings& found,
                  Translation& into) {
  const Value each = variables.take("nproc_per_node"), machines = variables.take("nnodes");
  if (!each.is_null() || !machines.is_null()) {
    into.state_nodes(
        each.is_null() ? Value::integer(1, machines.where()) : known_or(each, found.gpus),
        known_or(machines, found.nodes));
  } else if (launch.launcher == Launcher::swift && !found.gpus.is_null() &&
             !is_unassigned(found.gpus) && found.gpus.as_text() != "1") {
    into.state_world(found.gpus, {});
    into.state(keys::framework, "device_map", found.gpus);
  } else {
    import_python(launch, found, into);
  }
}

void import_processes(const Launch& launch, ForeignKeys& variables, const Surroundings& found,
                      Translation& into) {
  switch (launch.launcher) {
    case Launcher::accelerate:
    case Launcher::axolotl:
    case Launcher::trl:
      if (!into.stated.find("cluster") || is_unassigned(launch.options.get("num_processes"))) {
        if (!found.gpus.is_null()) into.state_nodes(found.gpus, found.nodes);
      }
      break;
    case Launcher::torchrun:
    case Launcher::torchtune:
      import_torchrun(launch, found, into);
      break;
    case Launcher::deepspeed:
      import_deepspeed_runner(launch, found, into);
      break;
    case Launcher::llamafactory:
    case Launcher::torchtitan:
    case Launcher::litgpt:
    case Launcher::none:
      import_every_gpu(variables, found, into);
      break;
    case Launcher::swift:
    case Launcher::megatron_swift:
      import_swift(launch, variables, found, into);
      break;
    case Launcher::python:
      import_python(launch, found, into);
      break;
  }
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

void import_threads(const Launch& launch, ForeignKeys& variables, Translation& into) {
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

}  // namespace

void import_launcher(const Launch& launch, bool starts_processes, Translation& into) {
  if (launch.lacks_backslashes) {
    into.warn(launch.options,
              "has lines of options that no backslash joins to the command; they are read as part "
              "of it, which a shell would not do");
  }
  if (launch.has_other_commands) {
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
  const Surroundings found{
      .gpus = devices.is_null() ? variables.take("slurm_gpus_on_node") : count_of(devices, ','),
      .nodes = variables.take("slurm_nnodes")};
  if (!starts_processes) import_processes(launch, variables, found, into);
  if (!starts_processes) import_threads(launch, variables, into);
  import_variables(variables, into);
}

void import_memory_limit(const Launch& launch, Translation& into) {
  const Value limit = launch.variables.get("slurm_mem_per_node");
  if (is_off(limit)) return;
  const std::string text = lower_case(limit.as_text());
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::size_t power = digits == text.size() ? 1 : std::string_view("kmgt").find(text[digits]);
  if (digits == 0 || power > 3)
    return into.warn(limit, "is no size that Slurm takes; set cluster.host_memory");
  into.state(keys::host_memory, fmt::format("{} {}iB", text.substr(0, digits), "KMGT"[power]),
             limit);
}

}  // namespace shardsim::importers
