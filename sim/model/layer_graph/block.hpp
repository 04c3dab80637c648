// A list of layers with its connections resolved: the whole graph, or one use of a named block.
#pragma once

#include "sim/model/layer_graph/layer_types.hpp"

namespace shardsim::model {

/// Expands the `layers` and `blocks` of `document` for an input of this shape, registering their
/// modules. `tokens` says that the input holds integer ids.
Layer expand_layers(const Scope& root, const Value& document, const Shape& input, bool tokens);

}  // namespace shardsim::model
