// The defaults that depend on the framework or the world size, and what the frameworks reject.
#include <algorithm>

#include "sim/strategy/layout.hpp"
#include "sim/strategy/optimizer.hpp"

namespace shardsim::strategy {
namespace {

constexpr int default_varying_steps = 16;

bool is_fsdp(Framework framework) {
  return framework == Framework::fsdp1 || framework == Framework::fsdp2;
}

void check_deepspeed_offload(const Scenario& scenario) {
  const Strategy& strategy = scenario.strategy;
  const Offload& offload = strategy.offload;
  if (offload.params != Tier::none && strategy.zero_stage != 3) {
    throw InputError(scenario.where("strategy.offload.params"),
                     "DeepSpeed offloads parameters only in stage 3, not stage {}; set "
                     "strategy.zero_stage to 3",
                     strategy.zero_stage);
  }
  if (offload.optimizer == Tier::nvme && strategy.zero_stage != 3) {
    throw InputError(scenario.where("strategy.offload.optimizer"),
                     "DeepSpeed offloads to nvme only in stage 3, not stage {}; set "
                     "strategy.zero_stage to 3 or offload to cpu",
                     strategy.zero_stage);
  }
  if (offload.optimizer != Tier::none && strategy.zero_stage == 0) {
    throw InputError(scenario.where("strategy.offload.optimizer"),
                     "DeepSpeed cannot offload the optimizer in stage 0; set strategy.zero_stage "
                     "to 1, 2 or 3");
  }
}

void settle_fsdp_offload(Scenario& scenario) {
  Offload& offload = scenario.strategy.offload;
  if (offload.params == Tier::nvme || offload.optimizer == Tier::nvme) {
    throw InputError(scenario.where(offload.params == Tier::nvme ? "strategy.offload.params"
                                                                 : "strategy.offload.optimizer"),
                     "FSDP cannot offload to nvme; use cpu, or deepspeed with zero_stage 3");
  }
  if (offload.params == Tier::none && offload.optimizer == Tier::cpu) {
    throw InputError(scenario.where("strategy.offload.optimizer"),
                     "FSDP cannot offload the optimizer alone, since it runs where the parameter "
                     "shards are; set strategy.offload.params to cpu too, or use deepspeed");
  }
  if (offload.params == Tier::cpu && offload.optimizer == Tier::none) {
    offload.optimizer = Tier::cpu;
    if (scenario.workload.mode == Mode::train) {
      scenario.warnings.emplace_back(
          "strategy.offload.optimizer: FSDP offloads gradients and the optimizer with the "
          "parameters, so it runs as cpu");
    }
  }
  if (scenario.strategy.framework == Framework::fsdp1 && offload.params == Tier::cpu &&
      scenario.workload.grad_accum > 1 && !*scenario.strategy.no_sync) {
    scenario.warnings.emplace_back(
        "workload.grad_accum: FSDP1 does not support accumulating offloaded gradients outside "
        "no_sync; the job runs, but its gradients may be wrong");
  }
}

void settle_offload(Scenario& scenario) {
  const Framework framework = *scenario.strategy.framework;
  const Offload& offload = scenario.strategy.offload;
  if (framework == Framework::deepspeed) {
    check_deepspeed_offload(scenario);
  } else if (is_fsdp(framework)) {
    settle_fsdp_offload(scenario);
  } else if (offload.params != Tier::none || offload.optimizer != Tier::none) {
    throw InputError(scenario.where(offload.params != Tier::none ? "strategy.offload.params"
                                                                 : "strategy.offload.optimizer"),
                     "only fsdp1, fsdp2 and deepspeed offload parameters or the optimizer; set "
                     "strategy.framework to one of them");
  }
}

void settle_optimizer(Scenario& scenario) {
  Workload& workload = scenario.workload;
  const Framework framework = *scenario.strategy.framework;
  const Optimizer optimizer = workload.optimizer;
  const bool on_host = scenario.strategy.offload.optimizer != Tier::none;
  if (is_bitsandbytes(optimizer)) {
    if (on_host) {
      throw InputError(scenario.where("workload.optimizer"),
                       "8-bit and paged optimizers run only on the GPU; use adamw, or set "
                       "strategy.offload.optimizer to none");
    }
    if (workload.optimizer_impl.value_or(OptimizerImpl::fused) != OptimizerImpl::fused) {
      scenario.warnings.emplace_back(
          "workload.optimizer_impl: 8-bit and paged optimizers have only fused kernels, so it runs "
          "as fused");
    }
    workload.optimizer_impl = OptimizerImpl::fused;
  }
  const bool never_fused = optimizer == Optimizer::adadelta || optimizer == Optimizer::adafactor;
  if (never_fused && workload.optimizer_impl == OptimizerImpl::fused) {
    throw InputError(scenario.where("workload.optimizer_impl"),
                     "PyTorch has no fused Adadelta or Adafactor; use foreach or loop");
  }
  if (workload.optimizer_impl) return;
  const bool adam = optimizer == Optimizer::adam || optimizer == Optimizer::adamw;
  if (adam && (framework == Framework::deepspeed || framework == Framework::megatron)) {
    workload.optimizer_impl = OptimizerImpl::fused;
  } else if (on_host || optimizer == Optimizer::adafactor || optimizer == Optimizer::lion) {
    workload.optimizer_impl = OptimizerImpl::loop;
  } else {
    workload.optimizer_impl = OptimizerImpl::foreach;
  }
}

void settle_no_sync(Scenario& scenario) {
  Strategy& strategy = scenario.strategy;
  const Framework framework = *strategy.framework;
  const bool partitions_gradients = framework == Framework::deepspeed && strategy.zero_stage >= 2;
  if (partitions_gradients && strategy.no_sync.value_or(false)) {
    throw InputError(
        scenario.where("strategy.no_sync"),
        "DeepSpeed has no no_sync in stage {}, which reduces every micro-batch; remove "
        "it or use stage 1",
        strategy.zero_stage);
  }
  const bool usual = !is_fsdp(framework) && !partitions_gradients;
  const bool fixed = framework == Framework::deepspeed || framework == Framework::megatron;
  if (fixed && strategy.no_sync.value_or(usual) != usual) {
    scenario.warnings.emplace_back(
        "strategy.no_sync: this framework always reduces once a step, so it runs as true");
    strategy.no_sync.reset();
  }
  if (framework == Framework::fsdp2 && strategy.pp > 1 && !strategy.no_sync &&
      scenario.workload.mode == Mode::train && scenario.workload.grad_accum > 1) {
    scenario.warnings.emplace_back(
        "strategy.no_sync is false, so every micro-batch gathers and reduces; set it to true for "
        "torch.distributed.pipelining, which does so once a step and holds more memory");
  }
  strategy.no_sync = strategy.no_sync.value_or(usual);
}

void settle_dtypes(Scenario& scenario) {
  Strategy& strategy = scenario.strategy;
  const Dtypes dtypes = dtypes_of(scenario);
  strategy.load_dtype = dtypes.loaded.trainable;
  if (strategy.reduce_dtype || strategy.framework == Framework::single) return;
  const Dtype gradients =
      scenario.workload.lora ? dtypes.compute.adapters : dtypes.compute.trainable;
  // Megatron accumulates and reduces bf16 gradients in fp32 (arguments.py, validate_args).
  const bool widens = strategy.framework == Framework::megatron && gradients == Dtype::bf16;
  strategy.reduce_dtype = widens ? Dtype::fp32 : gradients;
}

/// Options that the user changed, and that other settings leave without effect. Other tools' files
/// are full of those.
void warn_of_idle_options(Scenario& scenario) {
  const Strategy& strategy = scenario.strategy;
  const Options& options = strategy.options;
  const Options usual;
  const auto warn = [&](bool idle, const std::string& name, const char* needs) {
    if (!idle) return;
    const std::string key = "strategy." + name;
    if (!scenario.given.contains(key) || scenario.where(key).imported) return;
    scenario.warnings.push_back(fmt::format("{} has no effect without {}", key, needs));
  };
  warn(strategy.pipeline_schedule == Schedule::interleaved && strategy.virtual_stages == 1,
       "pipeline_schedule", "virtual_stages above 1");
  warn(options.tp_comm_overlap && !strategy.sequence_parallel, "options.tp_comm_overlap",
       "tp and sequence_parallel");
  warn(options.cp_comm_type != usual.cp_comm_type && strategy.cp == 1, "options.cp_comm_type",
       "cp");
  warn(options.moe_token_dispatcher_type != usual.moe_token_dispatcher_type && strategy.ep == 1,
       "options.moe_token_dispatcher_type", "ep");
  warn(options.overlap_param_gather && (strategy.zero_stage == 0 || !options.overlap_grad_reduce),
       "options.overlap_param_gather", "zero_stage 1 and overlap_grad_reduce");
  warn(options.bucket_size && !options.overlap_grad_reduce, "options.bucket_size",
       "overlap_grad_reduce");
  const bool offloads_optimizer = strategy.offload.optimizer != Tier::none;
  warn(options.ratio != usual.ratio && !offloads_optimizer, "options.ratio", "optimizer offload");
  warn(options.pin_memory != usual.pin_memory && !offloads_optimizer &&
           strategy.offload.params == Tier::none,
       "options.pin_memory", "offload");
  if (strategy.framework != Framework::deepspeed) return;
  warn(options.overlap_comm && strategy.pp > 1, "options.overlap_comm", "pp=1");
  warn(options.use_multi_rank_bucket_allreduce != usual.use_multi_rank_bucket_allreduce &&
           (strategy.zero_stage == 0 || strategy.zero_stage == 3),
       "options.use_multi_rank_bucket_allreduce", "zero_stage 1 or 2");
  for (const auto& [changed, name] :
       {std::pair(options.overlap_comm, "options.overlap_comm"),
        {options.contiguous_gradients != usual.contiguous_gradients,
         "options.contiguous_gradients"},
        {options.reduce_bucket_size != usual.reduce_bucket_size, "options.reduce_bucket_size"},
        {options.grad_accum_dtype.has_value(), "options.grad_accum_dtype"}}) {
    warn(changed && strategy.zero_stage == 0, name, "zero_stage 1, 2 or 3");
  }
}

}  // namespace

Scenario settle(Scenario scenario, const Platform& platform) {
  Strategy& strategy = scenario.strategy;
  Workload& workload = scenario.workload;
  if (!strategy.framework) {
    strategy.framework = platform.world_size == 1 ? Framework::single : Framework::ddp;
  }
  if (strategy.framework == Framework::single && platform.world_size > 1) {
    throw InputError(scenario.where("strategy.framework"),
                     "single runs on one GPU, but the cluster has {}; set cluster.world_size to 1 "
                     "or use ddp",
                     platform.world_size);
  }
  if (strategy.framework == Framework::megatron && strategy.zero_stage > 1) {
    throw InputError(scenario.where("strategy.zero_stage"),
                     "Megatron has no stage {}; use 0, or 1 for its distributed optimizer",
                     strategy.zero_stage);
  }
  if (workload.seq_len.min != workload.seq_len.max && !workload.steps) {
    workload.steps = default_varying_steps;
  }
  settle_layout(scenario, platform);
  settle_no_sync(scenario);
  settle_offload(scenario);
  settle_optimizer(scenario);
  settle_dtypes(scenario);
  warn_of_idle_options(scenario);
  return scenario;
}

}  // namespace shardsim::strategy
