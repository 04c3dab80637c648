#include "sim/model/architectures/keys.hpp"

#include <algorithm>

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
  const Value* listed = config.find("layer_types");
  if (listed != nullptr && std::ssize(listed->items()) < layers)
    throw InputError(listed->where(), "lists {} layers of {}; list them all, or remove the key",
                     listed->items().size(), layers);
  std::vector<DecoderLayerKind> kinds(layers);
  for (int layer = 0; layer < layers; ++layer) {
    kinds[layer].sliding =
        listed != nullptr
            ? listed->items()[layer].as_choice({"full_attention", "sliding_attention"}) == 1
            : layer >= first_sliding && (period == 0 || (layer + 1) % period != 0);
  }
  return kinds;
}

ExpertOptions read_experts(const Config& config, const Config::Key& count, ExpertOptions defaults) {
  defaults.experts = config.count(count, defaults.experts);
  defaults.top_k = config.count("num_experts_per_tok", defaults.top_k);
  if (defaults.top_k > defaults.experts)
    throw InputError(config.where("num_experts_per_tok"),
                     "a token cannot choose {} of {} experts; lower num_experts_per_tok",
                     defaults.top_k, defaults.experts);
  return defaults;
}

}  // namespace shardsim::model
