// What a piece of work costs this machine.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace shardsim::benchmarks {

struct Cost {
  double cpu_s = 0, wall_s = 0;
  double peak_mib = 0;  ///< Resident, of the whole process.
};

/// Does `work` in a process of its own, so that it inherits no cache and no free memory from
/// earlier work. Throws std::runtime_error if it fails.
Cost measure(const std::function<void()>& work);

/// The CPU seconds of one pop and one push on a std::priority_queue of 1,024 events.
double hold_seconds();

/// The number that a shell command prints; nothing if it fails.
std::optional<double> printed_by(const std::string& command);

}  // namespace shardsim::benchmarks
