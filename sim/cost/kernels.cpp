#include "sim/cost/kernels.hpp"

#include <algorithm>
#include <cmath>

namespace shardsim::cost {
namespace {

constexpr double microsecond = 1e-6;
/// The queries, or in backward the keys, that one thread block of fused attention takes.
constexpr Count attention_block = 128;

/// A roofline with a rounded ridge: arithmetic and memory traffic never overlap perfectly.
double ridge(double compute, double memory) {
  return std::sqrt(compute * compute + memory * memory);
}

/// The power that the tensor cores would draw at their peak, against the GPU's limit. It is 1 for
/// an architecture's usual training GPU, and for one whose limit is not known.
double power_load(const topology::Gpu& gpu, const topology::Constants& constants) {
  constexpr double most = 1.6;  // Beyond this, even a benchmark is throttled throughout.
  const double allowed = constants.power_limit_w * constants.throttled_tflops_per_w * 1e12;
  return allowed > 0 ? std::min(gpu.peak_flops(Dtype::fp16) / allowed, most) : 1;
}

}  // namespace

KernelModel::KernelModel(const topology::Gpu& gpu, const topology::Constants& constants, int ranks)
    : constants_(constants),
      slowest_(1 + constants.gpu_spread * slowest_of(ranks)),
      sms_(gpu.sms),
      memory_bandwidth_(static_cast<double>(gpu.memory_bandwidth)) {
  // Chips differ in the voltage that they need, which shows as speed only at the power limit.
  const double sustained =
      constants.sustained_clock / (1 + constants.throttled_spread * slowest_of(ranks));
  const double throttled = std::pow(sustained, power_load(gpu, constants)) * constants.power_ratio;
  for (std::size_t at = 0; at < dtype_count; ++at) {
    const auto dtype = static_cast<Dtype>(at);
    const Dtype arithmetic = gpu.arithmetic(dtype);
    tensor_cores_[at] = arithmetic != Dtype::fp32;
    double efficiency =
        tensor_cores_[at] ? constants.matmul_efficiency : constants.fp32_matmul_efficiency;
    if (arithmetic == Dtype::fp8)
      efficiency *= constants.fp8_matmul_ratio * constants.sustained_fp8_ratio;
    // Only matmuls on tensor cores draw enough power to hold the clock down.
    const double clock = tensor_cores_[at] ? throttled : 1;
    matmul_rate_[at] = gpu.peak_flops(dtype) * efficiency * clock;
    // FP8 training keeps attention in 16 bits. Its benchmarks run as fast as it does in a job.
    attention_rate_[at] = gpu.peak_flops(dtype == Dtype::fp8 ? Dtype::bf16 : dtype) *
                          constants.attention_efficiency *
                          (tensor_cores_[at] ? constants.power_ratio : 1);
  }
  launch_ = {constants.host_time(constants.python_launch_us),
             constants.host_time(constants.autograd_launch_us),
             constants.host_time(constants.compiled_launch_us),
             constants.host_time(constants.extension_launch_us)};
}

/// Thread blocks run in waves of one for each SM, and a partial wave takes as long as a full one,
/// except for the share of it that split-K and stream-K spread over the idle SMs.
double KernelModel::wave_stretch(double blocks) const {
  const double waves = blocks / sms_;
  return 1 + constants_.wave_quantization * (std::ceil(waves) / waves - 1);
}

double KernelModel::matmul_seconds(const Kernel& kernel) const {
  const bool convolution = kernel.kind == KernelClass::convolution;
  // torch.backends.cudnn.allow_tf32 is on by default.
  const std::size_t dtype =
      index(convolution && kernel.dtype == Dtype::fp32 ? Dtype::tf32 : kernel.dtype);
  double rate = matmul_rate_[dtype];
  if (convolution)
    rate *= tensor_cores_[dtype] ? constants_.convolution_ratio : constants_.fp32_convolution_ratio;
  if (!kernel.aligned && tensor_cores_[dtype]) rate *= constants_.unaligned_ratio;
  const double ideal = static_cast<double>(kernel.flops) * kernel.useful / rate;
  if (kernel.m <= 0 || kernel.n <= 0 || kernel.k <= 0) return ideal;

  // The library picks the best tile: large ones are efficient, small ones fill the GPU.
  const Count shorter = std::min(kernel.m, kernel.n), longer = std::max(kernel.m, kernel.n);
  const double batch = std::max(1.0, static_cast<double>(kernel.batch) / kernel.launches);
  const auto stretch = [&](Count rows, Count columns, double ratio) {
    const double tiles = static_cast<double>(ceil_div(shorter, rows)) *
                         static_cast<double>(ceil_div(longer, columns));
    // A deep product with few tiles is split along k, as weight gradients are.
    const double splits = std::clamp(std::floor(sms_ / (tiles * batch)), 1.0,
                                     std::max(1.0, static_cast<double>(kernel.k) / 1024));
    return tiles * static_cast<double>(rows * columns) * wave_stretch(tiles * batch * splits) /
           ratio;
  };
  const double area =
      std::min({stretch(128, 256, 1), stretch(128, 128, constants_.medium_tile_ratio),
                stretch(64, 64, constants_.small_tile_ratio),
                stretch(16, 64, constants_.small_tile_ratio / 2)});
  const double ramp = 1 + constants_.matmul_ramp / static_cast<double>(kernel.k);
  return ideal * ramp * area / (static_cast<double>(shorter) * static_cast<double>(longer));
}

double KernelModel::attention_seconds(const Kernel& kernel) const {
  const bool backward = kernel.kind == KernelClass::attention_backward;
  double rate = attention_rate_[index(kernel.dtype)];
  if (backward) rate *= constants_.attention_backward_ratio;
  const double tuned =
      backward ? constants_.tuned_attention_backward_ratio : constants_.tuned_attention_ratio;
  rate *= std::array{constants_.first_flash_ratio, 1.0, tuned,
                     std::max(1.0, tuned)}[index(kernel.attention)];
  const double ideal = static_cast<double>(kernel.flops) * kernel.useful / rate;
  if (kernel.m <= 0 || kernel.n <= 0 || kernel.k <= 0 || kernel.useful <= 0) return ideal;

  const auto head = static_cast<double>(kernel.k);
  const double softmax =
      (static_cast<double>(round_up(kernel.k, 32)) + constants_.softmax_depth) / head;
  const double ramp =
      1 + constants_.attention_ramp / (static_cast<double>(kernel.n) * kernel.useful);
  // Decoding has too few queries to fill the GPU, and splits the keys instead.
  const Count rows = backward || kernel.m < attention_block ? kernel.n : kernel.m;
  const double blocks =
      static_cast<double>(std::max<Count>(kernel.batch, 1) * ceil_div(rows, attention_block));
  return ideal * softmax * ramp * wave_stretch(blocks);
}

/// An activation is read just after it is written, so it is still in the L2 cache if it is small.
/// The share of hits falls from 1 to 0 as a launch's bytes pass the cache's size.
double KernelModel::cache_gain(const Kernel& kernel) const {
  const double cache = constants_.cache_mib * MiB;
  const double bytes = static_cast<double>(kernel.bytes) / kernel.launches;
  const double hits = cache > 0 ? cache * cache / (cache * cache + bytes * bytes) : 0;
  return 1 - hits + hits / constants_.cache_speedup;
}

double KernelModel::seconds(const Kernel& kernel) const {
  const double traffic = static_cast<double>(kernel.bytes) / memory_bandwidth_;
  const auto total = [&](double extra_us, double body) {
    return kernel.launches * (constants_.kernel_us + extra_us) * microsecond + body;
  };
  const auto streamed = [&](double efficiency) {
    if (kernel.dispatch == Dispatch::extension) efficiency = constants_.extension_efficiency;
    return total(0, traffic * cache_gain(kernel) / efficiency);
  };
  switch (kernel.kind) {
    case KernelClass::matmul:
    case KernelClass::convolution:
      return total(constants_.matmul_us,
                   ridge(matmul_seconds(kernel), traffic / constants_.matmul_memory_efficiency));
    case KernelClass::attention:
    case KernelClass::attention_backward:
      return total(constants_.attention_us,
                   ridge(attention_seconds(kernel), traffic / constants_.matmul_memory_efficiency));
    case KernelClass::pointwise:
      return streamed(constants_.pointwise_efficiency);
    case KernelClass::strided: {
      // ATen works out each element's address by itself, so the SMs limit it as well.
      const double indexing =
          static_cast<double>(kernel.bytes) / (sms_ * constants_.strided_sm_gb_s * 1e9);
      const double time = streamed(constants_.strided_efficiency);
      return kernel.dispatch == Dispatch::extension ? time : std::max(time, total(0, indexing));
    }
    case KernelClass::reduction:
      return streamed(constants_.reduction_efficiency);
    case KernelClass::optimizer:
      return total(0, traffic / constants_.optimizer_efficiency);
  }
  broken_invariant("every class of kernel has a time");
}

KernelTime KernelModel::time(const Kernel& kernel) const {
  return {.launch = launch_[index(kernel.dispatch)] * kernel.launches,
          .run = from_seconds(slowest_ * seconds(kernel))};
}

}  // namespace shardsim::cost
