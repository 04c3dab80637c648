// The table of scenario keys.
#pragma once

#include "sim/scenario/key_visitor.hpp"

namespace shardsim {

/// Visits every key. A condition depends only on keys that come before it.
void visit_keys(Scenario& scenario, KeyVisitor& key);

/// A framework's or the allocator's own option that has no variable in a scenario.
struct UnmodelledKey {
  std::string_view name;
  /// The value, as text, that leaves the simulation true; "any" if every value does.
  std::string_view harmless;
  std::string_view instead;  ///< The key that models the same thing, if one does.
};

const std::vector<UnmodelledKey>& unmodelled_keys();

}  // namespace shardsim
