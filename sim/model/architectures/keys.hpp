// Config keys that several architectures read alike.
#pragma once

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

}  // namespace shardsim::model
