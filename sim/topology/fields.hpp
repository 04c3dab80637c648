// Optional fields of the hardware documents: each reader leaves `out` alone if the key is absent.
#pragma once

#include "sim/base/value.hpp"

namespace shardsim::topology {

inline void check_version(const Value& document) {
  const Value* version = document.find("version");
  if (version != nullptr && version->as_count(1, 1'000'000) != 1) {
    throw InputError(version->where(), "version {} is newer than this shardsim, which reads 1",
                     version->to_string());
  }
}

/// The bounds catch a forgotten unit, and keep the engine's integer times in range.
inline Rate checked_rate(const Value& value) {
  const Rate rate = value.as_rate();
  if (rate < GBps / 1000 || rate > 1'000'000 * GBps) {
    throw InputError(value.where(), "{} is not between 1 MB/s and 1 PB/s; write it like 25 GB/s",
                     value.to_string());
  }
  return rate;
}

inline void read_rate(const Value& map, std::string_view key, Rate& out) {
  if (const Value* value = map.find(key)) out = checked_rate(*value);
}

template <typename Out>
void read_bytes(const Value& map, std::string_view key, Out& out) {
  const Value* value = map.find(key);
  if (value == nullptr) return;
  if (value->as_bytes() < MiB) {
    throw InputError(value->where(), "{} is under 1 MiB; write it like 80 GiB", value->to_string());
  }
  out = value->as_bytes();
}

inline void read_count(const Value& map, std::string_view key, int min, int max, int& out) {
  if (const Value* value = map.find(key)) out = static_cast<int>(value->as_count(min, max));
}

inline void read_real(const Value& map, std::string_view key, double min, double max, double& out) {
  if (const Value* value = map.find(key)) out = value->as_real(min, max);
}

inline void read_flag(const Value& map, std::string_view key, bool& out) {
  if (const Value* value = map.find(key)) out = value->as_bool();
}

}  // namespace shardsim::topology
