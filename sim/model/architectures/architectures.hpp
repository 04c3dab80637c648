// One function for each `model_type`. Defaults and code follow transformers 5: the files
// configuration_NAME.py and modeling_NAME.py under models/NAME.
#pragma once

#include <memory>

#include "sim/model/nn/decoder.hpp"

namespace shardsim::model {

// Llama's relatives fill in a `Decoder`.
using DecoderReader = Decoder(const Config& config);
DecoderReader read_llama, read_llama4, read_mistral, read_ministral3, read_mixtral, read_phi3;
DecoderReader read_qwen2, read_qwen2_moe, read_qwen2_vl, read_qwen3, read_qwen3_moe, read_qwen3_vl;
DecoderReader read_qwen3_vl_moe, read_qwen3_next, read_qwen3_5, read_qwen3_5_moe;
DecoderReader read_gemma, read_gemma2, read_gemma3, read_gemma4, read_gemma4_unified;
DecoderReader read_deepseek_v2, read_deepseek_v3, read_glm, read_glm4, read_glm4_moe, read_gpt_oss;
DecoderReader read_olmo2, read_olmo3, read_smollm3, read_granite, read_granitemoehybrid;
DecoderReader read_nemotron_h;

// Others have a forward of their own.
using Builder = std::unique_ptr<Net>(const Scope& root, const Config& config);
Builder build_gpt2, build_gpt_bigcode, build_gptj, build_gpt_neox, build_phi, build_opt;
Builder build_bloom, build_falcon, build_mpt;
Builder build_bert, build_roberta, build_modernbert, build_deberta, build_t5, build_vit;

}  // namespace shardsim::model
