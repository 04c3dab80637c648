// The constants of the cost model. topologies/constants/base.yaml defines each and gives its
// source; the files beside it hold fitted values.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "sim/base/library.hpp"

namespace shardsim::topology {

struct Gpu;

struct Constants {
  // Kernels
  double kernel_us{}, matmul_us{}, matmul_efficiency{}, fp32_matmul_efficiency{},
      fp8_matmul_ratio{}, matmul_ramp{}, medium_tile_ratio{}, small_tile_ratio{},
      wave_quantization{}, matmul_memory_efficiency{}, unaligned_ratio{}, convolution_ratio{},
      fp32_convolution_ratio{}, attention_us{}, attention_efficiency{}, attention_backward_ratio{},
      tuned_attention_ratio{}, tuned_attention_backward_ratio{}, first_flash_ratio{},
      attention_ramp{}, softmax_depth{}, pointwise_efficiency{}, strided_efficiency{},
      strided_sm_gb_s{}, reduction_efficiency{}, extension_efficiency{}, optimizer_efficiency{},
      cache_mib{}, cache_speedup{}, sustained_clock{}, sustained_fp8_ratio{}, power_ratio{},
      gpu_spread{}, throttled_spread{}, power_limit_w{}, throttled_tflops_per_w{};
  // The host thread
  double python_launch_us{}, autograd_launch_us{}, compiled_launch_us{}, extension_launch_us{},
      collective_launch_us{}, copy_launch_us{}, host_op_us{}, event_us{}, cuda_malloc_us{},
      cuda_free_us{}, host_slowdown{};
  // Device memory that holds no tensor
  double context_mib{}, eager_loading_mib{}, blas_workspace_mib{}, communicator_mib{},
      channel_mib{}, nvls_mib{};
  // Copies, host work and disks
  double pcie_efficiency{}, copy_us{}, pageable_ratio{}, pageable_limit_gb_s{},
      host_memory_efficiency{}, host_stream_ratio{}, core_stream_gb_s{}, core_adam_gb_s{},
      nvme_us{};
  // Collectives within a node
  double collective_us{}, ll_hop_us{}, ll128_hop_us{}, simple_hop_us{}, pcie_hop_ratio{}, send_us{},
      pipeline_us{}, ll_ratio{}, ll128_ratio{}, nvlink_efficiency{}, pcie_p2p_efficiency{},
      staged_efficiency{}, send_ratio{}, tree_ratio{}, nvls_ratio{}, nvls_us{}, channel_gb_s{},
      max_channels{}, overlap_drag{}, overlap_floor{}, skew_us{};
  // The network
  double network_efficiency{}, nic_limit_gb_s{}, network_hop_us{}, network_step_us{},
      network_peer_us{}, network_simple_ratio{}, network_ll_ratio{}, network_ll128_ratio{};

  /// One of the host thread's times, on this host.
  [[nodiscard]] Duration host_time(double us) const {
    return from_seconds(us * host_slowdown * 1e-6);
  }
};

struct ConstantField {
  std::string_view name;
  double Constants::* member;
  double min, max;
};

std::span<const ConstantField> constant_fields();

/// The field called `name`. Throws InputError at `where`, suggesting the nearest.
const ConstantField& constant_field(std::string_view name, const Where& where = {});

/// Overwrites the constants that the mapping `values` names; null changes nothing.
void override_constants(Constants& constants, const Value& values);

/// The library's constants, the most specific winning: those for all hardware, then for the GPU's
/// architecture, its base, the GPU itself and the kind of network, and last the GPU file's own.
Constants constants_for(const Gpu& gpu, std::string_view network, const Library& library);

/// Whether the kernel constants of the GPU called `name` were fitted to measurements of it.
bool has_measured_kernels(std::string_view name, const Library& library);

/// One of the architectures that the constants cover. Throws InputError.
std::string read_architecture(const Value& name, const Library& library);

}  // namespace shardsim::topology
