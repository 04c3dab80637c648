#pragma once

#include <string_view>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

enum class NormKind : std::uint8_t {
  layer,          ///< nn.LayerNorm
  layer_no_bias,  ///< The same with a weight only.
  layer_plain,    ///< The same without parameters.
  rms,            ///< LlamaRMSNorm: normalises in fp32, casts back, then scales.
  rms_gemma,      ///< Scales by 1 + weight in fp32, then casts back.
  rms_olmo,       ///< Scales in fp32, then casts back.
  rms_plain,      ///< Without a weight.
  rms_t5,         ///< Only the variance is in fp32.
};

/// Over the last dimension. One kernel each way when `kernels` fuses.
class Norm {
 public:
  Norm() = default;
  /// `local_width` is given where tensor parallelism splits the features.
  Norm(const Scope& parent, std::string_view name, Count width, NormKind kind,
       Count local_width = 0);

  explicit operator bool() const { return id_ != no<ModuleId>; }
  Tensor operator()(const Tensor& x) const;

 private:
  ModuleId id_ = no<ModuleId>;
  ParamId weight_ = no<ParamId>, bias_ = no<ParamId>;
  NormKind kind_ = NormKind::layer;
};

}  // namespace shardsim::model
