// The little that a scenario knows about the model document that it names.
#pragma once

#include <optional>

#include "sim/base/library.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// Follows `reference`, and any chain of `base` keys with their changes.
ModelSettings resolve_model(const Value& reference, const Library& library);

/// The document with its name inside, so that the name survives being inlined.
Value named_document(const ModelSettings& model);

/// The `hidden_size` attribute of a Hugging Face config, under any of its spellings.
std::optional<Count> hidden_size_of(const Value& model);

}  // namespace shardsim
