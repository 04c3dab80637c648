// Chooses the builder for a model's document, and says what of the document it leaves out.
#include <algorithm>
#include <array>

#include "sim/base/text.hpp"
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/layers/layer_graph.hpp"

namespace shardsim::model {
namespace {

struct Architecture {
  std::string_view name;
  Builder* build;
};

constexpr auto architectures = std::to_array<Architecture>({
    {"bert", build_bert},
    {"bloom", build_bloom},
    {"deepseek_v2", build_deepseek_v2},
    {"deepseek_v3", build_deepseek_v3},
    {"falcon", build_falcon},
    {"gemma", build_gemma},
    {"gemma2", build_gemma2},
    {"gemma3", build_gemma3},
    {"gpt2", build_gpt2},
    {"gpt_bigcode", build_gpt_bigcode},
    {"gpt_neox", build_gpt_neox},
    {"gptj", build_gptj},
    {"llama", build_llama},
    {"mistral", build_mistral},
    {"mixtral", build_mixtral},
    {"mpt", build_mpt},
    {"opt", build_opt},
    {"phi", build_phi},
    {"phi3", build_phi3},
    {"qwen2", build_qwen2},
    {"qwen3", build_qwen3},
    {"qwen3_moe", build_qwen3_moe},
    {"roberta", build_roberta},
    {"t5", build_t5},
    {"vit", build_vit},
});

/// Other values of `model_type` for the same layers.
constexpr auto spellings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"gemma3_text", "gemma3"},
    {"RefinedWeb", "falcon"},
    {"RefinedWebModel", "falcon"},
    {"xlm-roberta", "roberta"},
});

/// Keys that change memory or time when they are switched on, and what happens instead.
constexpr auto unmodelled = std::to_array<std::pair<const char*, std::string_view>>({
    {"quantization_config", "weights follow workload.precision and workload.quantize"},
    {"gradient_checkpointing", "set workload.checkpointing instead"},
    {"add_cross_attention", "the layers have self-attention only"},
    {"use_bidirectional_attention", "attention stays causal"},
    {"output_attentions", "attention weights are not collected"},
    {"output_hidden_states", "hidden states are not collected"},
    {"output_router_logits", "the load-balancing loss is left out"},
    {"router_jitter_noise", "the router's input gets no noise"},
    {"num_nextn_predict_layers", "multi-token prediction is left out, as transformers leaves it"},
    {"layerdrop", "every layer runs"},
    {"chunk_size_feed_forward", "the MLP takes the whole sequence at once"},
    {"slow_but_exact", "projections are not computed in slices"},
    {"pruned_heads", "every head runs"},
});

bool switched_on(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::map:
      return !value.entries().empty();
    case Value::Kind::list:
      return !value.items().empty();
    case Value::Kind::integer:
    case Value::Kind::real:
      return value.as_real(-1e18, 1e18) != 0;
    default:
      return value.as_bool();
  }
}

void warn_about_unmodelled(const Config& config, Facts& facts) {
  for (const auto& [key, instead] : unmodelled) {
    const Value* value = config.find(key);
    if (value != nullptr && switched_on(*value))
      facts.warnings.push_back(fmt::format("the model's {} is not modelled: {}", key, instead));
  }
}

/// Sizes under the names that one architecture or another has for them.
constexpr auto size_keys = std::to_array<std::string_view>({"num_hidden_layers",
                                                            "num_layers",
                                                            "n_layer",
                                                            "n_layers",
                                                            "hidden_size",
                                                            "n_embd",
                                                            "d_model",
                                                            "num_attention_heads",
                                                            "num_heads",
                                                            "n_head",
                                                            "n_heads",
                                                            "num_key_value_heads",
                                                            "num_kv_heads",
                                                            "intermediate_size",
                                                            "ffn_dim",
                                                            "ffn_hidden_size",
                                                            "d_ff",
                                                            "n_inner",
                                                            "num_experts",
                                                            "num_local_experts"});

/// A config.json is full of keys that cannot matter. A size may, as may a key added over the file.
void warn_about_unread(const Value& settings, const Config& config, Facts& facts) {
  const auto source = [](const Value& value) {
    return value.where().source ? std::string_view(*value.where().source) : "";
  };
  const auto respelt = [&](const Value& size) {  // Some files give a size under two names.
    return std::ranges::any_of(settings.entries(), [&](const auto& other) {
      return other.second == size && config.was_read(other.first);
    });
  };
  const std::string_view file = source(settings.at("model_type"));
  for (const auto& [key, value] : settings.entries()) {
    if (value.is_null() || key == "model_type" || key == "name" || key == "_name_or_path" ||
        config.was_read(key))
      continue;

    if (source(value) != file || (std::ranges::count(size_keys, key) > 0 && !respelt(value)))
      facts.warnings.push_back(
          fmt::format("the model's {} has no effect on the memory or time of {}; check its name "
                      "against that architecture's config.json",
                      excerpt(key), facts.architecture));
  }
}

/// Of the workload's keys that only some architectures have. `build` is null for a layer graph.
void warn_about_workload(const Workload& workload, Builder* build, Facts& facts) {
  if (workload.target_len && build != build_t5)
    facts.warnings.emplace_back(
        "workload.target_len has no effect: the model is no encoder-decoder");
  if (facts.head == Head::masked_lm && build != build_bert && build != build_roberta)
    facts.warnings.emplace_back(
        "workload.head: the model has no masked_lm head; its language-model head stands in");
}

const Architecture& find_architecture(const Value& type) {
  const std::string written = type.as_text();
  std::string_view name = written;
  for (const auto& [spelling, usual] : spellings)
    if (same_name(spelling, name)) name = usual;
  std::vector<std::string_view> names;
  for (const Architecture& architecture : architectures) {
    if (same_name(architecture.name, name)) return architecture;
    names.push_back(architecture.name);
  }
  const std::string_view nearest = nearest_name(written, names);
  throw InputError(type.where(),
                   "{} is not a supported model_type{}; these are: {}. Describe any other model as "
                   "a layer graph (docs/layer-graphs.md)",
                   excerpt(written),
                   nearest.empty() ? "" : fmt::format(" (did you mean '{}'?)", nearest),
                   joined(names));
}

/// The `text_config` of a multimodal model. It inherits the keys that transformers reads from the
/// outer config.
Value language_model(const Value& document, Facts& facts) {
  Value text = document.at("text_config");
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

std::unique_ptr<Network> build_network(const Scope& root, const Value& document) {
  Facts& facts = root.facts();
  if (document.find("model_type") == nullptr) {
    if (document.find("layers") == nullptr)
      throw InputError(document.where(),
                       "a model needs `model_type` (a Hugging Face config) or `layers` (a layer "
                       "graph, docs/layer-graphs.md)");
    facts.architecture = "layer graph";
    warn_about_workload(root.workload(), nullptr, facts);
    return build_layer_graph(root, document);
  }
  Value settings = document;
  if (const Value* text = document.find("text_config"); text != nullptr && !text->is_null()) {
    warn_about_unmodelled(Config(document), facts);
    settings = language_model(document, facts);
  }
  const Architecture& architecture = find_architecture(settings.at("model_type"));
  const Config config(settings);

  warn_about_unmodelled(config, facts);
  facts.architecture = architecture.name;
  std::unique_ptr<Network> network = architecture.build(root, config);
  warn_about_unread(settings, config, facts);
  warn_about_workload(root.workload(), architecture.build, facts);
  return network;
}

}  // namespace shardsim::model
