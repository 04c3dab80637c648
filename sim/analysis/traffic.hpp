#pragma once

#include <array>
#include <string_view>

#include "sim/program/program.hpp"

namespace shardsim::analysis {

struct Traffic {
  std::string_view kind;
  Count count = 0;
  Bytes bytes = 0;  ///< A collective's are those of its whole buffer.
};

using TrafficByKind = std::array<Traffic, 5>;
inline constexpr TrafficByKind no_traffic{
    {{"all_gather"}, {"reduce_scatter"}, {"all_reduce"}, {"to_device"}, {"to_host"}}};

/// What one rank moves in a section. Where roles differ, each kind is that of the role that moves
/// the most bytes of it.
TrafficByKind traffic_in(const program::Program& program, std::size_t section);

}  // namespace shardsim::analysis
