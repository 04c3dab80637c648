#include "sim/job/resolve_defaults.hpp"

#include <algorithm>

#include "sim/job/framework_spec.hpp"
#include "sim/job/lengths.hpp"
#include "sim/job/optimizer.hpp"
#include "sim/job/parallel_sizes.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::job {
namespace {

std::string no_effect(std::string_view key, std::string_view needs) {
  return fmt::format("{} has no effect without {}", key, needs);
}

constexpr int default_varying_steps = 16;
/// The first, and one for each quarter of the distribution.
constexpr int default_quantile_steps = 5;

void resolve_optimizer(Scenario& scenario) {
  Workload& workload = scenario.workload;
  const Optimizer optimizer = workload.optimizer;
  const bool on_host = scenario.strategy.offload.optimizer != Tier::none;
  if (is_bitsandbytes(optimizer)) {
    if (on_host) {
      throw InputError(scenario.where(keys::optimizer),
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
    throw InputError(scenario.where(keys::optimizer_impl),
                     "PyTorch has no fused Adadelta or Adafactor; use foreach or loop");
  }
  if (optimizer == Optimizer::muon) {
    if (on_host) {
      throw InputError(scenario.where(keys::optimizer),
                       "Muon's matmuls are not simulated on the CPU; use adamw, or set "
                       "strategy.offload.optimizer to none");
    }
    if (workload.optimizer_impl.value_or(OptimizerImpl::loop) != OptimizerImpl::loop) {
      scenario.warnings.emplace_back(
          "workload.optimizer_impl: Muon takes one matrix at a time, so it runs as loop");
    }
    workload.optimizer_impl = OptimizerImpl::loop;
  }
  if (workload.optimizer_impl) return;
  const bool adam = optimizer == Optimizer::adam || optimizer == Optimizer::adamw;
  if (adam && traits_of(scenario.strategy).fused_adam) {
    workload.optimizer_impl = OptimizerImpl::fused;
  } else if (on_host || optimizer == Optimizer::adafactor || optimizer == Optimizer::lion) {
    workload.optimizer_impl = OptimizerImpl::loop;
  } else {
    workload.optimizer_impl = OptimizerImpl::foreach;
  }
}

/// What a Hugging Face config says of its checkpoint. Most models are published in bf16.
Dtype stored_dtype(const Value& config) {
  for (const char* key : {"dtype", "torch_dtype", "text_config.dtype", "text_config.torch_dtype"}) {
    const Value name = config.get(key);
    if (name.kind() != Value::Kind::text) continue;
    if (name.as_text().ends_with("float32")) return Dtype::fp32;
    if (name.as_text().ends_with("bfloat16")) return Dtype::bf16;
    if (name.as_text().ends_with("float16")) return Dtype::fp16;
  }
  return Dtype::bf16;
}

void resolve_dtypes(Scenario& scenario) {
  Strategy& strategy = scenario.strategy;
  const Dtypes dtypes = dtypes_of(scenario);
  strategy.load_dtype = dtypes.loaded.trainable;
  if (!strategy.checkpoint_dtype) strategy.checkpoint_dtype = stored_dtype(scenario.model.document);
  if (is_mixed(scenario.workload.precision) && !dtypes.autocast &&
      dtypes.compute.trainable == Dtype::fp32) {
    scenario.warnings.emplace_back(
        "workload.autocast is none and nothing else casts the weights, so the job runs in fp32");
  }
  if (!strategy.reduce_dtype && traits_of(strategy).ranks == Ranks::cooperating) {
    strategy.reduce_dtype = gradient_dtype(scenario);
  }
}

void warn_of_idle_options(Scenario& scenario) {
  const Strategy& strategy = scenario.strategy;
  const Options& options = strategy.options;
  const Options usual;
  warn_if_idle(scenario,
               strategy.pipeline_schedule == Schedule::interleaved && strategy.virtual_stages == 1,
               keys::pipeline_schedule, "virtual_stages above 1");
  warn_if_idle(scenario, options.tp_comm_overlap && !strategy.sequence_parallel,
               keys::tp_comm_overlap, "tp and sequence_parallel");
  warn_if_idle(scenario, options.cp_comm_type != usual.cp_comm_type && strategy.cp == 1,
               keys::cp_comm_type, "cp");
  warn_if_idle(
      scenario,
      options.moe_token_dispatcher_type != usual.moe_token_dispatcher_type && strategy.ep == 1,
      keys::moe_token_dispatcher_type, "ep");
  warn_if_idle(scenario,
               options.pin_memory != usual.pin_memory && layout_of(scenario).tier() == Tier::none,
               keys::pin_memory, "offload");
  const AllocatorSettings& allocator = scenario.allocator;
  // Unlike `warn_if_idle`, this warns of imported values too: people set these by hand.
  const auto warn_of_allocator = [&](bool idle, std::string_view key, std::string_view needs) {
    if (idle) scenario.warnings.push_back(no_effect(key, needs));
  };
  warn_of_allocator(
      allocator.garbage_collection_threshold > 0 && !allocator.per_process_memory_fraction,
      keys::garbage_collection_threshold, "per_process_memory_fraction");
  warn_of_allocator(
      allocator.max_non_split_rounding_mb != AllocatorSettings().max_non_split_rounding_mb &&
          !allocator.max_split_size_mb,
      keys::max_non_split_rounding_mb, "max_split_size_mb");
}

}  // namespace

void warn_if_idle(Scenario& scenario, bool idle, std::string_view key, std::string_view needs) {
  if (!idle || !scenario.given.contains(key) || scenario.where(key).imported) return;
  scenario.warnings.push_back(no_effect(key, needs));
}

void always_reduce_once(Scenario& scenario) {
  if (!scenario.strategy.no_sync.value_or(true)) {
    scenario.warnings.emplace_back(
        "strategy.no_sync: this framework always reduces once a step, so it runs as true");
  }
  scenario.strategy.no_sync = true;
}

Scenario resolve_defaults(Scenario scenario, const Platform& platform) {
  Strategy& strategy = scenario.strategy;
  Workload& workload = scenario.workload;
  if (steps_differ(workload) && !workload.steps) {
    workload.steps = workload.seq_len.per_sample() ? default_quantile_steps : default_varying_steps;
  }
  if (workload.packing && workload.dataset_samples && !workload.seq_len.varies()) {
    scenario.warnings.emplace_back(
        "workload.packing: without the samples' own lengths in workload.seq_len, dataset_samples "
        "is taken to count packed sequences");
  }
  resolve_parallel_sizes(scenario, platform);
  if (const auto own = strategy.framework->resolve_defaults) own(scenario, platform);
  strategy.no_sync = strategy.no_sync.value_or(true);
  resolve_optimizer(scenario);
  resolve_dtypes(scenario);
  warn_of_idle_options(scenario);
  return scenario;
}

}  // namespace shardsim::job
