// Llama with a sliding window, and the same with a mixture of experts in every layer.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {
namespace {

Decoder read_windowed_llama(const Config& config, Count window) {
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

Decoder read_mistral(const Config& config) { return read_windowed_llama(config, 4096); }

Decoder read_mixtral(const Config& config) {
  Decoder decoder = read_windowed_llama(config, 0);
  decoder.experts = read_experts(
      config, {"num_experts", "num_local_experts"},
      {.experts = 8, .top_k = 2, .width = decoder.intermediate, .listed_as_leaf = true});
  return decoder;
}

Decoder read_ministral3(const Config& config) {
  Decoder decoder = read_decoder(config, {.vocabulary = 131072,
                                          .hidden = 4096,
                                          .intermediate = 14336,
                                          .layers = 34,
                                          .heads = 32,
                                          .kv_heads = 8,
                                          .head_size = 128});
  decoder.window = optional_count(config, "sliding_window", 0);
  decoder.scaled_queries = true;
  return decoder;
}

}  // namespace shardsim::model
