// Models written layer by layer in YAML; docs/layer-graphs.md describes the format.
#pragma once

#include "sim/model/net.hpp"

namespace shardsim::model {

/// Infers every shape. Throws InputError, naming the layer.
std::unique_ptr<Net> build_layer_graph(const Scope& root, const Value& document);

}  // namespace shardsim::model
