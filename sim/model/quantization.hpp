// How quantised weights are stored: what a config's `quantization_config` says, and their sizes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/model/tape.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::model {

struct Quantization {
  Quantize kind = Quantize::none;
  Count bits = 4;     ///< Of `int4`, under which GPTQ's other widths go too.
  Count group = 128;  ///< Weights of a row that share a scale under `int4`; 0 for the whole row.
  std::vector<std::string> skipped;  ///< Parts of modules' names, in which `*` is any text.
  std::string unknown_method;        ///< A `quant_method` that is not modelled.

  /// `module` is a linear layer's dotted name.
  [[nodiscard]] bool covers(std::string_view module, bool is_expert, bool in_tower) const;
  /// Of one weight as it is stored, without its scales.
  [[nodiscard]] Count stored_bits() const;
  /// Freezes the weight and sets its sizes. `depth` is the length of a row.
  void pack(Parameter& weight, Count depth, const Behaviours& behaviours) const;
};

Quantization stored_quantization(const Value& config);

/// `workload.quantize`, with the config's details if it is of the same kind.
Quantization quantization_of(const Scenario& scenario);

}  // namespace shardsim::model
