#include "tools/cli/batch.hpp"

#include <condition_variable>
#include <cstdio>
#include <mutex>

#include <unistd.h>

#include "sim/input/yaml.hpp"

namespace shardsim::cli {
namespace {

constexpr std::size_t bar_width = 30;
constexpr std::chrono::milliseconds redraw_period(100);
constexpr const char* erase_line = "\r\x1b[K";

}  // namespace

Value parse_list(std::string_view text, const Where& place) {
  const Value list = input::parse_yaml_at(fmt::format("[{}]", text), place);
  return list.items().size() == 1 && list.items().front().is_list() ? list.items().front() : list;
}

ProgressBar::ProgressBar(std::string noun)
    : noun_(std::move(noun)), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::show(std::size_t finished, std::size_t total) {
  if (!on_terminal_) return;
  const Clock::time_point now = Clock::now();
  if (finished_at_start_ && now - redrawn_ < redraw_period) return;
  if (!finished_at_start_) finished_at_start_ = finished;
  redrawn_ = now;

  std::string left;
  if (const auto done = static_cast<double>(finished - *finished_at_start_); done > 0) {
    const double each = std::chrono::duration<double>(now - started_).count() / done;
    const auto seconds = static_cast<Count>(each * static_cast<double>(total - finished));
    left = fmt::format(", {}:{:02} left", seconds / 60, seconds % 60);
  }
  const std::string bar(bar_width * finished / total, '#');
  fmt::print(stderr, "{}[{:.<{}}] {}/{} {}{}", erase_line, bar, bar_width, finished, total, noun_,
             left);
  drawn_ = true;
}

void ProgressBar::clear() {
  if (drawn_) std::fputs(erase_line, stderr);
  drawn_ = false;
}

ElapsedTime::ElapsedTime(const char* activity) {
  if (isatty(STDERR_FILENO) == 0) return;
  thread_ = std::jthread([activity](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    int seconds = 0;
    while (
        !timer.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); }))
      std::fprintf(stderr, "%s%s, %d s so far", erase_line, activity, ++seconds);
    if (seconds > 0) std::fputs(erase_line, stderr);
  });
}

}  // namespace shardsim::cli
