#include "sim/job/vllm.hpp"

#include <algorithm>
#include <cstring>

#include "sim/job/framework_spec.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::job {
namespace {

/// Of a decode step in each layer. CUDA graphs and fusion leave few that the host has to launch.
constexpr Count launches_per_layer = 2;

/// One more token for each of a batch of sequences, through the whole model in 16 bits.
struct DecodeStep {
  Count flops = 0;
  Bytes weights_read = 0, cache = 0;
};

DecodeStep decode_step(const Scenario& scenario, const model::Model& model, Count sequences,
                       Count length) {
  const model::Tape tape = model.trace({.mode = Mode::generate,
                                        .micro_batch = sequences,
                                        .seq_len = length,
                                        .trainable = Dtype::bf16,
                                        .frozen = Dtype::bf16,
                                        .adapters_off = true,
                                        .resumes = true});
  const int parts = scenario.strategy.tp;
  DecodeStep step;
  for (const model::Event& event : tape.forward) {
    if (event.action == model::Action::alloc) {
      const model::TapeTensor& tensor = tape.tensors[event.subject];
      if (std::strcmp(tensor.name, model::kv_cache_name) == 0) step.cache += parts * tensor.bytes;
    } else if (event.action == model::Action::kernel) {
      const Kernel& kernel = tape.kernels[event.subject].kernel;
      if (kernel.kind != KernelClass::matmul) continue;
      step.flops += parts * kernel.flops;
      step.weights_read += parts * kernel.bytes;
    }
  }
  return step;
}

/// Adapters are merged into the weights.
Bytes served_bytes(const model::Weights& weights) {
  Bytes total = 0;
  for (const model::Parameter& parameter : weights.parameters) {
    if (parameter.adapter) continue;
    const Bytes part = parameter.quantized_bytes > 0
                           ? parameter.quantized_bytes + parameter.quantization_state
                           : parameter.elements * size_of(Dtype::bf16);
    total += static_cast<Bytes>(__int128_t{part} * parameter.whole_elements / parameter.elements);
  }
  return total;
}

/// `rows` tokens through weights that take `flops` in all.
Kernel layers_kernel(const model::Facts& facts, Count rows, Count flops, Bytes bytes) {
  const Count depth = std::max<Count>(facts.hidden, 1);
  return {.kind = KernelClass::matmul,
          .dtype = Dtype::bf16,
          .dispatch = Dispatch::compiled,
          .launches = static_cast<std::uint16_t>(launches_per_layer * std::max(facts.layers, 1)),
          .flops = flops,
          .bytes = bytes,
          .batch = 1,
          .m = rows,
          .n = std::max<Count>(flops / (2 * rows * depth), 1),
          .k = depth};
}

}  // namespace

std::optional<VllmMemory> vllm_memory(const Scenario& scenario, const model::Model& model,
                                      const Platform& platform) {
  const std::optional<Rollout>& rollout = scenario.workload.rollout;
  if (!rollout || rollout->engine != RolloutEngine::vllm || scenario.strategy.pp > 1)
    return std::nullopt;
  const auto share = static_cast<Bytes>(rollout->gpu_memory_utilization *
                                        static_cast<double>(platform.gpu_memory));
  const Bytes weights = served_bytes(model.weights(0));
  const Bytes cache = decode_step(scenario, model, 1, model.facts().seq_len).cache;
  const auto split = [&](int ways) {
    const Count cache_ways = std::clamp<Count>(model.facts().kv_heads, 1, ways);
    return VllmMemory{ways, share, ceil_div(weights, ways), ceil_div(cache, cache_ways)};
  };
  const int gpus = std::min(platform.gpus_per_node, platform.world_size);
  if (const std::optional<int> ways = rollout->tensor_parallel) {
    if (platform.world_size % *ways != 0)
      throw InputError(scenario.where(keys::rollout_tensor_parallel),
                       "{} does not divide the world size of {}; choose a divisor of it", *ways,
                       platform.world_size);
    return split(*ways);
  }
  int ways = 1;
  while (!split(ways).starts() && gpus % (2 * ways) == 0) ways *= 2;
  return split(ways);
}

Vllm::Vllm(Replay& policy, const VllmMemory& memory)
    : policy_(policy),
      stage_(policy.stage()),
      memory_(memory),
      sleeps_(stage_.scenario.workload.rollout->sleep) {
  program::Builder& out = stage_.emit.out;
  out.on_behalf_of(Owner::inference_engine, [&] {
    weights_ = out.declare({memory.weights, unscoped("vLLM's weights"), Category::parameters});
    cache_ = out.declare({std::max(memory.share - memory.weights, memory.sequence),
                          unscoped("vLLM's KV cache"), Category::buffers});
  });
}

void Vllm::initialise() {
  program::Builder& out = stage_.emit.out;
  out.empty_cache();
  out.alloc(weights_);
  out.alloc(cache_);
  if (sleeps_) sleep();
}

void Vllm::sleep() {
  program::Builder& out = stage_.emit.out;
  out.free(cache_);
  out.free(weights_);
  out.empty_cache();
}

// Sharded weights are gathered one at a time, but all at once if adapters have to be merged.
void Vllm::take_weights() {
  Emitter& emit = stage_.emit;
  const Strategy& strategy = stage_.scenario.strategy;
  const Label label = unscoped("weights for vLLM");
  const bool whole = stage_.scenario.workload.lora && policy_.hooks().unshard();
  Bytes total = 0, largest = 0;
  for (const ParamId id : stage_.parameters) {
    total += stage_.dtypes.kept.bytes(stage_[id]);
    largest = std::max(largest, stage_.dtypes.kept.bytes(stage_[id]));
  }
  if (!whole && traits_of(strategy).shards_weights(strategy.zero_stage)) {
    const BufferId gathered = emit.out.alloc({largest, label, Category::gathered});
    if (strategy.offload.params != Tier::none)
      emit.upload(total / stage_.mesh.shard(false).size, Space::pinned, label, Stream::compute);
    emit.collective({TransferKind::all_gather, total}, label, stage_.mesh.shard(false),
                    Stream::compute);
    emit.out.free(gathered);
  }
  emit.pointwise(total / memory_.tensor_parallel + memory_.weights, label, Stream::compute,
                 std::ssize(stage_.parameters));
  if (whole) policy_.hooks().shard_again(false);
}

void Vllm::generate(Count sequences, Count prompt, Count length) {
  program::Builder& out = stage_.emit.out;
  if (sleeps_) {
    out.empty_cache();
    out.alloc(weights_);
  }
  take_weights();
  if (sleeps_) {
    out.empty_cache();
    out.alloc(cache_);
  }

  // The GPUs that share a copy pool their prompts. Those that the cache cannot hold wait their
  // turn.
  const model::Facts& facts = policy_.model().facts();
  const int ways = memory_.tensor_parallel;
  const Count pooled = ceil_div(sequences * ways, stage_.scenario.strategy.tp);
  const Bytes each = std::max<Bytes>(memory_.sequence * length / facts.seq_len, 1);
  const Count rounds =
      ceil_div(pooled, std::max<Count>((memory_.share - memory_.weights) / each, 1));
  const Count running = ceil_div(pooled, rounds);
  const DecodeStep step =
      decode_step(stage_.scenario, policy_.model(), running, (prompt + length) / 2);
  const program::BlockId token = out.block([&] {
    out.kernel(layers_kernel(facts, running, step.flops / ways, step.weights_read / ways),
               unscoped("vLLM decode"));
    stage_.emit.pointwise(step.cache / ways, unscoped("vLLM attention"));
    out.sync(Stream::compute);
  });
  out.repeat(out.block([&] {
    out.kernel(layers_kernel(facts, running * prompt, step.flops / ways * prompt, memory_.weights),
               unscoped("vLLM prefill"));
    out.repeat(token, length - prompt);
  }),
             rounds);
  if (sleeps_) sleep();
}

}  // namespace shardsim::job
