// Chooses the builder for a model's document.
#include <algorithm>
#include <array>

#include "sim/base/text.hpp"
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/config_checks.hpp"
#include "sim/model/layer_graph/layer_graph.hpp"

namespace shardsim::model {
namespace {

/// What only some architectures have.
struct Supports {
  bool liger = false;  ///< transformers' `use_liger_kernel` replaces its modules.
  bool masked_lm = false;
  bool encoder_decoder = false;
  bool pipelines = true;  ///< False where layers pass on more than one tensor with a gradient.
};

struct Architecture {
  std::string_view name;  ///< The config's `model_type`.
  Builder* build;
  Supports supports;
};

constexpr auto architectures = std::to_array<Architecture>({
    {"bert", build_bert, {.masked_lm = true}},
    {"bloom", build_bloom},
    {"deepseek_v2", build_deepseek_v2},
    {"deepseek_v3", build_deepseek_v3},
    {"falcon", build_falcon},
    {"gemma", build_gemma, {.liger = true}},
    {"gemma2", build_gemma2, {.liger = true}},
    {"gemma3", build_gemma3, {.liger = true}},
    {"gpt2", build_gpt2},
    {"gpt_bigcode", build_gpt_bigcode},
    {"gpt_neox", build_gpt_neox},
    {"gptj", build_gptj},
    {"llama", build_llama, {.liger = true}},
    {"mistral", build_mistral, {.liger = true}},
    {"mixtral", build_mixtral, {.liger = true}},
    {"mpt", build_mpt},
    {"opt", build_opt},
    {"phi", build_phi},
    {"phi3", build_phi3, {.liger = true}},
    {"qwen2", build_qwen2, {.liger = true}},
    {"qwen3", build_qwen3, {.liger = true}},
    {"qwen3_moe", build_qwen3_moe, {.liger = true}},
    {"roberta", build_roberta, {.masked_lm = true}},
    {"t5", build_t5, {.encoder_decoder = true, .pipelines = false}},
    {"vit", build_vit},
});

/// Other values of `model_type` for the same layers.
constexpr auto spellings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"gemma3_text", "gemma3"},
    {"RefinedWeb", "falcon"},
    {"RefinedWebModel", "falcon"},
    {"xlm-roberta", "roberta"},
});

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

std::string not_built_in(const std::string& written) {
  std::vector<std::string_view> names;
  names.reserve(architectures.size());
  for (const Architecture& architecture : architectures) names.push_back(architecture.name);
  std::string_view nearest = nearest_name(written, names);
  // Another generation is another architecture.
  if (same_name(without_digits(nearest), without_digits(written))) nearest = {};
  return fmt::format("{} is not a built-in architecture{}, so it has to be traced",
                     excerpt(written),
                     nearest.empty() ? "" : fmt::format(" (did you mean '{}'?)", nearest));
}

/// The `text_config` of a multimodal model. It inherits the keys that transformers reads from the
/// outer config.
Value language_model(const Value& document, Facts& facts) {
  Value text = with_plain_keys(document.at("text_config"));
  for (const char* key : {"model_type", "tie_word_embeddings", "num_labels", "id2label"}) {
    const Value* outer = document.find(key);
    if (outer != nullptr && text.find(key) == nullptr) text = text.with(key, *outer);
  }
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
  return text;
}

}  // namespace

Value why_not_built_in(const Value& written) {
  const Value document = with_plain_keys(written);
  const Value type =
      document.find("model_type") ? document.at("model_type") : document.get("_class_name");
  if (type.is_null() || find_architecture(type) ||
      find_architecture(document.get("text_config.model_type")))
    return {};
  return Value::text(not_built_in(type.as_text()), type.where());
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
  Value settings = document;
  if (const Value* text = document.find("text_config"); text != nullptr && !text->is_null()) {
    warn_about_unmodelled(Config(document), facts);
    settings = language_model(document, facts);
  }
  const Value& type = settings.at("model_type");
  if (!find_architecture(type)) throw InputError(type.where(), "{}", not_built_in(type.as_text()));
  const Architecture& architecture = *find_architecture(type);
  const Config config(settings);

  warn_about_unmodelled(config, facts);
  facts.architecture = architecture.name;
  facts.has_liger_kernels = architecture.supports.liger;
  root.blueprint().can_pipeline = architecture.supports.pipelines;
  std::unique_ptr<Net> net = architecture.build(root, config);
  check_unread(settings, config, facts);
  if (root.workload().head == Head::usual) warn_about_class(document, facts);
  warn_about_workload(root.workload(), architecture.supports, facts);
  return net;
}

}  // namespace shardsim::model
