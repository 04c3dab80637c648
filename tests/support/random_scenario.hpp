// Small scenarios drawn from every framework, offload, phase and layout, for property tests.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>

#include <fmt/core.h>

namespace shardsim::test {

/// Writes a valid scenario as YAML. The same seed gives the same one with every library.
class RandomScenario {
 public:
  explicit RandomScenario(std::uint64_t seed, bool model_parallel = false)
      : random_(seed), model_parallel_(model_parallel) {}

  std::string yaml() {
    const std::string layout = model_parallel_ ? draw_layout() : "";
    const std::string cluster = draw_cluster();
    const std::string strategy = draw_strategy() + layout;
    const std::string workload = draw_workload();
    const char* allocator = pick({"", "", "expandable_segments: true", "max_split_size_mb: 32"});
    return fmt::format(
        "{}model: {}\ncluster: {{{}}}\nworkload: {{{}}}\nstrategy: {{{}}}\nallocator: {{{}}}\n",
        has_objective_
            ? pick({"", "software: {trainer: trl}\n", "software: {trainer: trl, date: 2025-10}\n"})
            : pick({"", "", "software: {deepspeed: 0.5.10, transformers: 4.46.3}\n"}),
        model_, cluster, workload, strategy, allocator);
  }

  /// The same for a job with a second model, generation, real lengths or a device map.
  std::string with_objective() {
    has_objective_ = true;
    return yaml();
  }

 private:
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  bool one_in(unsigned n) { return random_() % n == 0; }
  const char* flag() { return one_in(2) ? "true" : "false"; }
  /// ", KEY: VALUE". Each call is a statement of its own, which fixes the order of the draws.
  template <typename T>
  static void add(std::string& text, const char* key, const T& value) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", key, value);
  }

  std::string draw_layout() {
    const int tp = pick({1, 2, 4});
    const int cp = pick({1, 1, 2});
    pp_ = pick({1, 2, 4});
    experts_ = one_in(3);
    least_world_ = tp * cp * pp_;
    std::string text = fmt::format(", tp: {}, cp: {}, pp: {}", tp, cp, pp_);
    if (tp > 1) add(text, "sequence_parallel", flag());
    if (experts_ && tp * cp > 1) add(text, "ep", 2);
    if (pp_ > 1) {
      add(text, "pipeline_schedule",
          pick({"gpipe", "1f1b", "1f1b", "interleaved, virtual_stages: 2"}));
    }
    return text;
  }

  std::string draw_cluster() {
    world_ = std::max(pick({1, 2, 4, 8, 8, 16, 16, 32}), least_world_);
    std::string text;
    add(text, "machine",
        pick({"dgx-a100", "dgx-h100", "dgx-1", "aws-p4d", "aws-g5", "pcie4-server"}));
    add(text, "world_size", world_);
    if (one_in(3)) add(text, "network", "{kind: ethernet, gbps_per_node: 25}");
    if (one_in(6)) add(text, "host_memory", "200 MiB");
    add(text, "nvme", "{read: 6 GB/s, write: 3 GB/s}");
    if (!one_in(3)) {
      const auto rank = random_() % static_cast<unsigned>(world_);
      add(text, "stragglers",
          fmt::format("[{{rank: {}, slowdown: {}}}]", rank, pick({1.1, 1.5, 4.0})));
    }
    return text;
  }

  std::string draw_strategy() {
    const bool one_process = has_objective_ && !model_parallel_ && world_ <= 4 && one_in(3);
    has_vllm_ = !one_process;
    const std::string framework =
        one_process ? "device_map"
        : model_parallel_
            ? pick({"fsdp2", "deepspeed", "megatron", "megatron"})
            : pick({world_ == 1 ? "single" : "ddp", "ddp", "fsdp1", "fsdp1", "fsdp2", "fsdp2",
                    "deepspeed", "deepspeed", "deepspeed", "megatron", "replicas"});
    std::string text, options, offload;
    add(text, "framework", framework);
    add(text, "init", pick({"sharded", "sharded", "rank0", "full", "device"}));
    if (one_in(4)) add(text, "load_dtype", pick({"fp32", "bf16"}));
    const bool reduces = framework != "single" && framework != "replicas" && !one_process;
    if (reduces && one_in(3)) add(text, "reduce_dtype", pick({"fp32", "bf16"}));
    if (one_in(6)) add(offload, "activations", "cpu");
    if (framework == "ddp") draw_ddp(text, options);
    if (framework.starts_with("fsdp")) draw_fsdp(framework == "fsdp1", text, options, offload);
    if (framework == "deepspeed") draw_deepspeed(text, options, offload);
    if (framework == "megatron") {
      add(text, "zero_stage", pick({0, 1}));
      add(options, "overlap_grad_reduce", flag());
      add(options, "overlap_param_gather", flag());
      add(options, "bucket_size", pick({500'000, 40'000'000}));
    }
    if (model_parallel_) {
      add(options, "tp_comm_overlap", flag());
      add(options, "cp_comm_type", pick({"p2p", "all_gather"}));
    }
    return fmt::format("{}, offload: {{{}}}, options: {{{}}}", text, offload, options);
  }

  void draw_ddp(std::string& text, std::string& options) {
    add(text, "no_sync", flag());
    add(options, "gradient_as_bucket_view", flag());
    add(options, "find_unused_parameters", flag());
    add(options, "bucket_cap_mb", pick({1, 25}));
  }

  void draw_fsdp(bool first, std::string& text, std::string& options, std::string& offload) {
    const std::string sharding = pick({"full", "full", "grad_op", "hybrid", "none"});
    add(text, "sharding", sharding);
    add(text, "wrap", pick({"layer", "layer", "none", "{min_params: 100000}"}));
    add(text, "no_sync", flag());
    offloads_optimizer_ = one_in(3);
    if (offloads_optimizer_) add(offload, "params", "cpu, optimizer: cpu");
    if (first) {
      add(options, "limit_all_gathers", flag());
      add(options, "forward_prefetch", flag());
      add(options, "use_orig_params", flag());
      add(options, "backward_prefetch", pick({"BACKWARD_PRE", "BACKWARD_POST", "none"}));
    } else {
      add(options, "pin_memory", flag());
      const char* pairs = halves() && sharding == "full" ? "2" : "true";
      if (one_in(3)) add(options, "reshard_after_forward", pick({"true", "false", pairs}));
    }
  }

  void draw_deepspeed(std::string& text, std::string& options, std::string& offload) {
    const int stage = pp_ > 1 ? pick({0, 1}) : pick({0, 1, 2, 2, 3, 3, 3});
    add(text, "zero_stage", stage);
    add(options, "overlap_comm", flag());
    if (one_in(3)) add(options, "grad_accum_dtype", "fp32");
    add(options, "contiguous_gradients", one_in(4) ? "false" : "true");
    add(options, "pin_memory", flag());
    add(options, "reduce_bucket_size", pick({100'000, 2'000'000, 500'000'000}));
    offloads_optimizer_ = stage > 0 && one_in(2);
    if (offloads_optimizer_) add(offload, "optimizer", stage == 3 ? pick({"cpu", "nvme"}) : "cpu");
    if (stage < 3) return add(options, "round_robin_gradients", flag());
    add(offload, "params", pick({"none", "none", "cpu", "nvme"}));
    add(options, "sub_group_size", pick({100'000, 1'000'000'000}));
    add(options, "stage3_prefetch_bucket_size", pick({0, 300'000, 50'000'000}));
    add(options, "stage3_max_live_parameters", pick({500'000, 1'000'000'000}));
    add(options, "stage3_max_reuse_distance", pick({0, 1'000'000, 1'000'000'000}));
    add(options, "max_in_cpu", pick({0, 200'000}));
    add(options, "pipeline_read", flag());
    add(options, "pipeline_write", flag());
    if (halves() && one_in(3)) add(options, "zero_hpz_partition_size", 2);
  }

  /// Whether the ranks that share parameters can be split in pairs.
  [[nodiscard]] bool halves() const { return world_ > 1 && !model_parallel_; }

  std::string draw_workload() {
    const int depth = pp_ > 1 ? 8 + pick({0, 1}) : pick({1, 2, 3});
    const char* llama =
        "hidden_size: 256, intermediate_size: 704, num_attention_heads: 8, num_key_value_heads: 2";
    if (experts_ || (!model_parallel_ && one_in(8))) {
      model_ = fmt::format("{{model_type: mixtral, {}, num_local_experts: 4", llama);
    } else if (one_in(3)) {
      model_ = "{model_type: gpt2, hidden_size: 256, num_attention_heads: 8";
    } else {
      model_ = fmt::format("{{model_type: llama, {}, tie_word_embeddings: {}", llama, flag());
    }
    model_ += fmt::format(", num_hidden_layers: {}, vocab_size: 4099}}", depth);

    std::string text;
    add(text, "micro_batch", pick({1, 2, 16}));
    add(text, "precision", pick({"fp32", "bf16", "bf16-mixed", "fp16-mixed"}));
    add(text, "attention", pick({"eager", "sdpa", "flash"}));
    add(text, "kernels", pick({"eager", "eager", "compiled", "fused"}));
    if (has_objective_) return text + ", " + draw_objective();
    if (!model_parallel_ && one_in(6)) {
      add(text, "seq_len", "{min: 64, max: 512, seed: 7}, steps: 3");
    } else {
      add(text, "seq_len", pick({128, 512}));
    }
    if (one_in(5)) add(text, "lora", "{rank: 8, targets: [q_proj, v_proj]}");
    if (one_in(6)) {
      add(text, "mode", model_parallel_ ? "eval" : pick({"eval", "generate, new_tokens: 3"}));
      return text;
    }
    add(text, "grad_accum", pp_ * pick({1, 1, 2, 5}));
    add(text, "checkpointing", pick({"none", "none", "full", "selective", "{every: 2}"}));
    add(text, "optimizer",
        pick({"adamw", "adamw", "sgd", "adafactor",
              offloads_optimizer_ ? "adam" : "paged-adamw-8bit"}));
    if (one_in(4)) {
      const char* keep = flag();
      add(text, "eval",
          fmt::format("{{micro_batch: 2, samples: {}, keep_logits: {}{}}}", 6 * world_, keep,
                      pick({"", ", accumulation_steps: 2"})));
    }
    if (one_in(4)) {
      std::string save;
      add(save, "state_dict", pick({"full", "full", "sharded"}));
      for (const char* key : {"to_cpu", "rank0_only", "optimizer"}) add(save, key, flag());
      add(text, "save", "{" + save + "}");
    }
    return text;
  }

  std::string draw_objective() {
    std::string text;
    add(text, "seq_len",
        pick({"128", "128", "{median: 48, max: 256}", "{lengths: [40, 72, 200]}"}));
    add(text, "grad_accum", pp_ * pick({1, 2, 3}));
    add(text, "checkpointing", pick({"none", "full"}));
    add(text, "loss", pick({"standard", "standard", "fused", "fused_linear"}));
    add(text, "optimizer", offloads_optimizer_ ? "adamw" : pick({"adamw", "muon"}));
    const char* part = pick({"", "", "lora: {rank: 8}", "trainable: {last_layers: 1}",
                             "lora: {rank: 8, modules_to_save: [lm_head]}"});
    if (*part != 0) text += fmt::format(", {}", part);
    if (one_in(5)) add(text, "eval", fmt::format("{{samples: {}}}", 2 * world_));
    const std::string objective =
        pp_ > 1 ? "pairwise" : pick({"dpo", "dpo", "pairwise", "distill", "grpo", "grpo", "sft"});
    add(text, "objective", objective);
    if (objective == "dpo" || objective == "grpo")
      add(text, "reference", pick({"auto", "copy", "none"}));
    if (objective == "distill")
      add(text, "teacher",
          "{model_type: llama, hidden_size: 512, num_attention_heads: 8, num_hidden_layers: 2, "
          "intermediate_size: 1024, vocab_size: 4099}");
    if (objective == "grpo" || (objective == "distill" && one_in(2))) {
      const char* engine =
          model_parallel_ ? "server" : pick({"transformers", has_vllm_ ? "vllm" : "server"});
      add(text, "rollout",
          fmt::format("{{prompt_len: 100, engine: {}, sleep: {}}}", engine, flag()));
    }
    return text;
  }

  std::mt19937_64 random_;
  bool model_parallel_;
  std::string model_;
  int world_ = 1, least_world_ = 1, pp_ = 1;
  bool experts_ = false, offloads_optimizer_ = false, has_objective_ = false, has_vllm_ = true;
};

}  // namespace shardsim::test
