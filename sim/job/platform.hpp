#pragma once

#include "sim/base/units.hpp"

namespace shardsim::job {

/// The few facts about the hardware that a framework can see.
struct Platform {
  int world_size = 1;
  int gpus_per_node = 1;
  Bytes blas_workspace = 0;  ///< For each thread that calls cuBLAS.
  Bytes gpu_memory = 0;
  Bytes gpu_context = 0;  ///< The part of it that CUDA takes.
};

}  // namespace shardsim::job
