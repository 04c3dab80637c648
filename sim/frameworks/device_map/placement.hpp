// Where `device_map="auto"` puts each module. Sources: get_balanced_memory and
// infer_auto_device_map, in accelerate's utils/modeling.py and transformers' copy of it.
#pragma once

#include "sim/frameworks/common.hpp"

namespace shardsim::frameworks {

struct DeviceMap {
  static constexpr int host = -1;
  /// A module that is never split: a layer, or one outside the layers that has weights.
  struct Block {
    ModuleId module{};
    Bytes bytes = 0;
    int device = 0;
  };

  std::vector<Block> blocks;  ///< In the order of registration.
  std::vector<int> block_of;  ///< By module; -1 for one that only holds other blocks.

  [[nodiscard]] bool on_host(ModuleId module) const {
    const int block = block_of[index(module)];
    return block >= 0 && blocks[block].device == host;
  }
  /// The GPU that runs a module. Weights on the host are brought to the first.
  [[nodiscard]] std::optional<int> gpu_of(ModuleId module) const {
    const int block = block_of[index(module)];
    return block < 0 ? std::nullopt : std::optional(std::max(blocks[block].device, 0));
  }
};

DeviceMap auto_device_map(const Scenario& scenario, const model::Weights& weights,
                          const Platform& platform);

}  // namespace shardsim::frameworks
