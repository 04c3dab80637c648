// nn.Linear, and with it LoRA, quantisation, FP8 and tensor parallelism for every architecture.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "sim/model/nn/stateless.hpp"
#include "sim/model/ops/projection.hpp"

namespace shardsim::model {

/// What a projection does, in Llama's words. It is what `lora.targets` selects, and it decides the
/// tensor-parallel split: `o_proj` and `down_proj` by input, the others by output, `none` not at
/// all. An MLP without a gate has `up_proj` and `down_proj`.
enum class Role : std::uint8_t {
  none,
  q_proj,
  k_proj,
  v_proj,
  o_proj,
  gate_proj,
  up_proj,
  down_proj,
  lm_head,
  // Of projections that Llama has no name for.
  column,
  row
};

/// A run of output features.
struct Slice {
  Role role = Role::none;
  Count width = 0;
  Count unit = 1;  ///< Features that stay on one rank: the head size for q, k and v.
};

struct LinearOptions {
  bool bias = false;
  bool transposed = false;     ///< GPT-2's Conv1D, whose weight is [in, out].
  bool separate_bias = false;  ///< Falcon's `x @ w.T + b`.
  bool replicated = false;     ///< Not split, whatever the role.
  bool clipped = false;        ///< Gemma 4's encoders clamp its input and its output.
  bool adaptable = true;       ///< False for a bare parameter that peft finds no layer for.
  bool is_head = false;  ///< A task's output layer: never quantised or in FP8. `lm_head` is one.
  ParamId tied = no<ParamId>;
  /// One matrix for each, over which the input's rows are divided. The caller communicates.
  Count experts = 0;
};

/// Under tensor parallelism its output has this rank's features only, and under sequence
/// parallelism more or fewer tokens than its input: read sizes from the tensors.
class Linear {
 public:
  Linear() = default;
  Linear(const Scope& parent, std::string_view name, Count in, Slice out,
         const LinearOptions& options = {});
  /// A fused projection, such as `query_key_value`.
  static Linear fused(const Scope& parent, std::string_view name, Count in,
                      std::initializer_list<Slice> out, const LinearOptions& options = {});

  explicit operator bool() const { return id_ != no<ModuleId>; }
  Tensor operator()(const Tensor& x) const;
  /// A layer that is split by output, on a part of the tokens at a time. Each result is a matrix.
  [[nodiscard]] std::vector<Tensor> in_chunks(const Tensor& x, Count chunks) const;

  [[nodiscard]] ModuleId id() const { return id_; }
  [[nodiscard]] ParamId weight() const { return weight_; }
  [[nodiscard]] ParamId bias() const { return bias_; }
  [[nodiscard]] bool has_adapters() const { return !adapters_.empty(); }

  /// Calls up to three projections of one input in turn, as q, k and v. They share its
  /// tensor-parallel collectives, and under Megatron one matmul.
  friend std::array<Tensor, 3> project(const Tensor& x, std::initializer_list<const Linear*> all);

 private:
  struct Adapter {
    ModuleId a_module{}, b_module{};
    ParamId a{}, b{};
    Dropout dropout;
  };

  void build(const Scope& parent, std::string_view name, Count in,
             std::initializer_list<Slice> out);
  ParamId add_matrix(const Scope& scope, Count out, Count in, Count total) const;
  void add_adapter(const Scope& scope, std::string_view suffix, Count in, Count out,
                   Count local_out);
  void add_adapters(const Scope& scope, Count in, std::initializer_list<Slice> out);
  void add_base_layer(const Scope& scope);
  [[nodiscard]] Count local_in(const Scope& scope, Count in) const;
  [[nodiscard]] Count local_out(const Scope& scope, const Slice& slice) const;

  /// Whether `multiply` does all that the layer does.
  [[nodiscard]] bool plain() const { return adapters_.empty() && !quantised_ && !options_.clipped; }
  [[nodiscard]] Affine affine(Trace& trace) const;
  [[nodiscard]] Multiplication how(Split split) const;
  [[nodiscard]] Tensor local_product(const Tensor& x) const;
  [[nodiscard]] Tensor base_product(const Tensor& x) const;
  [[nodiscard]] Tensor adapted_product(const Tensor& x) const;
  [[nodiscard]] Tensor adapt(Tensor result, Tensor x) const;

  ModuleId id_ = no<ModuleId>;
  ParamId weight_ = no<ParamId>, bias_ = no<ParamId>;
  LinearOptions options_;
  Split split_ = Split::none;
  bool quantised_ = false, fp8_ = false, functional_ = true;
  std::vector<Adapter> adapters_;
  StatelessModule base_layer_;
};

std::array<Tensor, 3> project(const Tensor& x, std::initializer_list<const Linear*> all);

}  // namespace shardsim::model
