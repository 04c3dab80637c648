// A sweep as JSON that a worker on another machine can run without the user's files.
#pragma once

#include <string>
#include <vector>

#include "sim/study/sweep/sweep.hpp"

namespace shardsim::api {

/// What all points share: the scenario, and the documents behind the paths that it names.
std::string pack_sweep(const study::Sweep& sweep, const Library& library);

/// One point. JSON does not say which settings were imported, so a point of an imported scenario
/// carries its own fitted document, or the reason why it has none.
std::string pack_point(const study::Sweep& sweep, std::size_t index, const Library& library);

/// The worker's part: the JSON row of each point.
std::vector<std::string> simulate_packed(const std::string& sweep,
                                         const std::vector<std::string>& points);

}  // namespace shardsim::api
