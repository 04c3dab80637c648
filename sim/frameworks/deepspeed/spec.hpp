// The parts that DeepSpeed's spec is put together from.
#pragma once

#include "sim/frameworks/common.hpp"

namespace shardsim::frameworks {

std::unique_ptr<FrameworkHooks> wrap_zero(PipelineStage& stage);
std::unique_ptr<FrameworkHooks> wrap_zero3(PipelineStage& stage);
std::unique_ptr<FrameworkHooks> wrap_bf16_optimizer(PipelineStage& stage);

/// Whether DeepSpeed replaces ZeRO's optimizer with its BF16_Optimizer.
bool takes_bf16_optimizer(const PipelineStage& stage);

void declare_deepspeed_keys(Strategy& s, bool chosen, KeyVisitor& key);

std::vector<OfferedLayout> deepspeed_layouts(const LayoutQuery& query);
std::optional<OfferedLayout> deepspeed_split_layout(const LayoutQuery& query, ParallelLayout sizes);
std::vector<Remedy> deepspeed_remedies(const Scenario& scenario, const Platform& platform);

}  // namespace shardsim::frameworks
