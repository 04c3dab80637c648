#include "tools/benchmarks/measure.hpp"

#include <chrono>
#include <cstdio>
#include <ctime>
#include <queue>
#include <random>
#include <stdexcept>

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"

namespace shardsim::benchmarks {
namespace {

double seconds(const timeval& time) {
  return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
}

}  // namespace

Cost measure(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    try {
      work();
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
      _exit(1);
    }
    _exit(0);
  }
  int status = 0;
  rusage used{};
  if (child < 0 || wait4(child, &status, 0, &used) < 0 || status != 0) {
    throw std::runtime_error("the measured work failed");
  }
  return {seconds(used.ru_utime) + seconds(used.ru_stime),
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
          static_cast<double>(used.ru_maxrss) / 1024};
}

// The hold model of Vaucher and Duval (1975). The increments are drawn beforehand, and are too many
// for a branch predictor to learn.
double hold_seconds() {
  constexpr std::size_t events = 1024, draws = 1 << 16, holds = 1 << 19;
  std::mt19937_64 random(1);
  std::exponential_distribution<double> draw;
  std::vector<double> increments(draws);
  for (double& increment : increments) increment = draw(random);

  using Event = std::pair<double, std::size_t>;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> queue;
  for (std::size_t i = 0; i < events; ++i) queue.emplace(increments[i], i);
  const std::clock_t start = std::clock();
  for (std::size_t i = 0; i < holds; ++i) {
    const Event event = queue.top();
    queue.pop();
    queue.emplace(event.first + increments[i % draws], event.second);
  }
  benchmark::DoNotOptimize(queue);
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / holds;
}

std::optional<double> printed_by(const std::string& command) {
  std::FILE* pipe = popen(command.c_str(), "r");
  if (pipe == nullptr) return std::nullopt;
  std::string text;
  for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe)) {
    text += static_cast<char>(letter);
  }
  return pclose(pipe) == 0 ? parse_real(trimmed(text)) : std::nullopt;
}

}  // namespace shardsim::benchmarks
