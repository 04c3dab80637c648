#include "sim/model/architectures/keys.hpp"

#include <algorithm>

#include "sim/scenario/names.hpp"

namespace shardsim::model {

Count optional_count(const Config& config, const char* key, Count fallback) {
  return config.is_null(key) ? 0 : config.count(key, fallback, 0);
}

bool has_softcap(const Config& config, const char* key, bool fallback) {
  const Value* cap = config.find(key);
  return cap != nullptr ? cap->as_real(0, 1e9) > 0 : fallback && !config.is_null(key);
}

double rotary_fraction(const Config& config, const char* key, double fallback) {
  return config.section("rope_parameters")
      .fraction("partial_rotary_factor", config.fraction(key, fallback));
}

Count rotated_features(Count head_size, double fraction) {
  const auto features = static_cast<Count>(static_cast<double>(head_size) * fraction);
  return std::min(head_size, round_up(std::max<Count>(features, 1), 2));
}

std::vector<DecoderLayerKind> read_layer_types(const Config& config, int layers,
                                               Count first_sliding, Count period) {
  const std::span<const Value> listed = per_layer_list(config, "layer_types", layers);
  std::vector<DecoderLayerKind> kinds(layers);
  for (int layer = 0; layer < layers; ++layer) {
    kinds[layer].sliding =
        !listed.empty() ? listed[layer].as_choice(
                              {"full_attention", "sliding_attention", "chunked_attention"}) > 0
                        : layer >= first_sliding && (period == 0 || (layer + 1) % period != 0);
  }
  return kinds;
}

ExpertOptions read_experts(const Config& config, const Config::Key& count, ExpertOptions defaults) {
  defaults.experts = config.count(count, defaults.experts);
  defaults.top_k = config.count({"num_experts_per_tok", "top_k_experts"}, defaults.top_k);
  if (defaults.top_k > defaults.experts)
    throw InputError(config.where("num_experts_per_tok"),
                     "a token cannot choose {} of {} experts; lower num_experts_per_tok",
                     defaults.top_k, defaults.experts);
  return defaults;
}

void read_shared_experts(const Config& config, const SharedExpertDefaults& defaults,
                         Decoder& decoder) {
  ExpertOptions& experts = decoder.experts;
  experts = read_experts(config, {"n_routed_experts", "num_local_experts", "num_experts"},
                         defaults.routed);
  experts.width = config.count("moe_intermediate_size", experts.width);
  experts.shared_width =
      experts.width * optional_count(config, "n_shared_experts", defaults.shared);
  const Count dense = config.count("first_k_dense_replace", defaults.dense_layers, 0);
  for (int layer = 0; layer < decoder.layers; ++layer)
    decoder.kinds.push_back({.feed = layer >= dense ? Feed::sparse : Feed::dense});
}

std::span<const Value> per_layer_list(const Config& config, const Config::Key& key, int layers) {
  const Value* listed = config.find(key);
  if (listed == nullptr || listed->items().empty()) return {};
  if (std::ssize(listed->items()) < layers)
    throw InputError(listed->where(), "lists {} layers of {}; list them all, or remove the key",
                     listed->items().size(), layers);
  return std::span(listed->items()).first(layers);
}

void read_rotating_layers(const Config& config, std::vector<DecoderLayerKind>& kinds) {
  const auto layers = static_cast<int>(kinds.size());
  const std::span<const Value> listed = per_layer_list(config, "no_rope_layers", layers);
  const Count interval = config.count("no_rope_layer_interval", 4);
  for (int layer = 0; layer < layers; ++layer)
    kinds[layer].rotates =
        listed.empty() ? (layer + 1) % interval != 0 : listed[layer].as_count(0, 1) == 1;
}

}  // namespace shardsim::model
