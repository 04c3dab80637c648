// Hugging Face Trainer's arguments, and the tools that are built on them.
//
// Such a tool is a TrainerTool that lists where it differs from Trainer:
//
//   const TrainerTool tool{.name = "my-tool", .defaults = {{keys::seq_len, "2048"}}};
//   import_trainer(tool, launch, arguments, into);
#pragma once

#include <utility>
#include <vector>

#include "sim/import/launchers/launch.hpp"
#include "sim/import/translation.hpp"

namespace shardsim::importers {

/// The values that members have here are those of Trainer and TRL.
struct TrainerTool {
  enum class HalfWeights : std::uint8_t { never, under_lora, always };
  /// When adapters are trained although no argument switches them on.
  enum class ImpliedLora : std::uint8_t { never, by_rank, always };

  std::string_view name = "TRL";
  std::string_view trainer = "transformers";  ///< Its value of `software.trainer`.
  /// Scenario keys, and their values where no argument gives one.
  std::vector<std::pair<std::string_view, std::string_view>> defaults;
  /// Its own names for `model_name_or_path` and for `optim`.
  std::vector<std::string_view> model_arguments, optimizer_arguments;
  std::string_view eval_batch = "8";
  ImpliedLora implied_lora = ImpliedLora::by_rank;
  std::string_view lora_rank = "16", lora_dropout = "0.05";
  Count prompt_length = 512, completion_length = 256;
  std::string_view vllm_share = "0.3";
  /// Without `bf16`, it takes bf16 where the GPU has it, and otherwise fp16.
  bool chooses_half = false;
  /// When it leaves the weights in 16 bits although no argument gives their dtype.
  HalfWeights half_weights = HalfWeights::never;

  // Each of these may be null.
  /// Assumes the defaults that depend on other arguments.
  void (*assume)(const Value& given, ForeignKeys& arguments, const Where& fallback,
                 Translation& into) = nullptr;
  /// The DeepSpeed configuration that it has under this name, or null.
  Value (*deepspeed_named)(const Value& name) = nullptr;
  /// Rewrites its own ways of asking for FSDP as Trainer's `fsdp` and `fsdp_config`.
  void (*rewrite_fsdp)(Value& fsdp, Value& config) = nullptr;
  /// Whether a `fsdp_config` that gives no version means FSDP1.
  bool (*means_fsdp1)(const Value& config) = nullptr;
};

void import_trainer(const TrainerTool& tool, const Launch& launch, const Value& given,
                    Translation& into);

}  // namespace shardsim::importers
