// Commands check here, before they do the work, that no output replaces an input or another output.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "sim/base/library.hpp"

namespace shardsim::store {

struct Destination {
  std::string flag;  ///< Or the Python argument that names it.
  std::string path;
};

/// Throws InputError unless each destination that has a path can be written, and is neither another
/// of them nor an input. The inputs are `paths`, the files that the values of `read` came from, and
/// the models, topologies and GPUs that those name, however indirectly.
void check_destinations(std::vector<Destination> destinations, const Value& read,
                        const std::set<std::string>& paths, const Library& library);

}  // namespace shardsim::store
