// A sweep's journal records, and the HDF5 and CSV files that are made from them.
#pragma once

#include <functional>
#include <string>

#include "sim/report/sweep_report.hpp"
#include "sim/store/journal.hpp"
#include "sim/study/sweep/sweep.hpp"

namespace shardsim::store {

/// A digest of all that the rows depend on, the files that the scenario names included. A journal
/// with another digest belongs to another sweep.
std::string sweep_identity(const study::Sweep& sweep, const Library& library);

/// The row's `summary_cells`, and after them its warnings. Its JSON is six times as long, and is
/// kept only where it is to be printed.
Journal::Record journal_record(std::size_t index, const Value& row, bool with_json);

struct SweepFiles {
  std::string hdf5, csv;   ///< Paths; either may be empty.
  bool timelines = false;  ///< Keeps each point's whole run in the HDF5 file, under /points/N.
  std::function<void(const std::string& text)> on_notice = [](const std::string&) {};
};

/// Writes the files from a complete journal, in point order, and gives the table for a terminal.
/// Neither file replaces an earlier one until both are written.
report::SweepReport write_sweep(const study::Sweep& sweep, const Journal& journal,
                                const Library& library, const SweepFiles& files);

}  // namespace shardsim::store
