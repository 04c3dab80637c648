#include "sim/input/scenario/key_table.hpp"

#include "sim/frameworks/registry.hpp"
#include "sim/input/scenario/objective_keys.hpp"
#include "sim/input/scenario/software_keys.hpp"
#include "sim/scenario/keys.hpp"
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
      "A preset, a Hugging Face id, a `config.json` or its folder, a layer graph, a traced graph, "
      "or a mapping of one of these. In a mapping, `base` names a model that the other keys "
      "change.",
      "required");
  key(keys::accelerate, unread, Reference{"a path or a mapping"},
      "An accelerate configuration to import.");
  key(keys::deepspeed, unread, Reference{"a path or a mapping"},
      "A DeepSpeed configuration to import.");
  key(keys::launch, unread, Verbatim{"string"},
      "A launch command to import. It is never executed.");
  key(keys::recipe, unread, Reference{"a path or a mapping"},
      "A training tool's recipe to import.");
  key("sweep", unread, Verbatim{"object"}, "Dotted keys with the values that `sweep` gives them.");
  key("warnings", unread, Verbatim{"array"},
      "Texts to add to the result's warnings. Importing leaves its own here.");
  key(keys::unmodelled, unread, Verbatim{"array"},
      "Texts that say what the scenario leaves out of the real job. While there is one, the "
      "verdict is at best `marginal`. Importing leaves its own here, unless this is set.");
}

void visit_cluster(ClusterSettings& c, KeyVisitor& key) {
  key(keys::machine, c.machine, Reference{},
      "The topology to start from; the other keys override it.", "a typical node for `gpu`");
  key(keys::gpu, c.gpu, Reference{}, "A GPU of the catalogue, or your own.", the_machines);
  key(keys::nodes, c.nodes, ranks, "Nodes. Setting it drops `world_size`.", "1");
  key(keys::gpus_per_node, c.gpus_per_node, Whole{1, 64}, "GPUs in a node.", the_machines);
  key(keys::world_size, c.world_size, ranks,
      "Ranks in all: whole nodes, or part of one. Setting it drops `nodes`.", "every GPU");
  key(keys::intra_node, c.intra_node, Choice<IntraNode>{}, "What joins the GPUs of a node.",
      the_machines);
  key(keys::p2p, c.p2p, Flag{}, "False routes traffic between GPUs through host memory.",
      the_machines);
  key(keys::network_kind, c.network_kind, Choice<NetworkKind>{}, "The fabric between nodes.",
      the_machines);
  key(keys::network_gbps_per_node, c.gbps_per_node, Gigabits{},
      "The nominal Gbit/s of all of a node's adapters.", "typical of the kind");
  key(keys::host_memory, c.host_memory, Size{}, "RAM in a node.",
      "the machine's; without a machine, unlimited");
  key(keys::cpu, c.cpu, Reference{"a name or a mapping"},
      "The processor in each socket. It sets the cores, the memory's bandwidth and the cores' "
      "speed.",
      the_machines);
  key(keys::cpu_cores, c.cpu_cores, Whole{1, 4096}, "Cores in a node.", the_machines);
  key(keys::threads_per_rank, c.threads_per_rank, Whole{1, 4096},
      "`OMP_NUM_THREADS`: the threads with which a rank runs an offloaded optimizer.",
      "the cores, divided among the ranks");
  key(keys::nvme_read, c.nvme_read, Speed{}, "Read rate of a node's disks.", the_machines);
  key(keys::nvme_write, c.nvme_write, Speed{}, "Write rate of a node's disks.", the_machines);
  key(keys::nvme_capacity, c.nvme_capacity, Size{}, "Space on a node's disks.", the_machines);
  key(keys::stragglers, c.stragglers, Stragglers{},
      "Ranks whose kernels take `slowdown` times as long.");
  key(keys::failures, c.failures, Presence{},
      "Makes `plan` count loading, checkpoints and restarts. Other commands do not read it.");
  Failures spare;
  Failures& failures = c.failures ? *c.failures : spare;
  key.only(c.failures.has_value(), "with `failures`");
  key(keys::gpu_mtbf, failures.gpu_mtbf_s, TimeSpan{60},
      "The mean time between interruptions of a job, times its GPUs.");
  key(keys::restart, failures.restart_s, TimeSpan{},
      "From a failure until the job starts to read its checkpoint.");
  key(keys::storage_rate, failures.storage_rate, Speed{},
      "At which each node reads and writes checkpoints.");
  key.always();
}

void visit_step(Workload& w, KeyVisitor& key) {
  key(keys::mode, w.mode, Choice<Mode>{}, "What the job does.");
  key(keys::micro_batch, w.micro_batch, batch,
      "Samples in one forward pass of one data-parallel replica.");
  key(keys::grad_accum, w.grad_accum, Whole{1, limits::micro_batches},
      "Micro-batches in a step. Setting it drops `global_batch`.");
  key(keys::global_batch, w.global_batch, Whole{1, limits::samples},
      "Samples in a step, over all replicas. Setting it drops `grad_accum`.");
  key(keys::seq_len, w.seq_len, Lengths{},
      "Tokens in a sample, before any context split; the prompt when generating. With `median` and "
      "`sigma` (log-normal), or `lengths` (a list or a file), each sample has its own, cut at "
      "`max`. With `min` and "
      "`max`, each micro-batch draws one.",
      "from the model");
  key(keys::steps, w.steps, Whole{1, limits::steps}, "Steps to simulate.", "until memory settles");
  key(keys::target_len, w.target_len, Whole{1, limits::seq_len},
      "The decoder's length in an encoder-decoder model.", "`seq_len`");
  key(keys::input_shape, w.input_shape, Wholes{{1, limits::seq_len}},
      "The shape of one sample of a vision model.", "the model's");
  key(keys::head, w.head, Choice<Head>{}, "The task on top of the model.",
      "the architecture's usual one");
  key(keys::precision, w.precision, Choice<Precision>{},
      "`bf16` and `fp16` are pure. The mixed ones keep fp32 masters, each framework in its own "
      "way.");
  key(keys::autocast, w.autocast, Choice<Autocast>{},
      "The dtype of `torch.autocast` round forward. With `precision: bf16` it gives 16-bit weights "
      "under autocast, as in the usual LoRA job.",
      "as `precision` and the framework imply");
  key(keys::padding, w.padding, Flag{},
      "Batches carry a mask with padding in it, which keeps sdpa from its flash kernel.",
      "false, unless the samples of a micro-batch have lengths of their own");
  key(keys::attention, w.attention, Choice<Attention>{},
      "`eager` stores the scores; `sdpa` and `flash` are fused.");
  key(keys::kernels, w.kernels, Choice<Kernels>{},
      "transformers' modules, `torch.compile`, or fused kernels (Transformer Engine, Liger, "
      "apex).");
  key(keys::loss, w.loss, Choice<Loss>{},
      "`fused` is one kernel over stored logits, `chunked` upcasts a chunk at a time, and "
      "`fused_linear` never stores logits.");
  key(keys::quantize, w.quantize, Choice<Quantize>{},
      "How frozen weights are stored. `nf4` and `int8` are bitsandbytes', and `int4` is GPTQ or "
      "AWQ.",
      "as the config's `quantization_config` says");
  key(keys::routing_imbalance, w.routing_imbalance, Real{1, 1024},
      "In a mixture of experts, the busiest expert rank's tokens over the mean.");

  key.only(w.mode == Mode::generate, "when generating");
  key(keys::new_tokens, w.new_tokens, Whole{1, limits::new_tokens}, "Tokens to generate.",
      "required");

  key.only(w.mode == Mode::train, "when training");
  key(keys::optimizer, w.optimizer, Choice<Optimizer>{},
      "The state of the paged ones is outside PyTorch's allocator.");
  key(keys::optimizer_impl, w.optimizer_impl, Choice<OptimizerImpl>{},
      "The implementation, which decides the update's temporaries.", "the framework's");
  key(keys::checkpointing, w.checkpointing, Recomputation{},
      "Activation checkpointing. `selective` recomputes core attention under Megatron and saves "
      "per "
      "operator otherwise; `every` and `fraction` choose among the layers.");
  key(keys::use_cache, w.use_cache, Flag{}, "Forward fills a KV cache, unless it is checkpointed.",
      "from `software`");
  key(keys::keep_outputs, w.keep_outputs, Flag{},
      "The loop holds the model's output, logits included, until the next forward returns.",
      "from `software`");
  key.only(w.mode == Mode::train && w.checkpointing.kind != Checkpointing::Kind::none,
           "with checkpointing");
  key(keys::reentrant, w.reentrant, Flag{}, "Checkpointing's `use_reentrant`.",
      "from `software` and the framework");
}

/// The keys of a group that is absent are walked over a spare one.
template <typename Group>
Group& present_or(std::optional<Group>& group, Group& spare) {
  return group ? *group : spare;
}

void visit_lora(Workload& w, KeyVisitor& key) {
  key.always();
  key(keys::lora, w.lora, Presence{}, "Freezes the model and trains low-rank adapters.");
  Lora spare;
  Lora& lora = present_or(w.lora, spare);
  key.only(w.lora.has_value(), "with `lora`");
  key(keys::lora_rank, lora.rank, Whole{1, 65'536}, "The adapters' inner dimension.");
  key(keys::lora_targets, lora.targets, Names{},
      "Modules to adapt: Llama's projection names, which work for every architecture, the "
      "architecture's own, or `lm_head`.");
  key(keys::lora_dropout, lora.dropout, Real{0, 1}, "Dropout on the adapters' input.");
  key(keys::lora_dtype, lora.dtype, Choice<Dtype>{3}, "The adapters' dtype.");
  key(keys::lora_modules_to_save, lora.modules_to_save, OptionalNames{},
      "Modules of which a copy is trained whole, such as `embed_tokens` and `lm_head`.");
}

void visit_images(Workload& w, KeyVisitor& key) {
  key.always();
  key(keys::images, w.images, Presence{},
      "Images in each sample of a vision-language model. `seq_len` includes their tokens.");
  key(keys::freeze_vision, w.freeze_vision, Flag{},
      "The vision tower is neither trained nor given adapters.");
  Images spare;
  Images& images = present_or(w.images, spare);
  key.only(w.images.has_value(), "with `images`");
  key(keys::images_per_sample, images.per_sample, Whole{1, 256}, "How many.");
  key(keys::images_height, images.height, Whole{0, 16'384},
      "Pixels, before the model's processor resizes them. 0 is the vision tower's usual size.");
  key(keys::images_width, images.width, Whole{0, 16'384}, "Likewise.");
}

void visit_evaluation(Workload& w, KeyVisitor& key) {
  key.only(w.mode == Mode::train, "when training");
  key(keys::eval, w.eval, Presence{}, "An evaluation between steps.");
  Evaluation spare;
  Evaluation& eval = present_or(w.eval, spare);
  key.only(w.eval.has_value(), "with `eval`, when training");
  key(keys::eval_micro_batch, eval.micro_batch, batch, "Samples in one pass of one replica.");
  key(keys::eval_samples, eval.samples, Whole{1, limits::samples}, "Samples, over all ranks.");
  key(keys::eval_keep_logits, eval.keep_logits, Flag{},
      "Gathers and concatenates the logits, as Trainer does for `compute_metrics`.");
  key(keys::eval_accumulation_steps, eval.accumulation_steps, Whole{0, limits::samples},
      "Batches between moves of the kept logits to the host; 0 leaves them on the GPU.");
}

void visit_save(Workload& w, KeyVisitor& key) {
  key.always();
  key(keys::save, w.save, Presence{}, "A checkpoint after the last step.");
  Save spare;
  Save& save = present_or(w.save, spare);
  key.only(w.save.has_value(), "with `save`");
  key(keys::save_state_dict, save.sharded, StateDictKind{},
      "Whether the whole model is gathered, or each rank saves its shards.");
  key(keys::save_to_cpu, save.to_cpu, Flag{}, "Builds the state dict on the host.");
  key(keys::save_rank0_only, save.rank0_only, Flag{}, "Only rank 0 keeps a full state dict.");
  key(keys::save_optimizer, save.optimizer, Flag{}, "Saves the optimizer's state too.");
}

/// The form of `strategy.framework`: a name from the registry.
struct FrameworkName {
  static void read(const Value& value, const FrameworkSpec*& spec) {
    spec = &frameworks::named(value);
  }
  static Value show(const FrameworkSpec* spec) {
    return spec == nullptr ? Value() : Value::text(std::string(spec->name));
  }
  static Value schema() {
    std::vector<std::string_view> names;
    for (const FrameworkSpec* spec : frameworks::all()) names.push_back(spec->name);
    return one_of(names);
  }
};

/// Keys are read before the size of the cluster is known, so a scenario that names no framework
/// may use the keys of the one that it would get on several GPUs.
const FrameworkSpec& framework_for_keys(const Strategy& s) {
  return s.framework != nullptr ? *s.framework : frameworks::default_for(2);
}

/// The rows that follow apply only under the frameworks whose traits pass `test`.
template <bool (*test)(const Traits&)>
void only_where(const Strategy& s, KeyVisitor& key) {
  static const std::string text = "under " + frameworks::names_where(test);
  key.only(test(framework_for_keys(s).traits), text);
}

bool shards_units(const Traits& traits) { return traits.shards_units; }
bool has_zero_stages(const Traits& traits) { return traits.max_zero_stage > 0; }
bool has_optional_pinning(const Traits& traits) { return traits.optional_pinning; }
bool has_model_parallelism(const Traits& traits) { return traits.model_parallel; }

void visit_strategy(Strategy& s, KeyVisitor& key) {
  key.always();
  key(keys::framework, s.framework, FrameworkName{}, "What distributes the job.",
      "`single` on one GPU, otherwise `ddp`");
  only_where<shards_units>(s, key);
  key(keys::sharding, s.sharding, Choice<Sharding>{},
      "`grad_op` keeps weights gathered from forward to backward. The hybrid ones shard within a "
      "node and replicate across nodes.");
  key(keys::wrap, s.wrap, Wrapping{},
      "The units that are gathered together: each layer, the whole model, or modules of at least "
      "`min_params` parameters.");
  key.only(is_hybrid(s.sharding), "under hybrid sharding");
  key(keys::shard_size, s.shard_size, Whole{1, limits::ranks},
      "Ranks that share one copy of the parameters.", "those of one node");
  only_where<has_zero_stages>(s, key);
  key(keys::zero_stage, s.zero_stage, Whole{0, 3},
      "The ZeRO stage. Under Megatron, 1 is the distributed optimizer.");
  key.always();
  key(keys::offload_params, s.offload.params, Choice<Tier>{}, "Where parameter shards rest.");
  key(keys::offload_optimizer, s.offload.optimizer, Choice<Tier>{},
      "Where optimizer state rests. Once offloaded, the update runs on the CPU.");
  key(keys::offload_activations, s.offload.activations, Choice<Tier>{2},
      "Where saved activations wait for backward.");
  key(keys::init, s.init, Choice<Init>{},
      "How the model is built: `sharded` on the meta device or under `zero.Init`; `rank0` loaded "
      "by "
      "one rank; `full` on every rank's host; `device` moved whole to each GPU first.");
  key(keys::load_dtype, s.load_dtype, Choice<Dtype>{3}, "The dtype the model is built in.",
      "the dtype it is kept in");
  key(keys::checkpoint_dtype, s.checkpoint_dtype, Choice<Dtype>{3},
      "The dtype of the stored weights. Loading in another makes a private copy on the host.",
      "the config's, else bf16");
  key.only(framework_for_keys(s).traits.ranks == Ranks::cooperating,
           "on several GPUs that communicate");
  key(keys::no_sync, s.no_sync, Flag{}, "Skips gradient reduction while accumulating.",
      "true under DDP; under FSDP as the trainer does, or false");
  key(keys::reduce_dtype, s.reduce_dtype, Choice<Dtype>{3},
      "The dtype in which gradients are reduced.", "the framework's");
}

void visit_layout(Strategy& s, KeyVisitor& key) {
  constexpr Whole stages{1, limits::stages};
  key.always();
  key(keys::tp, s.tp, ranks, "Tensor-parallel size. Pads the vocabulary to 128 x `tp`.");
  key(keys::pp, s.pp, stages, "Pipeline stages.");
  key(keys::cp, s.cp, ranks, "Context-parallel size.");
  key(keys::ep, s.ep, ranks, "Expert-parallel size, which divides world size / `pp`.");
  key.only(s.tp > 1, "with `tp` above 1");
  key(keys::sequence_parallel, s.sequence_parallel, Flag{},
      "Splits the norms and dropouts along the sequence.");
  key.only(s.pp > 1, "with `pp` above 1");
  key(keys::pipeline_schedule, s.pipeline_schedule, Choice<Schedule>{},
      "The order of forward and backward passes.");
  key(keys::virtual_stages, s.virtual_stages, stages,
      "Chunks of layers on each rank, for the interleaved schedule.");
  key(keys::stage_layers, s.stage_layers, Wholes{{0, 100'000}},
      "Layers in each of the `pp` x `virtual_stages` stages.", "an even split");
}

void visit_options(Strategy& s, KeyVisitor& key) {
  for (const FrameworkSpec* spec : frameworks::all()) {
    if (spec->declare_keys != nullptr) spec->declare_keys(s, spec == &framework_for_keys(s), key);
  }
  Options& o = s.options;
  only_where<has_optional_pinning>(s, key);
  key(keys::pin_memory, o.pin_memory, Flag{}, "Offloads to page-locked memory.");
  only_where<has_model_parallelism>(s, key);
  key(keys::tp_comm_overlap, o.tp_comm_overlap, Flag{},
      "Overlaps tensor-parallel collectives with their matmuls.");
  key(keys::cp_comm_type, o.cp_comm_type, Choice<ContextExchange>{},
      "Context parallelism as a ring, by gathering keys and values, or by trading sequence for "
      "heads.");
  key(keys::moe_token_dispatcher_type, o.moe_token_dispatcher_type, Choice<TokenDispatcher>{},
      "How tokens reach their experts.");
}

void visit_allocator(AllocatorSettings& a, KeyVisitor& key) {
  constexpr Count most = 1 << 30;
  key.always();
  key(keys::expandable_segments, a.expandable_segments, Flag{},
      "Maps pages on demand instead of calling `cudaMalloc` for each segment.");
  key(keys::max_split_size_mb, a.max_split_size_mb, Whole{20, most},
      "Blocks of this many MiB or more are never split.", "unlimited");
  key(keys::max_non_split_rounding_mb, a.max_non_split_rounding_mb, Whole{20, most},
      "How much larger than the request such a block may be.");
  key(keys::large_segment_size_mb, a.large_segment_size_mb, Whole{11, most},
      "The segment for requests of 1 to 10 MiB.");
  key(keys::garbage_collection_threshold, a.garbage_collection_threshold, Real{0, 1},
      "The share of the memory fraction above which old cached blocks are released; 0 is off.");
  key(keys::roundup_power2_divisions, a.roundup_power2_divisions, Whole{0, 1024},
      "Rounds requests up to this many sizes between powers of two; 0 is off.");
  key(keys::per_process_memory_fraction, a.per_process_memory_fraction, Real{0.001, 1},
      "The share of the GPU that PyTorch may reserve.", "unlimited");
  key(keys::pinned_max_round_threshold_mb, a.pinned_max_round_threshold_mb, Whole{0, most},
      "Larger pinned blocks are not rounded up to a power of two.", "unlimited");
  key(keys::pinned_max_cached_size_mb, a.pinned_max_cached_size_mb, Whole{0, most},
      "Larger pinned blocks are not cached.", "unlimited");
}

}  // namespace

void visit_keys(Scenario& scenario, KeyVisitor& key) {
  key.always();
  visit_top(scenario, key);
  visit_software(scenario.software, key);
  visit_cluster(scenario.cluster, key);
  visit_step(scenario.workload, key);
  visit_lora(scenario.workload, key);
  visit_objective(scenario.workload, key);
  visit_images(scenario.workload, key);
  visit_evaluation(scenario.workload, key);
  visit_save(scenario.workload, key);
  visit_strategy(scenario.strategy, key);
  visit_layout(scenario.strategy, key);
  visit_options(scenario.strategy, key);
  visit_allocator(scenario.allocator, key);
}

}  // namespace shardsim
