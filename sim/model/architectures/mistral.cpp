// Llama with a sliding window, and the same with a mixture of experts in every layer.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {
namespace {

Decoder read_mistral(const Config& config, Count window) {
  Decoder decoder = read_decoder(config, {.vocabulary = 32000,
                                          .hidden = 4096,
                                          .intermediate = 14336,
                                          .layers = 32,
                                          .heads = 32,
                                          .kv_heads = 8});
  decoder.window = optional_count(config, "sliding_window", window);
  return decoder;
}

}  // namespace

std::unique_ptr<Net> build_mistral(const Scope& root, const Config& config) {
  return build_decoder(root, read_mistral(config, 4096));
}

std::unique_ptr<Net> build_mixtral(const Scope& root, const Config& config) {
  Decoder decoder = read_mistral(config, 0);
  decoder.experts = read_experts(config, {"num_experts", "num_local_experts"},
                                 {.experts = 8, .top_k = 2, .width = decoder.intermediate});
  decoder.kinds.assign(decoder.layers, {.sliding = decoder.window > 0, .sparse = true});
  return build_decoder(root, decoder);
}

}  // namespace shardsim::model
