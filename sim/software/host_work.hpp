#pragma once

#include "sim/base/library.hpp"

namespace shardsim {

/// The host's work around the kernels, in small operations of `host_op_us` each.
/// tables/host-work.yaml gives and explains each count.
struct HostWork {
  Count micro_batch = 0, step = 0, optimizer_tensor = 0;
  Count fsdp1_hook = 0, fsdp1_parameter = 0;
  Count fsdp2_hook = 0, fsdp2_parameter = 0;
  Count zero_gradient = 0, zero3_hook = 0, zero3_gather = 0, zero3_parameter = 0;
  Count megatron_gradient = 0;
  /// A process before its first tensor: its private memory, and its libraries' file-backed pages.
  Bytes process_bytes = 0, library_bytes = 0;

  bool operator==(const HostWork&) const = default;
};

HostWork read_host_work(const Library& library);

}  // namespace shardsim
