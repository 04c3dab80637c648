#pragma once

#include <functional>

namespace shardsim::study {

/// Calls `task` once for each index below `count`, starting them in order on `jobs` threads, or
/// for 0 on every core. An exception stops the rest from starting, and is passed on.
void in_parallel(std::size_t count, int jobs, const std::function<void(std::size_t)>& task);

}  // namespace shardsim::study
