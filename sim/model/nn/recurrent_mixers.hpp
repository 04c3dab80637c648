// The modules of `Decoder` that carry a state along the sequence.
//
// Tensor parallelism splits their heads. Context parallelism trades each rank's part of the
// sequence for a part of the heads, and back, as Megatron's MambaContextParallel does.
#pragma once

#include <array>

#include "sim/model/nn/decoder.hpp"

namespace shardsim::model {

/// Qwen3NextGatedDeltaNet
class DeltaNet {
 public:
  DeltaNet() = default;
  DeltaNet(const Scope& parent, const Decoder& decoder);

  Tensor operator()(const Tensor& x) const;

 private:
  /// Queries, keys and values side by side; the output's gate; and beta's and the decay's inputs.
  [[nodiscard]] std::array<Tensor, 4> projections(const Tensor& x,
                                                  std::array<Tensor, 3>& held) const;

  ModuleId id_{}, norm_id_{};
  DeltaNetOptions local_;  ///< With one tensor rank's heads.
  ParamId conv_{}, dt_bias_{}, a_log_{}, norm_{};
  Linear qkv_, z_, b_, a_, output_;
};

/// Mamba2Mixer
class Mamba {
 public:
  Mamba() = default;
  Mamba(const Scope& parent, const Decoder& decoder);

  Tensor operator()(const Tensor& x) const;

 private:
  ModuleId id_{};
  ScanSizes local_;  ///< With one tensor rank's heads.
  ParamId conv_{}, conv_bias_ = no<ParamId>, dt_bias_{}, a_log_{}, d_{}, norm_{};
  Linear input_, output_;
};

}  // namespace shardsim::model
