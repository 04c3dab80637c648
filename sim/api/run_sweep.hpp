// Runs a sweep so that an interruption loses nothing.
//
// Points go into a journal as they finish. Every output is then made from the journal in point
// order, so it is the same for any number of threads and of interruptions.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sim/store/sweep_files.hpp"

namespace shardsim::api {

/// Takes the row of `study::simulate_point` for the point of that index.
using DeliverRow = std::function<void(std::size_t index, const Value& row)>;

struct SweepOptions {
  store::SweepFiles files;
  bool resume = false;
  int jobs = 0;  ///< Threads; 0 for every core.
  /// If set, has these points simulated elsewhere, and delivers each row in any order.
  std::function<void(const std::vector<std::uint32_t>& indices, const DeliverRow&)> run_elsewhere;
  // Each is optional, and called by one thread at a time. An exception from one ends the sweep.
  std::function<void(const std::string& json)> on_row;  ///< In point order.
  std::function<void(std::size_t finished)> on_progress;

  /// Where finished points wait until the files are whole; empty where there is no file.
  [[nodiscard]] std::string journal() const;
};

struct SweepOutcome {
  std::string table;  ///< For a terminal.
  std::vector<std::string> warnings;
  std::size_t defects = 0;  ///< Points that ended in an internal error.
};

/// Simulates the points that are still to do, and writes the files.
SweepOutcome run_sweep(const study::Sweep& sweep, const Library& library,
                       const SweepOptions& options);

}  // namespace shardsim::api
