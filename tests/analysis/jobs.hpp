#pragma once

#include <string>

#include "sim/input/library.hpp"
#include "sim/input/yaml.hpp"
#include "sim/study/evaluate.hpp"

namespace shardsim::test {

/// Simulates a scenario. One that names no model gets a Llama of eight narrow layers.
inline analysis::Run simulate_job(const std::string& yaml,
                                  const analysis::RunOptions& options = {}) {
  Value document = input::parse_yaml(yaml, "job");
  if (document.find("model") == nullptr) {
    document = document.with(
        "model",
        input::parse_yaml("{model_type: llama, hidden_size: 1024, intermediate_size: 2816, "
                          "num_hidden_layers: 8, num_attention_heads: 8}",
                          "model"));
  }
  return study::evaluate(document, input::standard_library(), options);
}

}  // namespace shardsim::test
