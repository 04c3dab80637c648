// A model traced by itself, with no framework or cluster round it.
#pragma once

#include <algorithm>
#include <string>

#include "sim/base/text.hpp"
#include "sim/input/library.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/input/yaml.hpp"
#include "tests/model/ledger.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {

// The sizes of the models below, and of the batch.
inline constexpr Count hidden = 512, heads = 8, kv_heads = 4, head_size = 64, inner = 1536;
inline constexpr Count vocabulary = 8192, batch = 2, seq_len = 256, tokens = batch * seq_len;
/// The residual stream in 16 bits.
inline constexpr Bytes stream_bytes = 2 * tokens * hidden;

/// A job that each test then changes a little.
struct Job {
  std::string type = "llama";
  /// Dotted keys, as in "strategy.tp: 2, loss: fused". Those without a dot are the workload's, and
  /// those after a semicolon win.
  std::string settings;
  int layers = 2;

  [[nodiscard]] Job with(const std::string& more) const {
    return {type, settings.empty() ? more : settings + "; " + more, layers};
  }

  [[nodiscard]] Scenario scenario() const {
    Value document = input::parse_yaml(fmt::format(
        "{{model: {{model_type: {}, hidden_size: {}, num_attention_heads: {}, num_key_value_heads: "
        "{}, intermediate_size: {}, vocab_size: {}, num_hidden_layers: {}}}, cluster: dgx-h100, "
        "workload: {{micro_batch: {}, seq_len: {}, precision: bf16}}}}",
        type, hidden, heads, kv_heads, inner, vocabulary, layers, batch, seq_len));
    for (const std::string_view setting : split(settings, ';')) {
      const Value changes = input::parse_yaml(fmt::format("{{{}}}", setting));
      for (const auto& [key, value] : changes.entries())
        document =
            document.with(key.find('.') == std::string::npos ? "workload." + key : key, value);
    }
    return parse_scenario(document, input::standard_library());
  }

  [[nodiscard]] model::Model build() const { return model::Model(scenario()); }

  [[nodiscard]] Ledger ledger(int stage = 0) const {
    const Scenario job = scenario();
    const model::Model built(job);
    model::TraceSettings trace = plain_settings(job);
    trace.stage = stage;
    return read_tape(built.trace(trace), built.weights(stage));
  }

  /// What one more layer adds to a figure of the ledger.
  template <typename Figure>
  [[nodiscard]] Count per_layer(const Figure& figure) const {
    return figure(Job{type, settings, layers + 1}.ledger()) - figure(ledger());
  }

  [[nodiscard]] Bytes saved_per_layer() const {
    return per_layer([](const Ledger& all) { return all.forward.left; });
  }
  [[nodiscard]] Count flops() const {
    const Ledger all = ledger();
    return all.forward.flops + all.backward.flops;
  }
  [[nodiscard]] Bytes peak() const {
    const Ledger all = ledger();
    return std::max(all.forward.peak, all.backward.peak);
  }
};

/// As Megatron runs it on Transformer Engine.
inline Job megatron(const std::string& type, const std::string& settings = "") {
  const Job job{type, "strategy.framework: megatron, kernels: fused, attention: flash"};
  return settings.empty() ? job : job.with(settings);
}

}  // namespace shardsim::test
