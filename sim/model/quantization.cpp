#include "sim/model/quantization.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/model/config.hpp"

namespace shardsim::model {
namespace {

/// QLoRA's double quantisation (Dettmers et al. 2023): a one-byte scale for each block of 4-bit
/// weights, and an fp32 scale for each block of those.
constexpr Count nf4_block = 64, nf4_scale_block = 256;
/// DeepSeek-V3's FP8 has an fp32 scale for each 128 x 128 weights. OCP's MXFP4 has a byte for 32.
constexpr Count fp8_block = 128 * 128, mxfp4_block = 32;

void read_integer_weights(Quantization& stored, const Config& settings, const Config::Key& bits) {
  stored.kind = Quantize::int4;
  stored.bits = std::min<Count>(settings.count(bits, stored.bits), 8);
  stored.group =
      std::max<Count>(settings.count({"group_size", "q_group_size"}, stored.group, -1), 0);
}

/// compressed-tensors describes its weights in `config_groups`.
void read_compressed(Quantization& stored, const Config& settings) {
  const Value* groups = settings.find("config_groups");
  if (groups == nullptr || groups->entries().empty()) return;
  const Config weights = Config(groups->entries().front().second).section("weights");
  if (weights.text("type", "") == "int")
    read_integer_weights(stored, weights, "num_bits");
  else if (weights.count("num_bits", 1) == 8)
    stored.kind = Quantize::fp8;
}

/// Whether the pieces between the stars occur in turn, the last one ending at a dot or the end.
bool names_part_of(std::string_view pattern, std::string_view module) {
  std::size_t at = 0;
  for (const std::string_view piece : shardsim::split(pattern, '*')) {
    at = module.find(piece, at);
    if (at == std::string_view::npos) return false;
    at += piece.size();
  }
  return at == module.size() || module[at] == '.' || pattern.ends_with('*');
}

}  // namespace

Quantization stored_quantization(const Value& config) {
  Quantization stored;
  const Value described = config.get("quantization_config");
  if (described.is_null() || described.entries().empty()) return stored;
  const Config settings(described);
  const std::string method = lower_case(settings.text("quant_method", "bitsandbytes"));
  if (method == "gptq" || method == "awq" || method == "auto-round")
    read_integer_weights(stored, settings, {"bits", "w_bit"});
  else if (method == "fp8" || method == "fbgemm_fp8")
    stored.kind = Quantize::fp8;
  else if (method == "mxfp4")
    stored.kind = Quantize::mxfp4;
  else if (method == "compressed-tensors")
    read_compressed(stored, settings);
  else if (method == "bitsandbytes" && settings.flag({"load_in_4bit", "_load_in_4bit"}, false))
    stored.kind = Quantize::nf4;
  else if (method == "bitsandbytes" && settings.flag({"load_in_8bit", "_load_in_8bit"}, false))
    stored.kind = Quantize::int8;
  if (stored.kind == Quantize::none) stored.unknown_method = settings.text("quant_method", "none");

  if (const Value* names =
          settings.find({"modules_to_not_convert", "llm_int8_skip_modules", "ignore"}))
    for (const Value& name : names->items()) stored.skipped.push_back(name.as_text());
  return stored;
}

Quantization quantization_of(const Scenario& scenario) {
  const Quantize wanted = scenario.workload.quantize;
  if (wanted == Quantize::none) return {};
  const Quantization stored = stored_quantization(scenario.model.document);
  return stored.kind == wanted ? stored : Quantization{.kind = wanted};
}

// bitsandbytes converts every linear layer as it loads. The others were made for the language
// model.
bool Quantization::covers(std::string_view module, bool is_expert, bool in_tower) const {
  const bool as_it_loads = kind == Quantize::nf4 || kind == Quantize::int8;
  if (kind == Quantize::none || (in_tower && !as_it_loads) ||
      (kind == Quantize::mxfp4 && !is_expert))
    return false;
  return std::ranges::none_of(skipped,
                              [&](const std::string& name) { return names_part_of(name, module); });
}

Count Quantization::stored_bits() const {
  return kind == Quantize::int4 ? bits : kind == Quantize::int8 || kind == Quantize::fp8 ? 8 : 4;
}

void Quantization::pack(Parameter& weight, Count depth, const Behaviours& behaviours) const {
  const Count elements = weight.elements;
  weight.trainable = false;
  weight.quantized_bytes = ceil_div(elements * stored_bits(), 8);
  if (kind == Quantize::int8) {
    weight.quantization_state = size_of(Dtype::fp32) * elements / depth;
  } else if (kind == Quantize::nf4) {
    const Count blocks = ceil_div(elements, nf4_block);
    const Bytes scales = blocks + size_of(Dtype::fp32) * ceil_div(blocks, nf4_scale_block);
    // torchao's NF4Tensor holds its scales; bitsandbytes keeps them outside the weight.
    (behaviours.scales_inside_quantized_weight ? weight.quantized_bytes
                                               : weight.quantization_state) += scales;
  } else if (kind == Quantize::int4) {  // Each group has an fp16 scale and a packed zero point.
    const Count groups = ceil_div(elements, group > 0 ? group : depth);
    weight.quantization_state = groups * size_of(Dtype::fp16) + ceil_div(groups * bits, 8);
  } else {
    weight.quantized_bytes += kind == Quantize::fp8
                                  ? size_of(Dtype::fp32) * ceil_div(elements, fp8_block)
                                  : ceil_div(elements, mxfp4_block);
  }
}

}  // namespace shardsim::model
