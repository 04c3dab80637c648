// The event loop. It moves the global clock to the next time at which a rank or a transfer has
// something to do, lets them all act, and repeats until the job ends.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "sim/engine/recurrence.hpp"

namespace shardsim::engine {

class Simulation {
 public:
  /// Without `limited`, the GPUs have all the memory that is asked of them. `split` may be null.
  Simulation(const BoundProgram& bound, const SplitProgram* split, const Options& options,
             bool limited);

  /// Runs to the end of the job, or to the first failure on a GPU, which it gives.
  std::optional<Failure> run();
  [[nodiscard]] HostUse host_use(const cost::Costs& costs) const;
  void add_counters(Stats& stats) const;
  std::vector<ClassResult> take_classes();

 private:
  void run_section(std::uint32_t section);
  void run_instant();
  void touch(std::uint32_t rank, std::uint8_t reason);
  [[noreturn]] void report_deadlock() const;

  const BoundProgram& bound_;
  Flows flows_;
  std::deque<MemoryPass> passes_;
  std::vector<std::unique_ptr<Rank>> ranks_;
  EventQueue queue_;
  Duration now_{}, skipped_{};  ///< The job has run for their sum.
  bool skips_;
  Recurrence recurrence_;
  std::optional<Failure> failure_;
  Count events_ = 0;

  /// The ranks that this instant concerns, and for each rank why.
  std::vector<std::uint32_t> touched_;
  std::vector<std::uint8_t> reasons_;
};

}  // namespace shardsim::engine
