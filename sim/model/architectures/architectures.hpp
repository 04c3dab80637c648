// One builder for each `model_type`. Defaults and code follow transformers 5.17: the files
// configuration_NAME.py and modeling_NAME.py under models/NAME.
#pragma once

#include <memory>

#include "sim/model/config.hpp"
#include "sim/model/net.hpp"

namespace shardsim::model {

using Builder = std::unique_ptr<Net>(const Scope& root, const Config& config);

// Llama's relatives, which fill in a `Decoder`.
Builder build_llama, build_mistral, build_mixtral, build_phi3;
Builder build_qwen2, build_qwen3, build_qwen3_moe;
Builder build_gemma, build_gemma2, build_gemma3;
Builder build_deepseek_v2, build_deepseek_v3;

// Those with a forward of their own.
Builder build_gpt2, build_gpt_bigcode, build_gptj, build_gpt_neox, build_phi, build_opt;
Builder build_bloom, build_falcon, build_mpt;
Builder build_bert, build_roberta, build_t5, build_vit;

}  // namespace shardsim::model
