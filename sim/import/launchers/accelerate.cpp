// accelerate 1.14: commands/config/config_args.py, commands/launch.py and utils/dataclasses.py.
#include "sim/import/launchers/accelerate.hpp"

#include <algorithm>
#include <array>

#include "sim/base/text.hpp"
#include "sim/import/recipes/deepspeed.hpp"
#include "sim/import/recipes/fsdp.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

enum class Backend : std::uint8_t { none, multi_gpu, fsdp, deepspeed, megatron, tensor };

/// The keys of `deepspeed_config` that lack its prefix, and that a JSON file replaces.
constexpr std::array<std::string_view, 8> plugin_keys{"zero_stage",
                                                      "offload_optimizer_device",
                                                      "offload_param_device",
                                                      "offload_optimizer_nvme_path",
                                                      "offload_param_nvme_path",
                                                      "gradient_accumulation_steps",
                                                      "gradient_clipping",
                                                      "zero3_save_16bit_model"};

void import_precision(ForeignKeys& top, const Where& fallback, bool left_to_deepspeed,
                      Translation& into) {
  const Value mixed = top.take("mixed_precision"), old_flag = top.take("fp16");
  if (!mixed.is_null()) {
    constexpr std::array precisions{"fp32", "fp16-mixed", "bf16-mixed", "fp8-mixed"};
    const std::size_t choice = mixed.as_choice({"no", "fp16", "bf16", "fp8"});
    // `no` leaves the weights as the script loads them, which the scenario may know better.
    if (choice == 0) {
      into.assume(keys::precision, precisions[0], mixed.where());
    } else {
      into.state(keys::precision, precisions[choice], mixed);
    }
  } else if (is_on(old_flag)) {
    into.state(keys::precision, "fp16-mixed", old_flag);
  } else if (!left_to_deepspeed) {
    into.assume(keys::precision, "fp32", fallback);
  }

  ForeignKeys fp8(top.take("fp8_config"), "fp8_");
  const Value library = fp8.take("backend");
  if (says(library, "MSAMP"))
    into.warn(library, "MSAMP is not modelled; Transformer Engine stands in");
  fp8.pass({"amax_*", "format", "interval", "margin", "override_linear_precision", "opt_level",
            "pad_inner_dim"});
  into.finish(fp8);

  ForeignKeys dynamo(top.take("dynamo_config"), "dynamo_");
  for (const Value& backend : {top.take("dynamo_backend"), dynamo.take("backend")}) {
    if (!is_off(backend) && !says(backend, "eager")) into.state(keys::kernels, "compiled", backend);
  }
  const Value mode = dynamo.take("mode");
  if (!is_off(mode) && !says(mode, "default") && into.word(keys::kernels) == "compiled") {
    into.warn(mode, "is not modelled; the default mode stands in");
  }
  dynamo.pass({"use_*"});
  into.finish(dynamo);
}

void import_deepspeed_plugin(const Value& section, const Value& cause, Translation& into) {
  ForeignKeys keys(section, "deepspeed_");
  const auto given = [&keys](std::string_view name) {
    const Value value = keys.take(name);
    return says(value, "auto") ? Value() : value;
  };
  const Where fallback = default_of("accelerate", cause);
  into.state(keys::framework, "deepspeed", cause);
  const Value file = keys.take("config_file");
  if (!is_off(file)) {
    into.deepspeed = file;
    for (const std::string_view name : plugin_keys) {
      const Value value = given(name);
      if (value.is_null() || value.where().line == 0) continue;
      into.warn(value,
                "is refused by accelerate beside deepspeed_config_file; move it into the JSON");
    }
  }
  into.state_or(keys::zero_stage, given("zero_stage"), "2", fallback);
  state_offload(keys::offload_optimizer, given("offload_optimizer_device"), into);
  state_offload(keys::offload_params, given("offload_param_device"), into);
  into.state(keys::grad_accum, given("gradient_accumulation_steps"));
  const Value clipping = given("gradient_clipping");
  if (!says(clipping, "none")) into.state(keys::gradient_clipping, clipping);
  into.state_or(keys::stage3_gather_16bit_weights_on_model_save, given("zero3_save_16bit_model"),
                "false", fallback);

  into.assume(keys::init, "sharded", fallback);
  if (const Value zero_init = given("zero3_init_flag"); !zero_init.is_null()) {
    into.state(keys::init, zero_init.as_bool() ? "sharded" : "full", zero_init);
  }
  keys.pass({"offload_optimizer_nvme_path", "offload_param_nvme_path", "hostfile",
             "multinode_launcher", "exclusion_filter", "inclusion_filter"});
  into.finish(keys);
}

void import_megatron_plugin(const Value& section, const Value& cause, Translation& into) {
  ForeignKeys keys(section, "megatron_lm_");
  into.state(keys::framework, "megatron", cause);
  for (const auto& [name, key] : {std::pair{"tp_degree", keys::tp},
                                  {"pp_degree", keys::pp},
                                  {"context_parallel_size", keys::cp},
                                  {"expert_model_parallel_size", keys::ep},
                                  {"num_micro_batches", keys::grad_accum},
                                  {"sequence_parallelism", keys::sequence_parallel},
                                  {"recompute_granularity", keys::checkpointing}}) {
    into.state(key, keys.take(name));
  }
  if (const Value selective = keys.take("recompute_activations"); !is_off(selective)) {
    into.state(keys::checkpointing, "selective", selective);
  }
  if (const Value distributed = keys.take("use_distributed_optimizer"); !distributed.is_null()) {
    into.state(keys::zero_stage, distributed.as_bool() ? "1" : "0", distributed);
  }
  keys.pass({"gradient_clipping", "no_load_optim", "eod_mask_loss", "calculate_per_token_loss"});
  into.finish(keys);
}

bool above_one(const Value& size) {
  return !size.is_null() && size.as_count(-1, limits::ranks) > 1;
}

/// `ParallelismConfig._validate_accelerator` wants the sizes to account for every process.
void check_mesh(ForeignKeys& keys, const Value& section, Translation& into) {
  const Value* processes = into.stated.find_path(keys::world_size);
  double ranks = 1;
  for (const std::string axis : {"dp_replicate", "dp_shard", "tp", "cp", "sp", "pp"}) {
    if (const Value size = keys.take(axis + "_size"); above_one(size))
      ranks *= size.as_real(1, 1e9);
  }
  if (ranks > 1 && processes && ranks != processes->as_real(1, 1e9)) {
    into.warn(section, fmt::format("makes {} ranks, and accelerate would refuse {} processes; the "
                                   "data-parallel size is fitted to them",
                                   ranks, processes->as_text()));
  }
}

void import_parallelism(const Value& section, Translation& into) {
  ForeignKeys keys(section, "parallelism_config_");
  check_mesh(keys, section, into);
  for (const std::string axis : {"tp", "cp", "pp", "ep"}) {
    if (const Value size = keys.take(axis + "_size"); above_one(size))
      into.state("strategy." + axis, size);
  }
  constexpr std::string_view exchange = keys::cp_comm_type;
  const Value rotation = keys.take("cp_comm_strategy");
  if (!into.word(keys::cp).empty()) {
    // PyTorch's "alltoall" rotation is a ring.
    const bool ring = !rotation.is_null() && rotation.as_choice({"allgather", "alltoall"}) == 1;
    into.assume(exchange, ring ? "p2p" : "all_gather", default_of("accelerate", section));
    if (!rotation.is_null()) into.state(exchange, into.word(exchange), rotation);
  }
  if (const Value ulysses = keys.take("sp_size"); above_one(ulysses)) {
    into.agree(keys::cp, ulysses);
    into.state(exchange, "a2a", ulysses);
  }

  if (into.word(keys::framework) == "ddp" && !into.word(keys::tp).empty()) {
    // Tensor parallelism alone is DTensor's, as under FSDP2, with nothing more sharded.
    into.state(keys::framework, "fsdp2", section);
    into.state(keys::sharding, "none", section);
  }

  const Value replicas = keys.take("dp_replicate_size"), shards = keys.take("dp_shard_size");
  if (above_one(replicas)) {
    const bool keeps_weights = into.word(keys::sharding) == "grad_op";
    const bool sharded = above_one(shards) || !into.word(keys::cp).empty();
    into.state(keys::sharding,
               !sharded        ? "none"
               : keeps_weights ? "hybrid_grad_op"
                               : "hybrid",
               replicas);
    // FSDP shards over the context-parallel ranks too.
    const Value* context = into.stated.find_path(keys::cp);
    const Count size = (above_one(shards) ? shards.as_count(2, limits::ranks) : 1) *
                       (context ? context->as_count(1, limits::ranks) : 1);
    if (sharded)
      into.state(keys::shard_size,
                 Value::integer(size, (shards.is_null() ? replicas : shards).where()));
  }
  keys.pass({"cp_backend", "sp_*"});
  into.finish(keys);
}

Value process_count(ForeignKeys& top, const Value& type, Backend backend) {
  Value processes = top.take("num_processes"), ids = top.take("gpu_ids");
  if (processes == Value::integer(-1) || says(processes, "auto")) processes = {};  // Every GPU.
  if (backend == Backend::none) return Value::integer(1, type.where());
  if (!processes.is_null() || ids.is_null() || says(ids, "all")) return processes;
  if (is_unassigned(ids)) return ids;
  return Value::integer(std::ssize(names_in(ids)), ids.where());
}

/// The section of a configuration file that an option of `accelerate launch` belongs to.
std::string_view section_of(std::string_view option) {
  for (const auto& [prefix, section] : {std::pair{"fsdp_", "fsdp_config"},
                                        {"deepspeed_", "deepspeed_config"},
                                        {"zero3_", "deepspeed_config"},
                                        {"megatron_lm_", "megatron_lm_config"},
                                        {"parallelism_config_", "parallelism_config"},
                                        {"dynamo_", "dynamo_config"},
                                        {"fp8_", "fp8_config"}}) {
    if (option.starts_with(prefix)) return section;
  }
  const bool of_plugin =
      std::find(plugin_keys.begin(), plugin_keys.end(), option) != plugin_keys.end();
  return of_plugin ? "deepspeed_config" : "";
}

}  // namespace

void import_accelerate(const Value& config, Translation& into) {
  ForeignKeys top(config);
  const Value type = top.take("distributed_type");
  if (type.is_null()) {
    top.refuse_misspellings();
    throw InputError(config.where(),
                     "there is no distributed_type; add it, or check that this is "
                     "the file that `accelerate config` wrote");
  }
  for (const char* other :
       {"MULTI_CPU", "MULTI_XPU", "MULTI_NPU", "MULTI_MLU", "XLA", "TPU", "MPS"}) {
    if (!says(type, other)) continue;
    throw InputError(type.where(), "found {}, and only GPUs are simulated; use MULTI_GPU", other);
  }
  const auto backend = static_cast<Backend>(
      type.as_choice({"NO", "MULTI_GPU", "FSDP", "DEEPSPEED", "MEGATRON_LM", "TP"}));
  const Value fsdp = top.take("fsdp_config"), deepspeed = top.take("deepspeed_config");
  const Value megatron = top.take("megatron_lm_config");
  if (backend == Backend::fsdp) {
    import_fsdp(fsdp, FsdpReader::accelerate, type, into);
  } else if (backend == Backend::deepspeed) {
    import_deepspeed_plugin(deepspeed, type, into);
  } else if (backend == Backend::megatron) {
    import_megatron_plugin(megatron, type, into);
  } else {
    into.state(keys::framework, backend == Backend::none ? "single" : "ddp", type);
    into.assume(keys::init, "full", default_of("accelerate", type));
  }
  import_precision(top, default_of("accelerate", config), !into.deepspeed.is_null(), into);

  const Value machines = top.take("num_machines");
  into.state_world(process_count(top, type, backend),
                   backend == Backend::none ? Value() : machines);
  const Value old_tensor = top.take("tp_config"), parallelism = top.take("parallelism_config");
  import_parallelism(is_off(parallelism) ? old_tensor : parallelism, into);

  if (const Value on_cpu = top.take({"use_cpu", "cpu"}); !is_off(on_cpu)) {
    throw InputError(on_cpu.where(), "only jobs on GPUs can be simulated; set it to false");
  }
  top.pass({"compute_environment", "debug", "machine_rank", "main_process_ip", "main_process_port",
            "main_training_function", "rdzv_*", "same_network", "downcast_bf16", "tpu_*",
            "command_file", "commands", "mpirun_*", "ipex_config", "use_xpu",
            "enable_cpu_affinity"});
  into.finish(top);
}

Value with_launch_options(const Value& config, const Value& options) {
  Value merged = config;
  if (merged.is_null()) {
    // Without a file, the launcher uses every GPU that it sees.
    const Value* processes = options.find("num_processes");
    const bool alone = processes && processes->as_text() == "1";
    merged =
        Value::map({{"distributed_type", Value::text(alone ? "NO" : "MULTI_GPU", options.where())}},
                   options.where());
  }
  for (const auto& [flag, type] : {std::pair{"multi_gpu", "MULTI_GPU"},
                                   {"use_fsdp", "FSDP"},
                                   {"use_deepspeed", "DEEPSPEED"},
                                   {"use_megatron_lm", "MEGATRON_LM"}}) {
    if (const Value* chosen = options.find(flag)) {
      merged = merged.with("distributed_type", Value::text(type, chosen->where()));
    }
  }
  constexpr std::array<std::string_view, 16> read_or_harmless{"multi_gpu",
                                                              "use_fsdp",
                                                              "use_deepspeed",
                                                              "use_megatron_lm",
                                                              "use_parallelism_config",
                                                              "config_file",
                                                              "quiet",
                                                              "q",
                                                              "module",
                                                              "m",
                                                              "no_python",
                                                              "tee",
                                                              "log_dir",
                                                              "role",
                                                              "max_restarts",
                                                              "monitor_interval"};
  for (const auto& [name, value] : options.entries()) {
    if (std::count(read_or_harmless.begin(), read_or_harmless.end(), name) > 0) continue;
    const std::string section(section_of(name));
    if (section == "fsdp_config") merged = merged.without(section + '.' + name.substr(5));
    merged = merged.with(section.empty() ? name : fmt::format("{}.{}", section, name), value);
  }
  return merged;
}

}  // namespace shardsim::importers
