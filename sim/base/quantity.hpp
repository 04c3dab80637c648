// Numbers and units as people write them. Each function reads the whole text or gives nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace shardsim {

/// true, yes, on and their opposites, in any letter case.
std::optional<bool> parse_bool(std::string_view text);
/// 4096, +4096, 4_096.
std::optional<std::int64_t> parse_integer(std::string_view text);
/// The same, and 0.5 or 5e8. Always finite.
std::optional<double> parse_real(std::string_view text);
/// 80GB (decimal), 80 GiB (binary), or a plain number of bytes.
std::optional<double> parse_bytes(std::string_view text);
/// Bytes per second from 25.6 GB/s, 1 GiB/s, or in bits from 400 Gb/s, 400 Gbit/s and 400 Gbps.
std::optional<double> parse_rate(std::string_view text);
/// Seconds from 90 s, 10 min, 36h, 14 days, 2w or 5 years. Only 0 needs no unit.
std::optional<double> parse_seconds(std::string_view text);

}  // namespace shardsim
