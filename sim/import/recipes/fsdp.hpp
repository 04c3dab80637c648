#pragma once

#include "sim/import/translation.hpp"

namespace shardsim::importers {

/// The two readers of `fsdp_config` share its keys and differ in their defaults.
enum class FsdpReader : std::uint8_t { accelerate, trainer };

/// `cause` is the setting that chose FSDP.
void import_fsdp(const Value& config, FsdpReader reader, const Value& cause, Translation& into);

/// Warns of the `classes` to wrap that are not whole layers, where layers are what is wrapped.
void check_wrapped_classes(const Value& classes, Translation& into);

}  // namespace shardsim::importers
