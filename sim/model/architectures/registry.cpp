// Chooses the builder for a model's document.
#include <algorithm>
#include <array>
#include <variant>

#include "sim/base/text.hpp"
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/config_checks.hpp"
#include "sim/model/architectures/keys.hpp"
#include "sim/model/layer_graph/layer_graph.hpp"
#include "sim/model/towers/towers.hpp"

namespace shardsim::model {
namespace {

/// What only some architectures have.
struct Supports {
  bool liger = false;  ///< transformers' `use_liger_kernel` replaces its modules.
  bool sdpa = true;
  bool masked_lm = false;
  bool encoder_decoder = false;
  bool pipelines = true;  ///< False where layers pass on more than one tensor with a gradient.
};

struct Architecture {
  std::string_view name;  ///< The config's `model_type`.
  std::variant<DecoderReader*, Builder*> build;
  Supports supports;
};

constexpr auto architectures = std::to_array<Architecture>({
    {"bert", build_bert, {.masked_lm = true}},
    {"bloom", build_bloom},
    {"deberta-v2", build_deberta, {.masked_lm = true}},
    {"deepseek_v2", read_deepseek_v2},
    {"deepseek_v3", read_deepseek_v3},
    {"falcon", build_falcon},
    {"gemma", read_gemma, {.liger = true}},
    {"gemma2", read_gemma2, {.liger = true}},
    {"gemma3", read_gemma3, {.liger = true}},
    {"gemma4", read_gemma4},
    {"gemma4_unified", read_gemma4_unified},
    {"glm", read_glm},
    {"glm4", read_glm4, {.liger = true}},
    {"glm4_moe", read_glm4_moe},
    {"gpt2", build_gpt2},
    {"gpt_bigcode", build_gpt_bigcode},
    {"gpt_neox", build_gpt_neox},
    {"gpt_oss", read_gpt_oss, {.sdpa = false}},
    {"gptj", build_gptj},
    {"granite", read_granite, {.liger = true}},
    {"granitemoehybrid", read_granitemoehybrid},
    {"llama", read_llama, {.liger = true}},
    {"llama4", read_llama4, {.liger = true}},
    {"ministral3", read_ministral3},
    {"mistral", read_mistral, {.liger = true}},
    {"mixtral", read_mixtral, {.liger = true}},
    {"modernbert", build_modernbert, {.masked_lm = true}},
    {"mpt", build_mpt},
    {"nemotron_h", read_nemotron_h},
    {"olmo2", read_olmo2, {.liger = true}},
    {"olmo3", read_olmo3, {.liger = true}},
    {"opt", build_opt},
    {"phi", build_phi},
    {"phi3", read_phi3, {.liger = true}},
    {"qwen2", read_qwen2, {.liger = true}},
    {"qwen2_moe", read_qwen2_moe},
    {"qwen2_vl", read_qwen2_vl, {.liger = true}},
    {"qwen3", read_qwen3, {.liger = true}},
    {"qwen3_5", read_qwen3_5},
    {"qwen3_5_moe", read_qwen3_5_moe},
    {"qwen3_moe", read_qwen3_moe, {.liger = true}},
    {"qwen3_next", read_qwen3_next, {.liger = true}},
    {"qwen3_vl", read_qwen3_vl, {.liger = true}},
    {"qwen3_vl_moe", read_qwen3_vl_moe, {.liger = true}},
    {"roberta", build_roberta, {.masked_lm = true}},
    {"smollm3", read_smollm3, {.liger = true}},
    {"t5", build_t5, {.encoder_decoder = true, .pipelines = false}},
    {"vit", build_vit},
});

/// Other values of `model_type` for the same layers.
constexpr auto spellings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"gemma3_text", "gemma3"},
    {"gemma4_text", "gemma4"},
    {"gemma4_unified_text", "gemma4_unified"},
    {"kimi_k2", "deepseek_v3"},
    {"llama4_text", "llama4"},
    {"qwen2_5_vl", "qwen2_vl"},
    {"qwen2_5_vl_text", "qwen2_vl"},
    {"qwen2_vl_text", "qwen2_vl"},
    {"qwen3_5_moe_text", "qwen3_5_moe"},
    {"qwen3_5_text", "qwen3_5"},
    {"qwen3_vl_moe_text", "qwen3_vl_moe"},
    {"qwen3_vl_text", "qwen3_vl"},
    {"RefinedWeb", "falcon"},
    {"RefinedWebModel", "falcon"},
    {"xlm-roberta", "roberta"},
});

/// A vision-language model: a tower in front of the decoder that `text_config` describes.
struct Multimodal {
  std::string_view name;
  TowerBuilder* build;
  std::string_view text_type;  ///< Where `text_config` names none.
  bool tied = false;           ///< The outer config's default.
  bool text_ties = false;      ///< `text_config` can tie them too.
};

constexpr auto multimodal = std::to_array<Multimodal>({
    {"gemma3", build_gemma3_tower, "gemma3", true},
    {"gemma4", build_gemma4_tower, "gemma4", true},
    {"gemma4_unified", build_gemma4_unified_tower, "gemma4_unified", true},
    {"llama4", build_llama4_tower, "llama4", false, true},
    {"llava", build_llava_tower, "llama", false, true},
    {"mistral3", build_mistral3_tower, "mistral", true},
    {"qwen2_5_vl", build_qwen2_5_vl_tower, "qwen2_vl", false, true},
    {"qwen2_vl", build_qwen2_vl_tower, "qwen2_vl", false, true},
    {"qwen3_5", build_qwen3_5_tower, "qwen3_5"},
    {"qwen3_5_moe", build_qwen3_5_tower, "qwen3_5_moe"},
    {"qwen3_vl", build_qwen3_vl_tower, "qwen3_vl"},
    {"qwen3_vl_moe", build_qwen3_vl_tower, "qwen3_vl_moe"},
});

/// A config with neither part is taken for the language model alone.
const Multimodal* find_multimodal(const Value& document) {
  const Value type = document.get("model_type");
  if (type.is_null() ||
      (document.get("text_config").is_null() && document.get("vision_config").is_null()))
    return nullptr;
  const auto* found = std::ranges::find_if(
      multimodal, [&](const Multimodal& row) { return same_name(row.name, type.as_text()); });
  return found != multimodal.end() ? found : nullptr;
}

/// Warns of workload keys that the architecture does not support.
void warn_about_workload(const Workload& workload, const Supports& supports, Facts& facts) {
  if (workload.target_len && !supports.encoder_decoder)
    facts.warnings.emplace_back(
        "workload.target_len has no effect: the model is no encoder-decoder");
  if (facts.head == Head::masked_lm && !supports.masked_lm)
    facts.warnings.emplace_back(
        "workload.head: the model has no masked_lm head; its language-model head stands in");
}

std::string without_digits(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char c) { return c >= '0' && c <= '9'; });
  return letters;
}

const Architecture* find_architecture(const Value& type) {
  if (type.is_null()) return nullptr;
  const std::string written = type.as_text();
  std::string_view name = written;
  for (const auto& [spelling, usual] : spellings)
    if (same_name(spelling, name)) name = usual;
  for (const Architecture& architecture : architectures)
    if (same_name(architecture.name, name)) return &architecture;
  return nullptr;
}

/// A config that transformers saved, which names its class, has no typing mistake.
std::string not_built_in(const std::string& written, const Value& document) {
  std::vector<std::string_view> names;
  names.reserve(architectures.size());
  for (const Architecture& architecture : architectures) names.push_back(architecture.name);
  std::string_view nearest = nearest_name(written, names);
  // Another generation is another architecture, and so is a name with something added.
  if (same_name(without_digits(nearest), without_digits(written)) ||
      lower_case(written).find(nearest) != std::string::npos || document.find("architectures"))
    nearest = {};
  return fmt::format("{}{} is not a built-in architecture{}, so it has to be traced",
                     document.find("_class_name") ? "the diffusers model " : "", excerpt(written),
                     nearest.empty() ? "" : fmt::format(" (did you mean '{}'?)", nearest));
}

/// The `text_config` of a multimodal model, with the keys that transformers reads from the outer
/// config. Qwen2-VL's older configs have all of its keys there.
Value language_model(const Value& document, const Multimodal* kind) {
  const bool nested = !document.get("text_config").is_null();
  Value text = nested ? with_plain_keys(document.at("text_config")) : document;
  if (kind != nullptr && (text.get("model_type").is_null() || !nested))
    text = text.with("model_type",
                     Value::text(std::string(kind->text_type), document.at("model_type").where()));
  for (const char* key : {"model_type", "tie_word_embeddings", "num_labels", "id2label"}) {
    const Value* outer = document.find(key);
    if (outer != nullptr && text.find(key) == nullptr) text = text.with(key, *outer);
  }
  return text;
}

void warn_about_towers(const Value& document, Facts& facts) {
  std::vector<std::string_view> towers;
  for (const auto& [key, value] : document.entries()) {
    if (value.is_map() && key.ends_with("_config") && key != "text_config" &&
        key != "quantization_config")
      towers.push_back(key);
  }
  facts.warnings.push_back(fmt::format(
      "only the language model (text_config) is simulated: the weights and activations of {} and "
      "of the projector are left out",
      towers.empty() ? "the other encoders" : joined(towers)));
}

std::unique_ptr<Net> build_with_tower(const Scope& root, const Multimodal& kind,
                                      const Value& document, Decoder decoder) {
  const Config outer(document);
  root.facts().architecture = kind.name;
  decoder.tied = outer.flag("tie_word_embeddings", kind.tied) || (kind.text_ties && decoder.tied);
  std::unique_ptr<Tower> tower = kind.build(root, outer, decoder.hidden);
  if (!root.workload().images) root.leave_unused(ParamId{});
  if (outer.find("text_config") != nullptr) warn_about_outer_keys(document, outer, root.facts());
  return build_decoder(root, decoder, std::move(tower));
}

}  // namespace

Value why_not_built_in(const Value& written) {
  const Value document = with_plain_keys(written);
  const Value type =
      document.find("model_type") ? document.at("model_type") : document.get("_class_name");
  if (type.is_null() || find_architecture(type) || find_multimodal(document) ||
      find_architecture(document.get("text_config.model_type")))
    return {};
  return Value::text(not_built_in(type.as_text(), document), type.where());
}

std::unique_ptr<Net> build_net(const Scope& root, const Value& written) {
  Facts& facts = root.facts();
  const Value document = with_plain_keys(written);
  if (document.find("model_type") == nullptr) {
    if (document.find("layers") == nullptr)
      throw InputError(document.where(),
                       "a model needs `model_type` (a Hugging Face config) or `layers` (a layer "
                       "graph, docs/layer-graphs.md)");
    facts.architecture = "layer graph";
    warn_about_workload(root.workload(), {}, facts);
    return build_layer_graph(root, written);
  }
  const Multimodal* with_tower = find_multimodal(document);
  const bool nested = !document.get("text_config").is_null();
  if (nested) warn_about_unmodelled(Config(document), facts);
  if (nested && with_tower == nullptr) warn_about_towers(document, facts);
  const Value settings =
      nested || with_tower != nullptr ? language_model(document, with_tower) : document;
  const Value& type = settings.at("model_type");
  if (!find_architecture(type))
    throw InputError(type.where(), "{}", not_built_in(type.as_text(), document));
  const Architecture& architecture = *find_architecture(type);
  const Config config(settings);

  warn_about_unmodelled(config, facts);
  facts.architecture = architecture.name;
  facts.decoder_only = !architecture.supports.encoder_decoder;
  facts.has_liger_kernels = architecture.supports.liger;
  root.blueprint().can_pipeline = architecture.supports.pipelines;
  if (!architecture.supports.sdpa) fall_back_to_eager(root, true);
  std::unique_ptr<Net> net;
  if (const auto* read = std::get_if<DecoderReader*>(&architecture.build)) {
    net = with_tower != nullptr ? build_with_tower(root, *with_tower, document, (*read)(config))
                                : build_decoder(root, (*read)(config));
  } else {
    if (with_tower != nullptr) warn_about_towers(document, facts);
    net = std::get<Builder*>(architecture.build)(root, config);
  }
  check_unread(settings, config, facts);
  if (root.workload().head == Head::usual) warn_about_class(document, facts);
  warn_about_workload(root.workload(), architecture.supports, facts);
  return net;
}

}  // namespace shardsim::model
