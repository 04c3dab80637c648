// Rotary position embeddings.
#pragma once

#include <string_view>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

struct Angles {
  Tensor cos, sin;  ///< [samples or 1, 1, tokens, rotated features]
};

/// LlamaRotaryEmbedding.
class Rotary {
 public:
  Rotary() = default;
  Rotary(const Scope& parent, std::string_view name, Count features);

  explicit operator bool() const { return features_ != 0; }
  /// For the tokens of this pass, the same in every sample.
  Angles operator()(Trace& trace, Dtype dtype) const {
    return (*this)(trace, dtype, 1, trace.tokens());
  }
  Angles operator()(Trace& trace, Dtype dtype, Count samples, Count tokens) const;

 private:
  ModuleId id_{};
  Count features_ = 0;
};

/// The ways in which apply_rotary_pos_emb is written. They differ in their temporaries.
enum class Rotation : std::uint8_t {
  plain,   ///< Llama's.
  joined,  ///< Phi-3, GPT-NeoX: the rotated part and the rest are joined, even if one is empty.
  interleaved,  ///< GLM: the same, with a copy of the angles for each layer.
  fp32_angles,  ///< OLMo: the result is cast back.
  fp32,         ///< Vision towers, ModernBERT: the input is cast up first, too.
  complex       ///< Llama 4: one multiplication in fp32.
};

/// `x` is [batch, heads, tokens, size]. Features beyond those of `angles` pass through.
Tensor rotated(const Tensor& x, const Angles& angles, Rotation rotation);
/// Replaces both, once both are done.
void apply_rotary(Tensor& q, Tensor& k, const Angles& angles, Rotation rotation = Rotation::plain);

}  // namespace shardsim::model
