// A GPU's data sheet: topologies/gpus/NAME.yaml.
#pragma once

#include <string>

#include "sim/base/dtype.hpp"
#include "sim/base/library.hpp"

namespace shardsim::topology {

struct Gpu {
  std::string name = "custom GPU";
  std::string architecture;
  std::string base;          ///< The catalogue GPU that it is a variant of, or empty.
  std::string warning;       ///< For every job on it.
  std::string typical_node;  ///< The machine that it stands in when the scenario names none.
  Bytes memory = 0;          ///< As CUDA reports it.
  Rate memory_bandwidth = 0;
  int sms = 0;
  /// Dense peaks in FLOP/s with fp32 accumulation; 0 where the GPU has no such arithmetic.
  double fp32 = 0, tf32 = 0, fp16 = 0, bf16 = 0, fp8 = 0;
  int pcie_generation = 4;
  bool pcie_p2p = true;
  Rate host_link = 0;  ///< Achieved over NVLink-C2C; 0 for a GPU on PCIe.
  Rate nvlink = 0;     ///< In each direction, over all its links.
  int nvlink_links = 1;
  bool nvlink_bridge = false;  ///< Its NVLink reaches only one other card.
  Value constants;             ///< Overrides of the constants, or null.
  Value document;              ///< Reads back as this GPU.

  /// `typical_node`, or else a server of the GPU's PCIe generation.
  [[nodiscard]] std::string typical_machine() const;
  /// The arithmetic that a matmul in `dtype` runs in, which differs where the GPU lacks it.
  [[nodiscard]] Dtype arithmetic(Dtype dtype) const;
  [[nodiscard]] double peak_flops(Dtype dtype) const;
};

/// Throws InputError.
Gpu read_gpu(const Value& document, const Library& library);

}  // namespace shardsim::topology
