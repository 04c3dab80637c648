#include "sim/topology/constants.hpp"

#include <array>

#include "sim/topology/gpu.hpp"

namespace shardsim::topology {
namespace {

constexpr auto fields = std::to_array<ConstantField>({
    {"kernel_us", &Constants::kernel_us, 0, 1000},
    {"matmul_us", &Constants::matmul_us, 0, 1000},
    {"matmul_efficiency", &Constants::matmul_efficiency, 0.01, 1.5},
    {"fp32_matmul_efficiency", &Constants::fp32_matmul_efficiency, 0.01, 1.5},
    {"fp8_matmul_ratio", &Constants::fp8_matmul_ratio, 0.01, 1.5},
    {"matmul_ramp", &Constants::matmul_ramp, 0, 10000},
    {"medium_tile_ratio", &Constants::medium_tile_ratio, 0.01, 1},
    {"small_tile_ratio", &Constants::small_tile_ratio, 0.01, 1},
    {"wave_quantization", &Constants::wave_quantization, 0, 1},
    {"matmul_memory_efficiency", &Constants::matmul_memory_efficiency, 0.01, 1.5},
    {"unaligned_ratio", &Constants::unaligned_ratio, 0.01, 1},
    {"convolution_ratio", &Constants::convolution_ratio, 0.01, 1.5},
    {"fp32_convolution_ratio", &Constants::fp32_convolution_ratio, 0.01, 4},
    {"attention_us", &Constants::attention_us, 0, 1000},
    {"attention_efficiency", &Constants::attention_efficiency, 0.01, 1.5},
    {"attention_backward_ratio", &Constants::attention_backward_ratio, 0.01, 2},
    {"tuned_attention_ratio", &Constants::tuned_attention_ratio, 0.1, 10},
    {"tuned_attention_backward_ratio", &Constants::tuned_attention_backward_ratio, 0.1, 10},
    {"first_flash_ratio", &Constants::first_flash_ratio, 0.01, 1},
    {"attention_ramp", &Constants::attention_ramp, 0, 10000},
    {"softmax_depth", &Constants::softmax_depth, 0, 1000},
    {"pointwise_efficiency", &Constants::pointwise_efficiency, 0.01, 1.5},
    {"strided_efficiency", &Constants::strided_efficiency, 0.01, 1.5},
    {"strided_sm_gb_s", &Constants::strided_sm_gb_s, 0.01, 1e6},
    {"reduction_efficiency", &Constants::reduction_efficiency, 0.01, 1.5},
    {"extension_efficiency", &Constants::extension_efficiency, 0.01, 1.5},
    {"optimizer_efficiency", &Constants::optimizer_efficiency, 0.01, 1.5},
    {"cache_mib", &Constants::cache_mib, 0, 10000},
    {"cache_speedup", &Constants::cache_speedup, 1, 100},
    {"sustained_fp8_ratio", &Constants::sustained_fp8_ratio, 0.05, 2},
    {"sustained_clock", &Constants::sustained_clock, 0.05, 2},
    {"power_ratio", &Constants::power_ratio, 0.05, 2},
    {"gpu_spread", &Constants::gpu_spread, 0, 1},
    {"throttled_spread", &Constants::throttled_spread, 0, 1},
    {"power_limit_w", &Constants::power_limit_w, 0, 100000},
    {"throttled_tflops_per_w", &Constants::throttled_tflops_per_w, 0, 1000},
    {"python_launch_us", &Constants::python_launch_us, 0, 10000},
    {"autograd_launch_us", &Constants::autograd_launch_us, 0, 10000},
    {"compiled_launch_us", &Constants::compiled_launch_us, 0, 10000},
    {"extension_launch_us", &Constants::extension_launch_us, 0, 10000},
    {"collective_launch_us", &Constants::collective_launch_us, 0, 10000},
    {"copy_launch_us", &Constants::copy_launch_us, 0, 10000},
    {"host_op_us", &Constants::host_op_us, 0, 10000},
    {"event_us", &Constants::event_us, 0, 10000},
    {"cuda_malloc_us", &Constants::cuda_malloc_us, 0, 1e6},
    {"cuda_free_us", &Constants::cuda_free_us, 0, 1e6},
    {"host_slowdown", &Constants::host_slowdown, 0.01, 100},
    {"context_mib", &Constants::context_mib, 0, 100000},
    {"eager_loading_mib", &Constants::eager_loading_mib, 0, 100000},
    {"blas_workspace_mib", &Constants::blas_workspace_mib, 0, 10000},
    {"communicator_mib", &Constants::communicator_mib, 0, 10000},
    {"channel_mib", &Constants::channel_mib, 0, 1000},
    {"nvls_mib", &Constants::nvls_mib, 0, 10000},
    {"pcie_efficiency", &Constants::pcie_efficiency, 0.01, 1},
    {"copy_us", &Constants::copy_us, 0, 10000},
    {"pageable_ratio", &Constants::pageable_ratio, 0.01, 1},
    {"pageable_limit_gb_s", &Constants::pageable_limit_gb_s, 0.01, 1000},
    {"host_memory_efficiency", &Constants::host_memory_efficiency, 0.01, 1},
    {"host_stream_ratio", &Constants::host_stream_ratio, 0.01, 1},
    {"core_stream_gb_s", &Constants::core_stream_gb_s, 0.01, 1000},
    {"core_adam_gb_s", &Constants::core_adam_gb_s, 0.01, 1000},
    {"nvme_us", &Constants::nvme_us, 0, 1e6},
    {"collective_us", &Constants::collective_us, 0, 10000},
    {"ll_hop_us", &Constants::ll_hop_us, 0, 1000},
    {"ll128_hop_us", &Constants::ll128_hop_us, 0, 1000},
    {"simple_hop_us", &Constants::simple_hop_us, 0, 1000},
    {"pcie_hop_ratio", &Constants::pcie_hop_ratio, 0.1, 100},
    {"send_us", &Constants::send_us, 0, 10000},
    {"pipeline_us", &Constants::pipeline_us, 0, 10000},
    {"ll_ratio", &Constants::ll_ratio, 0.001, 1},
    {"ll128_ratio", &Constants::ll128_ratio, 0.01, 1},
    {"nvlink_efficiency", &Constants::nvlink_efficiency, 0.01, 1},
    {"pcie_p2p_efficiency", &Constants::pcie_p2p_efficiency, 0.01, 1},
    {"staged_efficiency", &Constants::staged_efficiency, 0.01, 1},
    {"send_ratio", &Constants::send_ratio, 0.01, 1.5},
    {"tree_ratio", &Constants::tree_ratio, 0.01, 1.5},
    {"nvls_ratio", &Constants::nvls_ratio, 0, 1.5},
    {"nvls_us", &Constants::nvls_us, 0, 10000},
    {"channel_gb_s", &Constants::channel_gb_s, 0.1, 1000},
    {"max_channels", &Constants::max_channels, 1, 64},
    {"overlap_drag", &Constants::overlap_drag, 0, 10},
    {"overlap_floor", &Constants::overlap_floor, 0, 10},
    {"skew_us", &Constants::skew_us, 0, 1e6},
    {"network_efficiency", &Constants::network_efficiency, 0.01, 1},
    {"nic_limit_gb_s", &Constants::nic_limit_gb_s, 0.001, 1e6},
    {"network_hop_us", &Constants::network_hop_us, 0, 100000},
    {"network_step_us", &Constants::network_step_us, 0, 100000},
    {"network_peer_us", &Constants::network_peer_us, 0, 100000},
    {"network_simple_ratio", &Constants::network_simple_ratio, 1, 100},
    {"network_ll_ratio", &Constants::network_ll_ratio, 0.001, 1},
    {"network_ll128_ratio", &Constants::network_ll128_ratio, 0, 1},
});
static_assert(fields.size() * sizeof(double) == sizeof(Constants));

Value constants_file(std::string_view name, const Library& library) {
  auto document = library.preset(PresetKind::constants, name);
  ensure(document.has_value(), "the constants are built in");
  return *std::move(document);
}

const Value* find_scope(const Value& file, std::string_view section, std::string_view name) {
  const Value* scopes = file.find(section);
  return scopes == nullptr || name.empty() ? scopes : scopes->find(name);
}

}  // namespace

std::span<const ConstantField> constant_fields() { return fields; }

const ConstantField& constant_field(std::string_view name, const Where& where) {
  for (const ConstantField& field : fields) {
    if (field.name == name) return field;
  }
  std::vector<std::string_view> names;
  names.reserve(fields.size());
  for (const ConstantField& field : fields) names.push_back(field.name);
  return fields.at(Value::text(std::string(name), where).as_choice(names));
}

void override_constants(Constants& constants, const Value& values) {
  if (values.is_null()) return;
  for (const auto& [name, value] : values.entries()) {
    const ConstantField& field = constant_field(name, value.where());
    constants.*field.member = value.as_real(field.min, field.max);
  }
}

Constants constants_for(const Gpu& gpu, std::string_view network, const Library& library) {
  const std::array files{constants_file("base", library), constants_file("kernels", library),
                         constants_file("collectives", library), constants_file("runs", library)};
  Constants constants;
  const auto apply = [&](std::string_view section, std::string_view name) {
    for (const Value& file : files) {
      if (const Value* scope = find_scope(file, section, name)) {
        override_constants(constants, *scope);
      }
    }
  };
  apply("all", "");
  apply("architectures", gpu.architecture);
  if (!gpu.base.empty()) apply("gpus", gpu.base);
  if (!gpu.name.empty()) apply("gpus", gpu.name);
  apply("networks", network);
  override_constants(constants, gpu.constants);
  return constants;
}

bool has_measured_kernels(std::string_view name, const Library& library) {
  return !name.empty() && find_scope(constants_file("kernels", library), "gpus", name) != nullptr;
}

std::string read_architecture(const Value& name, const Library& library) {
  const Value file = constants_file("base", library);
  std::vector<std::string_view> names;
  for (const auto& entry : file.at("architectures").entries()) names.emplace_back(entry.first);
  return std::string(names[name.as_choice(names)]);
}

}  // namespace shardsim::topology
