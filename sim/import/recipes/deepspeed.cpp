// DeepSpeed 0.19, runtime/config.py and runtime/zero/config.py. "auto" follows transformers 5.17,
// integrations/deepspeed.py.
#include "sim/import/recipes/deepspeed.hpp"

#include "sim/base/text.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::importers {
namespace {

std::string option(std::string_view name) { return fmt::format("strategy.options.{}", name); }

/// "auto" leaves a value to the launcher or the script, and so to whatever was read before.
Value unless_auto(const Value& value) { return says(value, "auto") ? Value() : value; }

/// For a key that no tool fills in.
Value concrete(const Value& value, Translation& into) {
  if (says(value, "auto"))
    into.warn(value, "is \"auto\", which has no rule; using DeepSpeed's default");
  return unless_auto(value);
}

void copy_options(ForeignKeys& keys, ForeignKeys::Names names, Translation& into) {
  for (const std::string_view name : names)
    into.state(option(name), concrete(keys.take(name), into));
}

Count stage_of(const Translation& translation) {
  const Value* stage = translation.stated.find_path(keys::zero_stage);
  return (stage ? *stage : *translation.assumed.find_path(keys::zero_stage)).as_count(0, 3);
}

bool is_offloaded(const Translation& translation, std::string_view what) {
  const std::string tier = translation.word(fmt::format("strategy.offload.{}", what));
  return !tier.empty() && tier != "none" && stage_of(translation) > 0;
}

void import_offload(ForeignKeys& zero, Translation& into) {
  const auto section_named = [&zero](std::string_view name) {
    const Value section = zero.take(name);
    return ForeignKeys(!section.is_map() && is_off(section) ? Value() : section);
  };
  ForeignKeys optimizer = section_named("offload_optimizer"),
              param = section_named("offload_param");
  const auto state_device = [&](std::string_view key, ForeignKeys& section, const Value& old_flag) {
    const Value given = section.take("device");
    // accelerate fills in "auto" from its own file.
    const Value named = into.word(key).empty() ? concrete(given, into) : unless_auto(given);
    const bool by_old_flag = named.is_null() && is_on(old_flag);
    state_offload(key, by_old_flag ? Value::text("cpu", old_flag.where()) : named, into);
  };
  state_device(keys::offload_optimizer, optimizer, concrete(zero.take("cpu_offload"), into));
  state_device(keys::offload_params, param,
               concrete(zero.take({"cpu_offload_param", "cpu_offload_params"}), into));

  into.state(option("pin_memory"), concrete(zero.take("cpu_offload_use_pin_memory"), into));
  const Value param_pins = concrete(param.take("pin_memory"), into);
  const Value optimizer_pins = concrete(optimizer.take("pin_memory"), into);
  const auto pins = [](const Value& flag) { return flag.is_null() || flag.as_bool(); };
  const bool both =
      is_offloaded(into, "optimizer") && is_offloaded(into, "params") && stage_of(into) == 3;
  into.state(option("pin_memory"), is_offloaded(into, "optimizer") ? optimizer_pins : param_pins);
  if (both && pins(param_pins) != pins(optimizer_pins)) {
    into.warn(param_pins.is_null() ? optimizer_pins : param_pins,
              "differs between the two offloads; the optimizer's value is used for both");
  }

  copy_options(optimizer, {"buffer_count", "pipeline_read", "pipeline_write", "ratio", "fast_init"},
               into);
  copy_options(param, {"buffer_size", "max_in_cpu"}, into);
  into.state(option("param_buffer_count"), concrete(param.take("buffer_count"), into));
  for (ForeignKeys* section : {&optimizer, &param}) {
    section->pass({"nvme_path"});
    into.finish(*section);
  }
}

/// The sizes of stage 3 may drop their prefix. Three of them have a rule for "auto".
void import_zero_sizes(ForeignKeys& zero, Translation& into) {
  into.state(option("reduce_bucket_size"), zero.take("reduce_bucket_size"));
  for (const std::string name : {"prefetch_bucket_size", "param_persistence_threshold"}) {
    into.state(option("stage3_" + name), zero.take({"stage3_" + name, name}));
  }
  for (const std::string name :
       {"model_persistence_threshold", "max_live_parameters", "max_reuse_distance",
        "module_granularity_threshold", "use_all_reduce_for_fetch_params"}) {
    into.state(option("stage3_" + name), concrete(zero.take({"stage3_" + name, name}), into));
  }
  const Value secondary = concrete(zero.take("zero_hpz_partition_size"), into);
  if (!is_off(secondary)) into.state(option("zero_hpz_partition_size"), secondary);
}

void import_zero(const Value& section, const Where& fallback, Translation& into) {
  // Before ZeRO had stages, the section was a flag.
  const bool is_flag = section.kind() == Value::Kind::boolean;
  ForeignKeys zero(is_flag ? Value() : section);
  const Value stage =
      is_flag ? Value::integer(section.as_bool(), section.where()) : zero.take("stage");
  if (!says(stage, "auto")) {
    into.assume(keys::zero_stage, "0", fallback);
    into.agree(keys::zero_stage, stage);
  } else if (into.word(keys::zero_stage).empty()) {
    into.assume(keys::zero_stage, "2", stage.where());  // accelerate's
  }
  import_offload(zero, into);
  import_zero_sizes(zero, into);
  copy_options(
      zero,
      {"allgather_bucket_size", "overlap_comm", "contiguous_gradients", "sub_group_size",
       "use_multi_rank_bucket_allreduce", "round_robin_gradients", "zero_quantized_weights",
       "zero_quantized_gradients", "zero_quantized_nontrainable_weights", "reduce_scatter",
       "allgather_partitions", "memory_efficient_linear", "mics_shard_size",
       "mics_hierarchical_params_gather", "legacy_stage1"},
      into);
  const std::string gathers = option("stage3_gather_16bit_weights_on_model_save");
  into.assume(gathers, "false", fallback);
  into.state(gathers, unless_auto(zero.take({"stage3_gather_16bit_weights_on_model_save",
                                             "gather_16bit_weights_on_model_save",
                                             "stage3_gather_fp16_weights_on_model_save"})));
  zero.pass({"ignore_unused_parameters", "elastic_checkpoint", "load_from_fp32_weights",
             "log_trace_cache_warnings", "override_module_apply", "pipeline_loading_checkpoint"});
  into.finish(zero);
}

/// A section that is "auto" or absent takes the launcher's precision. Without a launcher, the
/// presence of an "auto" section is taken to mean that it is used, bf16 before fp16.
void import_precision(ForeignKeys& top, const Where& fallback, Translation& into) {
  ForeignKeys fp16(top.take("fp16")), bf16(top.take({"bf16", "bfloat16"}));
  const Value fp16_on = fp16.take("enabled"), bf16_on = bf16.take("enabled");
  constexpr std::string_view key = keys::precision;
  const std::string launcher = into.word(key);
  if (launcher.empty()) {
    const char* open = says(bf16_on, "auto")   ? "bf16-mixed"
                       : says(fp16_on, "auto") ? "fp16-mixed"
                                               : "fp32";
    into.assume(key, open, fallback);
    into.bf16_or_fp16 = says(bf16_on, "auto") && says(fp16_on, "auto");
  }
  bool enabled = false;
  for (const auto& [flag, precision] :
       {std::pair{bf16_on, "bf16-mixed"}, {fp16_on, "fp16-mixed"}}) {
    if (unless_auto(flag).is_null()) continue;
    if (flag.as_bool()) {
      if (!std::exchange(enabled, true) && !launcher.ends_with("-mixed")) into.forget(key);
      if (launcher != "fp8-mixed") into.agree(key, Value::text(precision, flag.where()));
    } else if (launcher == precision) {
      into.agree(key, Value::text("fp32", flag.where()));
    }
  }
  copy_options(bf16, {"bf16_master_weights_and_grads", "bf16_optimizer_states"}, into);
  for (ForeignKeys* section : {&fp16, &bf16}) {
    section->pass({"loss_scale", "loss_scale_window", "initial_scale_power", "hysteresis",
                   "consecutive_hysteresis", "min_loss_scale", "auto_cast", "fp16_opt_level",
                   "opt_level"});
    into.finish(*section);
  }
}

void import_dtypes(ForeignKeys& top, Translation& into) {
  const Value wire = concrete(top.take("communication_data_type"), into);
  into.state(keys::reduce_dtype, says(wire, "bfp16") ? Value::text("bf16", wire.where()) : wire);
  ForeignKeys types(top.take("data_types"));
  copy_options(types, {"grad_accum_dtype"}, into);
  into.finish(types);
}

void import_optimizer_type(const Value& type, ForeignKeys& params, Translation& into) {
  const std::string name = lower_case(trimmed(type.as_text()));
  std::string_view optimizer = name;
  if (name == "adam" || name == "fusedadam" || name == "cpuadam") {
    optimizer = params.flag("adam_w_mode", false) ? "adamw" : "adam";
  } else if (name == "sgd") {
    optimizer = is_off(params.take("momentum")) ? "sgd" : "sgd-momentum";
  } else if (name != "adamw" && name != "lion" && name != "adadelta" && name != "adafactor") {
    into.warn(type, fmt::format("{} is not modelled; AdamW stands in", excerpt(type.as_text())));
    optimizer = "adamw";
  }
  into.state(keys::optimizer, optimizer, type);
}

void import_optimizer(ForeignKeys& top, Translation& into) {
  constexpr std::string_view impl = keys::optimizer_impl;
  ForeignKeys section(top.take("optimizer"));
  ForeignKeys params(section.take("params"));
  const Value type = concrete(section.take("type"), into);
  const Value forces_cpu_adam = concrete(top.take("zero_force_ds_cpu_optimizer"), into);
  const bool offloaded = is_offloaded(into, "optimizer");
  if (!type.is_null()) {
    into.forget(impl);
    import_optimizer_type(type, params, into);
    const Value torch_adam = params.take("torch_adam");
    if (!is_off(torch_adam)) into.state(impl, offloaded ? "loop" : "foreach", torch_adam);
  } else if (offloaded && (forces_cpu_adam.is_null() || forces_cpu_adam.as_bool())) {
    into.forget(impl);  // accelerate swaps the script's Adam for DeepSpeedCPUAdam.
  } else if (offloaded && into.word(impl) != "fused") {
    into.state(impl, "loop", forces_cpu_adam);
  }
  section.pass({"legacy_fusion"});
  into.finish(section);
}

void import_batch(ForeignKeys& top, Translation& into) {
  into.agree(keys::micro_batch, unless_auto(top.take("train_micro_batch_size_per_gpu")));
  into.agree(keys::grad_accum, unless_auto(top.take("gradient_accumulation_steps")));
  if (const Value batch = unless_auto(top.take("train_batch_size")); !batch.is_null())
    into.train_batch = batch;
  into.state(option("gradient_clipping"), unless_auto(top.take("gradient_clipping")));
}

void import_parallelism(ForeignKeys& top, Translation& into) {
  const auto state_size = [&into](std::string_view key, const Value& size) {
    const bool splits = !unless_auto(size).is_null() && size.as_count(0, limits::ranks) > 1;
    if (splits) into.state(key, size);
    return splits;
  };
  ForeignKeys tensor(top.take("tensor_parallel")), pipeline(top.take("pipeline"));
  ForeignKeys experts(top.take({"expert_parallel", "moe"})), inner(tensor.take("tp"));
  state_size(keys::tp, inner.take("tp_size"));
  state_size(keys::tp, tensor.take({"autotp_size", "tp_size"}));
  state_size(keys::tp, top.take("tensor_parallel_size"));
  into.state(option("tp_comm_overlap"), concrete(tensor.take("tp_overlap_comm"), into));
  state_size(keys::pp, pipeline.take("stages"));
  state_size(keys::pp, top.take("pipeline_parallel_size"));
  const Value expert_size = experts.take({"autoep_size", "ep_size"});
  if (experts.flag("enabled", true)) state_size(keys::ep, expert_size);
  const Value ulysses = top.take("sequence_parallel_size");
  if (state_size(keys::cp, ulysses)) into.state(option("cp_comm_type"), "a2a", ulysses);
  tensor.pass({"enabled"});
  pipeline.pass({"seed_layers"});
  for (const ForeignKeys* section : {&tensor, &inner, &pipeline, &experts}) into.finish(*section);
}

}  // namespace

void state_offload(std::string_view key, const Value& device, Translation& into) {
  if (!device.is_null()) into.state(key, name_of(named<Tier>(device)), device);
}

void import_deepspeed(const Value& config, Translation& into) {
  if (config.find("distributed_type") || config.find("model_type")) {
    throw InputError(config.where(), "this is not a DeepSpeed configuration; try {}",
                     config.find("model_type") ? "--model" : "--accelerate");
  }
  ForeignKeys top(config);
  const Where fallback = default_of("DeepSpeed", config);
  // Any launcher may start a DeepSpeed job, so its DDP is only what would have run otherwise.
  const std::string launched = into.word(keys::framework);
  if (launched == "ddp" || launched == "single") into.forget(keys::framework);
  into.agree(keys::framework, Value::text("deepspeed", {.source = config.where().source,
                                                        .key = "a DeepSpeed configuration"}));
  if (launched != "deepspeed") into.forget(keys::init);

  import_zero(top.take("zero_optimization"), fallback, into);
  // transformers enters zero.Init whenever the stage is 3, which a setting may yet make it.
  into.assume(keys::init, "sharded", default_of("Trainer", config));
  import_precision(top, fallback, into);
  import_dtypes(top, into);
  import_optimizer(top, into);
  import_batch(top, into);
  import_parallelism(top, into);

  if (into.word(keys::offload_optimizer) != "nvme" && into.word(keys::offload_params) != "nvme") {
    top.pass({"aio"});
  }
  // transformers turns apex on only for a backend that it has since dropped.
  if (const Value* apex = config.find_path("amp.enabled"); apex && says(*apex, "auto"))
    top.pass({"amp"});
  top.pass({"_*",
            "comment*",
            "scheduler",
            "steps_per_print",
            "wall_clock_breakdown",
            "memory_breakdown",
            "dump_state",
            "zero_allow_untested_optimizer",
            "prescale_gradients",
            "gradient_predivide_factor",
            "tensorboard",
            "wandb",
            "comet",
            "csv_monitor",
            "comms_logger",
            "flops_profiler",
            "timers",
            "checkpoint",
            "dataloader_drop_last",
            "log_level",
            "seed",
            "mlflow",
            "monitor_config",
            "use_node_local_storage",
            "data_parallel_size"});
  into.finish(top);
}

}  // namespace shardsim::importers
