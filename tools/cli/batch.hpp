// What the commands that may take long share.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <thread>

#include "tools/cli/command.hpp"

namespace shardsim::cli {

/// `text` as the items of a YAML list, which may have its brackets or not: `8,16` or `[8, 16]`.
Value parse_list(std::string_view text, const Where& place);

/// A line on standard error that is redrawn in place, where that is a terminal.
class ProgressBar {
 public:
  /// `noun` is what is counted, in the plural.
  explicit ProgressBar(std::string noun);
  ~ProgressBar() { clear(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(std::size_t finished, std::size_t total);
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::string noun_;
  bool on_terminal_, drawn_ = false;
  Clock::time_point started_ = Clock::now(), redrawn_ = started_;
  std::optional<std::size_t> finished_at_start_;
};

/// For work whose length is not known: while it lives, a terminal shows the time so far.
class ElapsedTime {
 public:
  explicit ElapsedTime(const char* activity);

 private:
  std::jthread thread_;
};

/// Calls `work` under an `ElapsedTime`.
template <typename Work>
auto with_elapsed_time(const char* activity, Work work) {
  const ElapsedTime shown(activity);
  return work();
}

}  // namespace shardsim::cli
