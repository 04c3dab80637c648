#pragma once

#include "sim/base/library.hpp"
#include "sim/topology/constants.hpp"

namespace shardsim::topology {

/// One socket.
struct Cpu {
  int cores = 0;
  double base_ghz = 0, boost_ghz = 0;
  Rate memory_bandwidth = 0;  ///< The peak.
  int vector_bits = 0;
};

/// A name from tables/cpus.yaml, or a mapping of its columns. Throws InputError.
Cpu read_cpu(const Value& reference, const Library& library);

/// Changes the constants of a typical host into those of this processor.
void scale_for(const Cpu& cpu, Constants& constants);

}  // namespace shardsim::topology
