// Running a sweep into its files, so that an interruption loses nothing.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sim/study/sweep/sweep.hpp"

namespace shardsim::output {

/// Takes the row of `study::simulate_point` for the point of that index.
using DeliverRow = std::function<void(std::size_t index, const Value& row)>;

struct SweepOptions {
  std::string hdf5, csv;   ///< Paths; either may be empty.
  bool timelines = false;  ///< Keeps each point's whole run in the HDF5 file, under /points/N.
  bool resume = false;
  int jobs = 0;  ///< Threads; 0 for every core.
  /// If set, has these points simulated elsewhere, and delivers each row in any order.
  std::function<void(const std::vector<std::uint32_t>& indices, const DeliverRow&)> farm_out;

  // Each is optional, and called by one thread at a time. An exception from one ends the sweep.
  std::function<void(const std::string& json)> on_row;  ///< In point order.
  std::function<void(std::size_t finished)> on_progress;
  std::function<void(const std::string& text)> on_notice;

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

}  // namespace shardsim::output
