// Config keys that several architectures read alike.
#pragma once

#include <span>
#include <vector>

#include "sim/model/nn/decoder.hpp"

namespace shardsim::model {

/// A count that `null` switches off: 0 then.
Count optional_count(const Config& config, const char* key, Count fallback);

/// Whether a soft cap is on, which `null` switches off.
bool has_softcap(const Config& config, const char* key, bool fallback);

/// The share of each head that rotates: `rope_parameters.partial_rotary_factor`, or the older
/// `key`.
double rotary_fraction(const Config& config, const char* key, double fallback);

/// That share of a head, in whole pairs and at least one.
Count rotated_features(Count head_size, double fraction);

/// From `layer_types`. Without it, layers from `first_sliding` on slide, but for the last of every
/// `period` (0 for no exception).
std::vector<DecoderLayerKind> read_layer_types(const Config& config, int layers,
                                               Count first_sliding, Count period);

/// Refuses a `top_k` above the number of experts.
ExpertOptions read_experts(const Config& config, const Config::Key& count, ExpertOptions defaults);

struct SharedExpertDefaults {
  ExpertOptions routed;
  Count shared = 0, dense_layers = 0;
};
/// DeepSeek's keys: routed experts beside shared ones, after the first few dense layers.
void read_shared_experts(const Config& config, const SharedExpertDefaults& defaults,
                         Decoder& decoder);

/// The items of a list with one for each layer; empty if the key is absent or the list empty.
std::span<const Value> per_layer_list(const Config& config, const Config::Key& key, int layers);

/// From `no_rope_layers`, where 0 marks a layer that does not rotate, or `no_rope_layer_interval`.
void read_rotating_layers(const Config& config, std::vector<DecoderLayerKind>& kinds);

}  // namespace shardsim::model
