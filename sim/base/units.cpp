#include "sim/base/units.hpp"

#include <fmt/core.h>

namespace shardsim {

std::string format_bytes(Bytes bytes) {
  const auto in = [bytes](Bytes unit) {
    return static_cast<double>(bytes) / static_cast<double>(unit);
  };
  const Bytes size = bytes < 0 ? -bytes : bytes;
  if (size <= KiB) return fmt::format("{} bytes", bytes);
  if (size <= MiB) return fmt::format("{:.2f} KiB", in(KiB));
  if (size <= GiB) return fmt::format("{:.2f} MiB", in(MiB));
  return fmt::format("{:.2f} GiB", in(GiB));
}

std::string format_seconds(double seconds) {
  if (seconds >= 99.95) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995 || seconds == 0) return fmt::format("{:.3g} s", seconds);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.3g} us", seconds * 1e6);
}

}  // namespace shardsim
