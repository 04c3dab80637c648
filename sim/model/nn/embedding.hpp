#pragma once

#include <string_view>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

class Embedding {
 public:
  /// A `vocabulary` is padded and split under tensor parallelism; a `table` (positions, token
  /// types) is whole on every rank; `per_head` (T5's relative bias) has this rank's columns.
  enum class Kind : std::uint8_t { vocabulary, table, per_head };

  Embedding() = default;
  Embedding(const Scope& parent, std::string_view name, Count rows, Count width, Kind kind);

  explicit operator bool() const { return id_ != no<ModuleId>; }
  /// `scaled` multiplies a vocabulary's rows by a constant, as Gemma does.
  Tensor operator()(const Tensor& ids, bool scaled = false) const;
  [[nodiscard]] ParamId weight() const { return weight_; }

 private:
  ModuleId id_ = no<ModuleId>;
  ParamId weight_ = no<ParamId>;
  Kind kind_ = Kind::table;
};

/// transformers' gradient_checkpointing_enable makes frozen embeddings' output require a gradient.
/// So, in effect, does `Behaviours::frozen_weights_need_gradients`.
Tensor enable_input_gradient(Tensor rows);

/// One rank's rows of a vocabulary, which tensor parallelism pads to a multiple of 128 x tp.
Count local_vocabulary(const Scope& scope, Count vocabulary);

}  // namespace shardsim::model
