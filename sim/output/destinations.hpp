// Commands check here, before they do the work, that no output replaces an input or another output.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "sim/base/library.hpp"

namespace shardsim::output {

struct Destination {
  std::string flag;  ///< Or the Python argument that names it.
  std::string path;
};

/// The files that the values of `document` were read from, and the models, topologies and GPUs
/// that they name, however indirectly.
std::set<std::string> files_behind(const Value& document, const Library& library);

/// Throws InputError unless each can be written, and is neither an input nor another of them.
void check_destinations(const std::vector<Destination>& destinations,
                        const std::set<std::string>& inputs);

}  // namespace shardsim::output
