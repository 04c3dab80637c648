// Hugging Face Trainer's arguments, and the tools that are built on them.
//
// Such a tool's table extends Trainer's, and a TrainerTool holds the differences that are code:
//
//   import_trainer({.half_weights = TrainerTool::HalfWeights::always}, launch, options, into);
#pragma once

#include "sim/import/importer.hpp"

namespace shardsim::importers {

/// The values that members have here are those of Trainer and TRL.
struct TrainerTool {
  enum class HalfWeights : std::uint8_t { never, under_lora, always };

  /// A LoRA rank with no switch beside it turns LoRA on.
  bool rank_implies_lora = true;
  /// When it leaves the weights in 16 bits although no argument gives their dtype.
  HalfWeights half_weights = HalfWeights::never;

  // Each of these may be null.
  /// The DeepSpeed configuration that it has under this name, or null.
  Value (*deepspeed_named)(const Value& name) = nullptr;
  /// Rewrites its own ways of asking for FSDP as Trainer's `fsdp` and `fsdp_config`.
  void (*rewrite_fsdp)(Value& fsdp, Value& config) = nullptr;
};

void import_trainer(const TrainerTool& tool, const Launch& launch, ForeignKeys& arguments,
                    Translation& into);

}  // namespace shardsim::importers
