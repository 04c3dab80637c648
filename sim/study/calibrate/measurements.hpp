// Files of measurements: timing tables, nccl-tests output and reference cases.
#pragma once

#include "sim/study/calibrate/score.hpp"

namespace shardsim::study {

inline constexpr Bytes max_measurement_bytes = 4 * MiB;

// All of these throw InputError. `source` names the text in messages.

/// One mapping for each row of a table, without its empty cells. The header is the first line that
/// has the column `time_us`, and shows whether commas, semicolons or tabs part the cells.
std::vector<Value> parse_csv(std::string_view text, const std::string& source);

/// A row of a timing table; docs/calibration.md lists the columns. A collective is over the first
/// `ranks` ranks.
Timing timing_of(const Value& row);

/// The timings of a table, in one experiment for each number of nodes and ranks.
std::vector<Experiment> parse_timings(std::string_view text, const std::string& source);
std::vector<Experiment> experiments_of(const std::vector<Value>& rows, const std::string& source);

/// The out-of-place times of one or more nccl-tests runs.
std::vector<Experiment> parse_nccl_tests(std::string_view text, const std::string& source);

/// JSON Lines, each with an `id`, a `family`, a `scenario` and what was `measured`.
std::vector<Case> parse_cases(std::string_view text, const std::string& source,
                              const Library& library);
std::vector<Case> read_cases(const std::vector<std::string>& paths, const Library& library);

}  // namespace shardsim::study
