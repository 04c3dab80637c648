// Kernel times: a roofline whose efficiency depends on shape. docs/costs.md has the equations.
#pragma once

#include <array>
#include <cmath>

#include "sim/cost/costs.hpp"
#include "sim/topology/constants.hpp"
#include "sim/topology/gpu.hpp"

namespace shardsim::cost {

/// The largest of `count` draws lies about this many standard deviations above their mean.
inline double slowest_of(int count) { return std::sqrt(2 * std::log(count)); }

class KernelModel {
 public:
  /// A job keeps the pace of the slowest of its `ranks` GPUs.
  KernelModel(const topology::Gpu& gpu, const topology::Constants& constants, int ranks = 1);

  [[nodiscard]] KernelTime time(const Kernel& kernel) const;
  /// On the GPU, alone.
  [[nodiscard]] double seconds(const Kernel& kernel) const;

 private:
  static constexpr std::size_t dtype_count = index(Dtype::boolean) + 1;

  [[nodiscard]] double matmul_seconds(const Kernel& kernel) const;
  [[nodiscard]] double attention_seconds(const Kernel& kernel) const;
  [[nodiscard]] double wave_stretch(double blocks) const;
  [[nodiscard]] double cache_gain(const Kernel& kernel) const;

  topology::Constants constants_;
  double slowest_, sms_, memory_bandwidth_;
  /// FLOP/s on the best shapes, by Dtype.
  std::array<double, dtype_count> matmul_rate_{}, attention_rate_{};
  /// Whether the dtype's matmuls run on tensor cores, by Dtype.
  std::array<bool, dtype_count> tensor_cores_{};
  std::array<Duration, 4> launch_{};  ///< By Dispatch.
};

}  // namespace shardsim::cost
