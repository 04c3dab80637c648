// Sizes, times and rates are integers, so that no result depends on the order of additions.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace shardsim {

using Bytes = std::int64_t;
using Count = std::int64_t;
/// Bytes per second.
using Rate = std::int64_t;
/// Picoseconds; 2^63 of them are 106 days.
using Duration = std::chrono::duration<std::int64_t, std::pico>;

inline constexpr Bytes KiB = 1024;
inline constexpr Bytes MiB = 1024 * KiB;
inline constexpr Bytes GiB = 1024 * MiB;
inline constexpr Rate GBps = 1'000'000'000;

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t unit) {
  return ceil_div(a, unit) * unit;
}

constexpr double to_seconds(Duration time) { return static_cast<double>(time.count()) * 1e-12; }
constexpr Duration from_seconds(double seconds) {
  return Duration(static_cast<std::int64_t>(seconds * 1e12));
}

/// "172.00 MiB", as PyTorch's out-of-memory message prints sizes.
std::string format_bytes(Bytes bytes);
/// "1.23 s", "45.6 ms", "7.89 us".
std::string format_seconds(double seconds);

}  // namespace shardsim
