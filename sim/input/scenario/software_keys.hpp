#pragma once

#include "sim/scenario/key_visitor.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// The rows of the `software` section.
void visit_software(Software& software, KeyVisitor& key);

/// `value` as text if `key` is a version that was written as a number, so that 2.10 is never
/// printed as 2.1. Any other value comes back as it is.
Value version_as_text(std::string_view key, const Value& value);

}  // namespace shardsim
