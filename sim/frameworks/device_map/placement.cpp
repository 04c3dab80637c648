#include "sim/frameworks/device_map/placement.hpp"

#include <algorithm>

namespace shardsim::frameworks {
namespace {

/// The bytes of each module's own weights and buffers, before any adapters are added.
std::vector<Bytes> own_bytes(const Scenario& scenario, const model::Weights& weights) {
  const WeightDtypes loaded = dtypes_of(scenario).loaded;
  std::vector<Bytes> bytes(weights.modules.size());
  for (const model::Parameter& parameter : weights.parameters) {
    const bool is_added = scenario.workload.lora && parameter.trainable;
    if (!is_added) bytes[index(parameter.module)] += loaded.bytes(parameter);
  }
  for (const model::ModuleBuffer& buffer : weights.buffers)
    bytes[index(buffer.module)] += buffer.bytes;
  return bytes;
}

DeviceMap find_blocks(const model::Weights& weights, const std::vector<Bytes>& bytes) {
  std::vector<bool> has_children(weights.modules.size());
  for (std::size_t i = 1; i < weights.modules.size(); ++i)
    if (bytes[i] > 0 || weights.modules[i].layer)
      has_children[index(weights.modules[i].parent)] = true;
  DeviceMap map{.block_of = std::vector(weights.modules.size(), -1)};
  for (std::size_t i = 1; i < weights.modules.size(); ++i) {
    const model::Module& module = weights.modules[i];
    int& block = map.block_of[i] = map.block_of[index(module.parent)];
    const bool is_leaf = !has_children[i] && (bytes[i] > 0 || module.tied_to != no<ModuleId>);
    if (block < 0 && (module.layer || is_leaf))
      block = append<int>(map.blocks, DeviceMap::Block{ModuleId(i)});
    if (block >= 0) map.blocks[block].bytes += bytes[i];
  }
  return map;
}

/// What each GPU may hold: an even part and some slack, but all its free memory for the last.
std::vector<Bytes> balanced_memory(const Scenario& scenario, const model::Weights& weights,
                                   const Platform& platform, const DeviceMap& map,
                                   const std::vector<Bytes>& bytes) {
  Bytes total = 0, leaves = 0, layer = 0;
  for (const Bytes own : bytes) {
    total += own;
    leaves += own > 0 ? 1 : 0;
  }
  const bool by_largest = scenario.behaviours.balances_by_largest_leaf;
  for (const DeviceMap::Block& block : map.blocks)
    if (weights.modules[index(block.module)].layer && (by_largest || layer == 0))
      layer = std::max(layer, block.bytes);
  const Bytes leaf = by_largest ? std::ranges::max(bytes) : total / std::max<Bytes>(leaves, 1);

  const int gpus = platform.world_size;
  const Bytes free = platform.gpu_memory - platform.gpu_context;
  std::vector<Bytes> limits(gpus, std::min(free, total / gpus + std::max(layer, leaf) * 5 / 4));
  limits.back() = gpus == 1 ? free * 9 / 10 : free;
  const Quantize quantize = scenario.workload.quantize;
  if (quantize == Quantize::nf4 || quantize == Quantize::int8)  // Room to quantise in.
    for (Bytes& limit : limits) limit = limit * 9 / 10;
  return limits;
}

}  // namespace

DeviceMap auto_device_map(const Scenario& scenario, const model::Weights& weights,
                          const Platform& platform) {
  const std::vector<Bytes> bytes = own_bytes(scenario, weights);
  DeviceMap map = find_blocks(weights, bytes);
  const std::vector<Bytes> limits = balanced_memory(scenario, weights, platform, map, bytes);

  // The first GPU keeps room for the largest block that may still go to the host.
  std::vector<Bytes> largest_after(map.blocks.size() + 1);
  for (std::size_t i = map.blocks.size(); i > 1; --i)
    largest_after[i - 2] = std::max(largest_after[i - 1], map.blocks[i - 1].bytes);
  std::size_t gpu = 0;
  Bytes used = 0;
  for (std::size_t i = 0; i < map.blocks.size(); ++i) {
    DeviceMap::Block& block = map.blocks[i];
    const ModuleId owner = weights.modules[index(block.module)].tied_to;
    if (owner != no<ModuleId> && map.block_of[index(owner)] >= 0) {
      block.device = map.blocks[map.block_of[index(owner)]].device;
      continue;
    }
    for (; gpu < limits.size() &&
           used + block.bytes + (gpu == 0 ? largest_after[i] : 0) > limits[gpu];
         ++gpu)
      used = 0;
    used += block.bytes;
    block.device = gpu < limits.size() ? static_cast<int>(gpu) : DeviceMap::host;
  }
  return map;
}

}  // namespace shardsim::frameworks
