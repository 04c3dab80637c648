// What a terminal shows of a sweep.
#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "sim/report/table.hpp"
#include "sim/study/sweep/sweep.hpp"

namespace shardsim::report {

/// Takes the points in order, and keeps a bounded amount of them.
class SweepReport {
 public:
  /// `unit` is what throughput counts.
  SweepReport(const study::Sweep& sweep, std::string unit);

  /// `cells` are `summary_cells`; `warnings` has one a line.
  void add(const Value& point, const Value::List& cells, const std::string& warnings);

  /// The first points, a tally, the smallest clusters, and the point that gets most from a GPU.
  [[nodiscard]] std::string text() const;
  /// Each once, with the number of points that gave it.
  [[nodiscard]] std::vector<std::string> warnings() const;
  [[nodiscard]] std::size_t defects() const { return defects_; }

 private:
  /// Texts in the order in which they first came, with how often.
  using Tally = std::vector<std::pair<std::string, std::size_t>>;

  void note_fitting(const Value& point, Count gpus);
  [[nodiscard]] std::string smallest_lines() const;
  [[nodiscard]] std::string tally_line() const;

  std::string unit_;
  TextTable table_;
  std::size_t points_ = 0, fitting_ = 0, marginal_ = 0, invalid_ = 0, defects_ = 0;
  Tally errors_, warnings_;
  Tally fewest_gpus_;  ///< For each value of the keys other than the size.
  Value best_;
  double best_rate_ = 0;
};

}  // namespace shardsim::report
