#include "sim/model/architectures/config_checks.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::model {
namespace {

/// Keys that change memory or time when they are switched on, and what happens instead.
constexpr auto unmodelled = std::to_array<std::pair<const char*, std::string_view>>({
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
    {"sparse_prediction", "every token is predicted"},
    {"mtp_num_hidden_layers", "multi-token prediction is left out, as transformers leaves it"},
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
    default:  // Gemma 4's "vision", for attention among an image's tokens, is modelled.
      return value.as_text() != "vision" && (value.as_text() == "all" || value.as_bool());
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

/// Further sizes, which some files carry for architectures that do not read them.
constexpr auto other_sizes = std::to_array<std::string_view>(
    {"vocab_size", "head_dim", "n_embed", "n_head_kv", "d_kv", "num_decoder_layers",
     "moe_intermediate_size", "num_experts_per_tok", "n_routed_experts"});

/// What people make the names of sizes from.
constexpr auto size_words = std::to_array<std::string_view>(
    {"n",          "d",         "num",   "size",   "dim",   "model",        "layer",
     "layers",     "blocks",    "depth", "hidden", "width", "embd",         "embed",
     "embedding",  "attention", "attn",  "head",   "heads", "kv",           "vocab",
     "vocabulary", "ff",        "ffn",   "mlp",    "inner", "intermediate", "experts"});

bool is_size_key(std::string_view key) {
  return std::ranges::count(size_keys, key) + std::ranges::count(other_sizes, key) > 0;
}

bool is_positive(const Value& value) {
  return !value.is_list() && !value.is_map() && parse_real(value.as_text()).value_or(0) >= 1;
}

bool is_named_like_size(std::string_view key) {
  return std::ranges::all_of(shardsim::split(key, '_'), [](std::string_view word) {
    return std::ranges::count(size_words, word) > 0;
  });
}

std::string_view source(const Value& value) {
  return value.where().source ? std::string_view(*value.where().source) : "";
}

/// The size that the architecture looked for in vain, and that `key` is a slip for; or empty.
std::string_view size_meant(std::string_view key, const Value& settings, const Config& config) {
  if (is_size_key(key)) return {};
  for (const auto& sizes : {std::span<const std::string_view>(size_keys),
                            std::span<const std::string_view>(other_sizes)}) {
    for (const std::string_view size : sizes) {
      if (is_slip_for(key, size) && config.was_read(size) && !settings.find(size)) return size;
    }
  }
  return {};
}

}  // namespace

Value with_plain_keys(const Value& document) {
  Value::Map entries;
  std::set<std::string> sizes;
  for (const auto& [written, value] : document.entries()) {
    std::string key = canonical_key(written);
    if (is_size_key(key) && !sizes.insert(key).second)
      throw InputError(value.where(), "duplicate key '{}'; keep one of the two", key);
    entries.emplace_back(std::move(key), value);
  }
  return Value::map(std::move(entries), document.where());
}

void warn_about_unmodelled(const Config& config, Facts& facts) {
  for (const auto& [key, instead] : unmodelled) {
    const Value* value = config.find(key);
    if (value != nullptr && switched_on(*value))
      facts.warnings.push_back(fmt::format("the model's {} is not modelled: {}", key, instead));
  }
}

void check_unread(const Value& settings, const Config& config, Facts& facts) {
  const auto respelt = [&](const Value& size) {  // Some files give a size under two names.
    return std::ranges::any_of(settings.entries(), [&](const auto& other) {
      return other.second == size && config.was_read(other.first);
    });
  };
  const std::string_view file = source(settings.at("model_type"));
  // What transformers wrote is full of keys that cannot matter, and holds no slips.
  const bool by_hand = settings.find("transformers_version") == nullptr;
  for (const auto& [key, value] : settings.entries()) {
    if (value.is_null() || key == "model_type" || key == "name" || key == "_name_or_path" ||
        key == "quantization_config" || key == "vision_config" || config.was_read(key))
      continue;
    const std::string_view meant = is_positive(value) ? size_meant(key, settings, config) : "";
    if (by_hand && !meant.empty())
      throw InputError(value.where(), "unknown key {}; did you mean '{}'?", excerpt(key), meant);
    const bool is_size = std::ranges::count(size_keys, key) > 0;
    const bool seems_size =
        by_hand && is_positive(value) && !is_size_key(key) && is_named_like_size(key);
    if (source(value) != file || !meant.empty() || seems_size || (is_size && !respelt(value)))
      facts.warnings.push_back(
          fmt::format("the model's {} has no effect on the memory or time of {}; check its name "
                      "against that architecture's config.json",
                      excerpt(key), facts.architecture));
  }
}

void warn_about_outer_keys(const Value& document, const Config& outer, Facts& facts) {
  for (const auto& [key, value] : document.entries()) {
    if (source(value) != source(document.at("model_type")) && is_size_key(key) &&
        !outer.was_read(key))
      facts.warnings.push_back(fmt::format(
          "the model's {} has no effect; set it under text_config or vision_config", excerpt(key)));
  }
}

void warn_about_class(const Value& document, Facts& facts) {
  const Value* classes = document.find("architectures");
  if (classes == nullptr || (classes->is_list() && classes->items().empty())) return;
  const Value& first = classes->is_list() ? classes->items().front() : *classes;
  if (first.kind() != Value::Kind::text) return;
  const std::string name = first.as_text();
  if (name.ends_with("EncoderModel") && !facts.decoder_only) {
    facts.warnings.push_back(
        fmt::format("the model's architectures names {}, but the decoder and its head are "
                    "simulated too; no workload.head leaves them out",
                    excerpt(name)));
  }
  for (const auto& [suffix, head] : {std::pair{"Classification", Head::classification},
                                     {"ForMultipleChoice", Head::classification},
                                     {"RewardModel", Head::classification},
                                     {"ForQuestionAnswering", Head::question_answering},
                                     {"ForMaskedLM", Head::masked_lm},
                                     {"ForCausalLM", Head::causal_lm},
                                     {"LMHeadModel", Head::causal_lm}}) {
    if (!name.ends_with(suffix) || head == facts.head) continue;
    facts.warnings.push_back(
        fmt::format("the model's architectures names {}, but the usual {} head is simulated; set "
                    "workload.head to {}",
                    excerpt(name), name_of(facts.head), name_of(head)));
  }
}

}  // namespace shardsim::model
