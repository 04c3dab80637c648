#include "sim/scenario/table.hpp"

#include "sim/scenario/limits.hpp"

namespace shardsim {
namespace {

using namespace form;

constexpr Whole ranks{1, limits::ranks}, batch{1, limits::micro_batch};
constexpr std::string_view the_machines = "the machine's";

void visit_top(Scenario& scenario, KeyVisitor& key) {
  int version = 1;
  Value unread;
  key("version", version, Version{}, "The version of this format.");
  key("model", scenario.model.document, Reference{},
      "A preset, a `config.json` or its folder, a Hugging Face id in the local cache, a layer "
      "graph, "
      "or a mapping of either kind. In a mapping, `base` names a model that the other keys change.",
      "required");
  key("accelerate", unread, Reference{"a path or a mapping"},
      "An accelerate configuration to import.");
  key("deepspeed", unread, Reference{"a path or a mapping"},
      "A DeepSpeed configuration to import.");
  key("launch", unread, Verbatim{"string"}, "A launch command to import. It is never executed.");
  key("sweep", unread, Verbatim{"object"}, "Dotted keys with the values that `sweep` gives them.");
  key("warnings", unread, Verbatim{"array"},
      "Texts to add to the result's warnings. Importing leaves its own here.");
}

void visit_cluster(ClusterSettings& c, KeyVisitor& key) {
  key("cluster.machine", c.machine, Reference{},
      "The topology to start from; the other keys override it.", "a typical node for `gpu`");
  key("cluster.gpu", c.gpu, Reference{}, "A GPU of the catalogue, or your own.", the_machines);
  key("cluster.nodes", c.nodes, ranks, "Nodes. Setting it drops `world_size`.", "1");
  key("cluster.gpus_per_node", c.gpus_per_node, Whole{1, 64}, "GPUs in a node.", the_machines);
  key("cluster.world_size", c.world_size, ranks,
      "Ranks in all: whole nodes, or part of one. Setting it drops `nodes`.", "every GPU");
  key("cluster.intra_node", c.intra_node, Choice<IntraNode>{}, "What joins the GPUs of a node.",
      the_machines);
  key("cluster.p2p", c.p2p, Flag{}, "False routes traffic between GPUs through host memory.",
      the_machines);
  key("cluster.network.kind", c.network_kind, Choice<NetworkKind>{}, "The fabric between nodes.",
      the_machines);
  key("cluster.network.gbps_per_node", c.gbps_per_node, Gigabits{},
      "The nominal Gbit/s of all of a node's adapters.", "typical of the kind");
  key("cluster.host_memory", c.host_memory, Size{}, "RAM in a node.",
      "the machine's; without a machine, unlimited");
  key("cluster.cpu_cores", c.cpu_cores, Whole{1, 4096}, "Cores in a node.", the_machines);
  key("cluster.nvme.read", c.nvme_read, Speed{}, "Read rate of a node's disks.", the_machines);
  key("cluster.nvme.write", c.nvme_write, Speed{}, "Write rate of a node's disks.", the_machines);
  key("cluster.nvme.capacity", c.nvme_capacity, Size{}, "Space on a node's disks.", the_machines);
  key("cluster.stragglers", c.stragglers, Stragglers{},
      "Ranks whose kernels take `slowdown` times as long.");
}

void visit_step(Workload& w, KeyVisitor& key) {
  key("workload.mode", w.mode, Choice<Mode>{}, "What the job does.");
  key("workload.micro_batch", w.micro_batch, batch,
      "Samples in one forward pass of one data-parallel replica.");
  key("workload.grad_accum", w.grad_accum, Whole{1, limits::micro_batches},
      "Micro-batches in a step. Setting it drops `global_batch`.");
  key("workload.global_batch", w.global_batch, Whole{1, limits::samples},
      "Samples in a step, over all replicas. Setting it drops `grad_accum`.");
  key("workload.seq_len", w.seq_len, Lengths{},
      "Tokens in a sample, before any context split; the prompt when generating. With `min` and "
      "`max`, each micro-batch draws its own length.",
      "from the model");
  key("workload.steps", w.steps, Whole{1, limits::steps}, "Steps to simulate.",
      "until memory settles");
  key("workload.target_len", w.target_len, Whole{1, limits::seq_len},
      "The decoder's length in an encoder-decoder model.", "`seq_len`");
  key("workload.input_shape", w.input_shape, Wholes{{1, limits::seq_len}},
      "The shape of one sample of a vision model.", "the model's");
  key("workload.head", w.head, Choice<Head>{}, "The task on top of the model.",
      "the architecture's usual one");
  key("workload.precision", w.precision, Choice<Precision>{},
      "`bf16` and `fp16` are pure. The mixed ones keep fp32 masters, each framework in its own "
      "way.");
  key("workload.attention", w.attention, Choice<Attention>{},
      "`eager` stores the scores; `sdpa` and `flash` are fused.");
  key("workload.kernels", w.kernels, Choice<Kernels>{},
      "transformers' modules, `torch.compile`, or fused kernels (Transformer Engine, Liger, "
      "apex).");
  key("workload.loss", w.loss, Choice<Loss>{},
      "`fused` is one kernel over stored logits, `chunked` upcasts a chunk at a time, and "
      "`fused_linear` never stores logits.");
  key("workload.quantize", w.quantize, Choice<Quantize>{}, "How frozen weights are stored.");
  key("workload.routing_imbalance", w.routing_imbalance, Real{1, 1024},
      "In a mixture of experts, the busiest expert rank's tokens over the mean.");

  key.only(w.mode == Mode::generate, "when generating");
  key("workload.new_tokens", w.new_tokens, Whole{1, limits::new_tokens}, "Tokens to generate.",
      "required");

  key.only(w.mode == Mode::train, "when training");
  key("workload.optimizer", w.optimizer, Choice<Optimizer>{},
      "The state of the paged ones is outside PyTorch's allocator.");
  key("workload.optimizer_impl", w.optimizer_impl, Choice<OptimizerImpl>{},
      "The implementation, which decides the update's temporaries.", "the framework's");
  key("workload.checkpointing", w.checkpointing, Recomputation{},
      "Activation checkpointing. `selective` recomputes core attention under Megatron and saves "
      "per "
      "operator otherwise; `every` and `fraction` choose among the layers.");
}

/// The keys of a group that is absent are walked over a spare one.
template <typename Group>
Group& present_or(std::optional<Group>& group, Group& spare) {
  return group ? *group : spare;
}

void visit_lora(Workload& w, KeyVisitor& key) {
  key.always();
  key("workload.lora", w.lora, Presence{}, "Freezes the model and trains low-rank adapters.");
  Lora spare;
  Lora& lora = present_or(w.lora, spare);
  key.only(w.lora.has_value(), "with `lora`");
  key("workload.lora.rank", lora.rank, Whole{1, 65'536}, "The adapters' inner dimension.");
  key("workload.lora.targets", lora.targets, Names{},
      "Modules to adapt: Llama's projection names, which work for every architecture, the "
      "architecture's own, or `lm_head`.");
  key("workload.lora.dropout", lora.dropout, Real{0, 1}, "Dropout on the adapters' input.");
  key("workload.lora.dtype", lora.dtype, Choice<Dtype>{3}, "The adapters' dtype.");
}

void visit_evaluation(Workload& w, KeyVisitor& key) {
  key.only(w.mode == Mode::train, "when training");
  key("workload.eval", w.eval, Presence{}, "An evaluation between steps.");
  Evaluation spare;
  Evaluation& eval = present_or(w.eval, spare);
  key.only(w.eval.has_value(), "with `eval`, when training");
  key("workload.eval.micro_batch", eval.micro_batch, batch, "Samples in one pass of one replica.");
  key("workload.eval.samples", eval.samples, Whole{1, limits::samples}, "Samples, over all ranks.");
  key("workload.eval.keep_logits", eval.keep_logits, Flag{},
      "Gathers and concatenates the logits, as Trainer does for `compute_metrics`.");
  key("workload.eval.accumulation_steps", eval.accumulation_steps, Whole{0, limits::samples},
      "Batches between moves of the kept logits to the host; 0 leaves them on the GPU.");
}

void visit_save(Workload& w, KeyVisitor& key) {
  key.always();
  key("workload.save", w.save, Presence{}, "A checkpoint after the last step.");
  Save spare;
  Save& save = present_or(w.save, spare);
  key.only(w.save.has_value(), "with `save`");
  key("workload.save.state_dict", save.sharded, StateDict{},
      "Whether the whole model is gathered, or each rank saves its shards.");
  key("workload.save.to_cpu", save.to_cpu, Flag{}, "Builds the state dict on the host.");
  key("workload.save.rank0_only", save.rank0_only, Flag{}, "Only rank 0 keeps a full state dict.");
  key("workload.save.optimizer", save.optimizer, Flag{}, "Saves the optimizer's state too.");
}

void visit_strategy(Strategy& s, KeyVisitor& key) {
  using enum Framework;
  key.always();
  key("strategy.framework", s.framework, Choice<Framework>{}, "What distributes the job.",
      "`single` on one GPU, otherwise `ddp`");
  key.only(s.framework == fsdp1 || s.framework == fsdp2, "under fsdp1 and fsdp2");
  key("strategy.sharding", s.sharding, Choice<Sharding>{},
      "`grad_op` keeps weights gathered from forward to backward. The hybrid ones shard within a "
      "node and replicate across nodes.");
  key("strategy.wrap", s.wrap, Wrapping{},
      "The units that are gathered together: each layer, the whole model, or modules of at least "
      "`min_params` parameters.");
  key.only(s.sharding == Sharding::hybrid || s.sharding == Sharding::hybrid_grad_op,
           "under hybrid sharding");
  key("strategy.shard_size", s.shard_size, Whole{1, limits::ranks},
      "Ranks that share one copy of the parameters.", "those of one node");
  key.only(s.framework == deepspeed || s.framework == megatron, "under deepspeed and megatron");
  key("strategy.zero_stage", s.zero_stage, Whole{0, 3},
      "The ZeRO stage. Under Megatron, 1 is the distributed optimizer.");
  key.always();
  key("strategy.offload.params", s.offload.params, Choice<Tier>{}, "Where parameter shards rest.");
  key("strategy.offload.optimizer", s.offload.optimizer, Choice<Tier>{},
      "Where optimizer state rests. Once offloaded, the update runs on the CPU.");
  key("strategy.offload.activations", s.offload.activations, Choice<Tier>{2},
      "Where saved activations wait for backward.");
  key("strategy.init", s.init, Choice<Init>{},
      "How the model is built: `sharded` on the meta device or under `zero.Init`; `rank0` loaded "
      "by "
      "one rank; `full` on every rank's host; `device` moved whole to each GPU first.");
  key("strategy.load_dtype", s.load_dtype, Choice<Dtype>{3}, "The dtype the model is built in.",
      "the dtype it is kept in");
  key.only(s.framework != single, "on several GPUs");
  key("strategy.no_sync", s.no_sync, Flag{}, "Skips gradient reduction while accumulating.",
      "true under DDP, false under FSDP");
  key("strategy.reduce_dtype", s.reduce_dtype, Choice<Dtype>{3},
      "The dtype in which gradients are reduced.", "the framework's");
}

void visit_layout(Strategy& s, KeyVisitor& key) {
  constexpr Whole stages{1, limits::stages};
  key.always();
  key("strategy.tp", s.tp, ranks, "Tensor-parallel size. Pads the vocabulary to 128 x `tp`.");
  key("strategy.pp", s.pp, stages, "Pipeline stages.");
  key("strategy.cp", s.cp, ranks, "Context-parallel size.");
  key("strategy.ep", s.ep, ranks, "Expert-parallel size, which divides world size / `pp`.");
  key.only(s.tp > 1, "with `tp` above 1");
  key("strategy.sequence_parallel", s.sequence_parallel, Flag{},
      "Splits the norms and dropouts along the sequence.");
  key.only(s.pp > 1, "with `pp` above 1");
  key("strategy.pipeline_schedule", s.pipeline_schedule, Choice<Schedule>{},
      "The order of forward and backward passes.");
  key("strategy.virtual_stages", s.virtual_stages, stages,
      "Chunks of layers on each rank, for the interleaved schedule.");
  key("strategy.stage_layers", s.stage_layers, Wholes{{0, 100'000}},
      "Layers in each of the `pp` x `virtual_stages` stages.", "an even split");
}

void visit_allocator(AllocatorSettings& a, KeyVisitor& key) {
  constexpr Count most = 1 << 30;
  key.always();
  key("allocator.expandable_segments", a.expandable_segments, Flag{},
      "Maps pages on demand instead of calling `cudaMalloc` for each segment.");
  key("allocator.max_split_size_mb", a.max_split_size_mb, Whole{20, most},
      "Blocks of this many MiB or more are never split.", "unlimited");
  key("allocator.max_non_split_rounding_mb", a.max_non_split_rounding_mb, Whole{20, most},
      "How much larger than the request such a block may be.");
  key("allocator.large_segment_size_mb", a.large_segment_size_mb, Whole{11, most},
      "The segment for requests of 1 to 10 MiB.");
  key("allocator.garbage_collection_threshold", a.garbage_collection_threshold, Real{0, 1},
      "The share of the memory fraction above which old cached blocks are released; 0 is off.");
  key("allocator.roundup_power2_divisions", a.roundup_power2_divisions, Whole{0, 1024},
      "Rounds requests up to this many sizes between powers of two; 0 is off.");
  key("allocator.per_process_memory_fraction", a.per_process_memory_fraction, Real{0.001, 1},
      "The share of the GPU that PyTorch may reserve.", "unlimited");
  key("allocator.pinned_max_round_threshold_mb", a.pinned_max_round_threshold_mb, Whole{0, most},
      "Larger pinned blocks are not rounded up to a power of two.", "unlimited");
  key("allocator.pinned_max_cached_size_mb", a.pinned_max_cached_size_mb, Whole{0, most},
      "Larger pinned blocks are not cached.", "unlimited");
}

}  // namespace

void visit_keys(Scenario& scenario, KeyVisitor& key) {
  key.always();
  visit_top(scenario, key);
  visit_cluster(scenario.cluster, key);
  visit_step(scenario.workload, key);
  visit_lora(scenario.workload, key);
  visit_evaluation(scenario.workload, key);
  visit_save(scenario.workload, key);
  visit_strategy(scenario.strategy, key);
  visit_layout(scenario.strategy, key);
  visit_option_keys(scenario.strategy, key);
  visit_allocator(scenario.allocator, key);
}

}  // namespace shardsim
