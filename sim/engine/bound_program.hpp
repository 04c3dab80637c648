// A program together with its hardware: the time of every kernel, the route of every transfer, and
// the classes of ranks that behave alike. It is computed once, and nothing in it changes during a
// run.
#pragma once

#include <vector>

#include "sim/engine/allocator.hpp"
#include "sim/engine/engine.hpp"
#include "sim/engine/routing.hpp"

namespace shardsim::engine {

struct KernelCost {
  Duration launch{}, run{};
  /// From the start of its launches until it can start: they overlap it when there are several.
  Duration lead{};
  Count flops = 0;
};

/// A buffer and where a rank keeps its state.
struct BufferInfo {
  Bytes bytes = 0;
  std::uint32_t slot = 0;  ///< Among the framed buffers, or among the others.
  Category category{};
  program::Space space{};
  bool framed = false;
  Owner owner{};

  /// Its part in SectionRecord::peak_tensor_bytes, if it is on the device.
  [[nodiscard]] Bytes tensor_bytes() const {
    return category == Category::workspace ? 0 : (bytes + min_block - 1) & -min_block;
  }
};

/// The slots of the buffers that a role touches.
struct RoleSlots {
  struct Range {
    std::uint32_t begin = 0, end = 0;
  };
  Range plain, framed;
};

struct BoundProgram : Routing {
  /// `known` may be null.
  BoundProgram(const program::Program& source, cost::Costs& costs, bool fold, KnownRoutes* known);

  [[nodiscard]] const Route& route(const ChannelClass& channel, cost::Pattern pattern) const;
  /// What the communicator of `transfer` takes on the GPU of `rank`.
  [[nodiscard]] Bytes communicator_bytes(const RankClass& rank,
                                         const program::Instruction& transfer) const;

  const program::Program& program;
  std::vector<Binding> bindings;
  std::vector<std::vector<KernelCost>> kernel_costs;  ///< By kind of device, then by kernel.
  std::vector<BufferInfo> buffers;
  std::vector<RoleSlots> slots;  ///< By role.

 private:
  BoundProgram(const program::Program& source, Families families, cost::Costs& costs, bool fold,
               KnownRoutes* known);
};

}  // namespace shardsim::engine
