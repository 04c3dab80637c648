// The closed forms of model parallelism. Saved bytes are from Korthikanti et al. 2022, "Reducing
// Activation Recomputation in Large Transformer Models", table 2.
#include <array>
#include <numeric>

#include "tests/model/traced.hpp"

namespace shardsim::test {
namespace {

using model::Axis;
using enum TransferKind;
using Both = std::array<Bytes, 2>;

/// The bytes of one layer's collectives of a kind, in forward and in backward.
Both moved(const Job& job, Axis axis, TransferKind kind) {
  const auto in = [&](Totals Ledger::* pass) {
    return job.per_layer([&](Ledger ledger) {
      const std::vector<Bytes>& sizes = (ledger.*pass).transfers[{axis, kind}];
      return std::accumulate(sizes.begin(), sizes.end(), Bytes{0});
    });
  };
  return {in(&Ledger::forward), in(&Ledger::backward)};
}

Count flops_of_all_ranks(const Job& job) {
  const Strategy strategy = job.scenario().strategy;
  Count total = 0;
  for (int stage = 0; stage < strategy.pp * strategy.virtual_stages; ++stage) {
    const Ledger ledger = job.ledger(stage);
    total += ledger.forward.flops + ledger.backward.flops;
  }
  return total * strategy.tp * strategy.cp;
}

Bytes buffer_bytes(const Job& job) {
  const model::Model built = job.build();
  Bytes total = 0;
  for (const model::ModuleBuffer& buffer : built.weights(0).buffers) total += buffer.bytes;
  return total;
}

}  // namespace

TEST_CASE("a layer's tensor-parallel collectives are Megatron's") {
  const std::string type = GENERATE("llama", "gpt2", "opt", "bert");
  const int tp = GENERATE(2, 4);
  INFO(type << " over " << tp);
  constexpr Bytes a = stream_bytes;
  const Job plain = megatron(type, fmt::format("strategy.tp: {}", tp));
  CHECK(moved(plain, Axis::tensor, all_reduce) == Both{2 * a, 2 * a});
  CHECK(moved(plain, Axis::tensor, all_gather) == Both{0, 0});
  CHECK(moved(plain.with("checkpointing: full"), Axis::tensor, all_reduce) == Both{2 * a, 4 * a});
  CHECK(moved(plain.with("checkpointing: selective"), Axis::tensor, all_reduce) ==
        Both{2 * a, 2 * a});

  const Job sequence = plain.with("strategy.sequence_parallel: true");
  CHECK(moved(sequence, Axis::tensor, all_reduce) == Both{0, 0});
  CHECK(moved(sequence, Axis::tensor, all_gather) == Both{2 * a, 4 * a});
  CHECK(moved(sequence, Axis::tensor, reduce_scatter) == Both{2 * a, 2 * a});
  // DTensor saves the gathered input instead of gathering it again.
  CHECK(moved(sequence.with("strategy.framework: fsdp2"), Axis::tensor, all_gather) ==
        Both{2 * a, 2 * a});
}

TEST_CASE("tp_comm_overlap hides forward's collectives and moves the same bytes") {
  const Job exposed = megatron("llama", "strategy.tp: 2, strategy.sequence_parallel: true");
  const Job hidden_away = exposed.with("strategy.options.tp_comm_overlap: true");
  const auto overlapped = [](const Ledger& ledger) { return ledger.forward.overlapped; };
  CHECK(exposed.per_layer(overlapped) == 0);
  CHECK(hidden_away.per_layer(overlapped) == 4);
  CHECK(hidden_away.ledger().forward.transfers == exposed.ledger().forward.transfers);
}

TEST_CASE("context parallelism moves keys and values, or trades tokens for heads") {
  const int cp = GENERATE(2, 4);
  const auto job = [&](const char* kind) {
    return megatron("llama",
                    fmt::format("strategy.cp: {}, strategy.options.cp_comm_type: {}", cp, kind));
  };
  const Bytes queries = stream_bytes / cp, keys_and_values = 2 * queries * kv_heads / heads;
  CHECK(moved(job("p2p"), Axis::context, shift) ==
        Both{(cp - 1) * keys_and_values, 2 * keys_and_values * (cp - 1)});
  CHECK(moved(job("all_gather"), Axis::context, all_gather) ==
        Both{cp * keys_and_values, cp * keys_and_values});
  CHECK(moved(job("all_gather"), Axis::context, reduce_scatter) == Both{0, cp * keys_and_values});
  const Bytes traded = 2 * queries + keys_and_values;
  CHECK(moved(job("a2a"), Axis::context, all_to_all) == Both{traded, traded});
}

TEST_CASE("expert parallelism sends each token to its experts and back") {
  const Job job = megatron("mixtral", "strategy.ep: 4");
  const Bytes rows = 2 * (2 * stream_bytes), weights = 2 * tokens * 4;  // Two experts for a token.
  CHECK(moved(job, Axis::expert, all_to_all) == Both{rows + weights, rows + weights});

  const auto flops = [](const Ledger& ledger) { return ledger.forward.flops; };
  const Count experts = 2 * (2 * tokens) * 3 * hidden * inner;
  CHECK(job.with("routing_imbalance: 1.5").per_layer(flops) == job.per_layer(flops) + experts / 2);
}

TEST_CASE("a GPT layer saves sbh(34 + 5as/h)/t") {
  const int t = GENERATE(1, 2, 8);
  INFO("tp " << t);
  constexpr Bytes sbh = tokens * hidden, scores = 5 * heads * seq_len * tokens;
  // The paper leaves out the two norms' fp32 mean and deviation.
  constexpr Bytes statistics = 16 * tokens;
  const Job plain = megatron("gpt2", fmt::format("attention: eager, strategy.tp: {}", t));
  CHECK(plain.saved_per_layer() == 10 * sbh + (24 * sbh + scores) / t + statistics);
  CHECK(plain.with("checkpointing: full").saved_per_layer() == 2 * sbh);

  const Job sequence = t > 1 ? plain.with("strategy.sequence_parallel: true") : plain;
  CHECK(sequence.saved_per_layer() == (34 * sbh + scores + statistics) / t);
  CHECK(sequence.with("checkpointing: selective").saved_per_layer() == (34 * sbh + statistics) / t);
}

TEST_CASE("summed over ranks, matmul FLOPs do not depend on the layout") {
  const std::string type = GENERATE("llama", "gpt2", "gpt_neox", "mixtral");
  const std::string attention = GENERATE("attention: flash", "attention: eager");
  Job whole = megatron(type, attention);
  whole.layers = 5;
  std::vector<std::string> layouts{
      "strategy.pp: 2",
      "strategy.pp: 3, strategy.stage_layers: [0, 4, 1]",
      "strategy.pp: 2, strategy.pipeline_schedule: interleaved, strategy.virtual_stages: 2",
      "strategy.cp: 4",
      "strategy.cp: 2, strategy.options.cp_comm_type: a2a",
      "strategy.cp: 2, strategy.options.cp_comm_type: all_gather",
      "strategy.tp: 4, strategy.sequence_parallel: true",
      "strategy.tp: 2, strategy.sequence_parallel: true, strategy.cp: 2, strategy.pp: 2"};
  // Without sequence parallelism every tensor rank runs the router.
  layouts.emplace_back(type == "mixtral" ? "strategy.ep: 4, strategy.tp: 2" : "strategy.tp: 4");
  for (const std::string& layout : layouts) {
    INFO(type << " with " << attention << ", " << layout);
    CHECK(flops_of_all_ranks(whole.with(layout)) == whole.flops());
  }
}

TEST_CASE("with fewer key-value heads than ranks, each rank has a whole one") {
  const Job job = megatron("llama", "strategy.tp: 8");
  const model::Model built = job.build();
  const model::Weights& weights = built.weights(0);
  const auto keys =
      std::ranges::find_if(weights.parameters, [&](const model::Parameter& parameter) {
        return weights.modules[index(parameter.module)].name.ends_with("k_proj");
      });
  REQUIRE(keys != weights.parameters.end());
  CHECK(keys->elements == head_size * hidden);
  CHECK(built.facts().parameters == Job{}.build().facts().parameters);
}

TEST_CASE("stages hold every weight once, a tied one twice, and hand on the residual stream") {
  Job job = megatron("gpt2", "strategy.pp: 3");
  job.layers = 7;
  const model::Model built = job.build();
  Count held = 0, tied = 0;
  for (int stage = 0; stage < 3; ++stage) {
    for (const model::Parameter& parameter : built.weights(stage).parameters) {
      held += parameter.elements;
      if (parameter.tied_across_stages) tied += parameter.elements;
    }
  }
  CHECK(tied == 2 * vocabulary * hidden);
  CHECK(held == built.facts().parameters + vocabulary * hidden);

  const auto sent = [](const Job& stage) {
    const model::Tape tape = stage.build().trace(plain_settings(stage.scenario()));
    return tape.tensors[index(tape.stage_output)].bytes;
  };
  CHECK(sent(job) == stream_bytes);
  CHECK(sent(job.with("strategy.tp: 2, strategy.sequence_parallel: true")) == stream_bytes / 2);
}

TEST_CASE("Transformer Engine keeps one stand-in gradient for each shape of weight") {
  const Job fused = megatron("llama");
  const Count rows = (heads + 2 * kv_heads) * head_size + hidden + 3 * inner + vocabulary;
  CHECK(buffer_bytes(fused) - buffer_bytes(fused.with("kernels: eager")) == 2 * rows * hidden);
}

TEST_CASE("an impossible layout is refused with the nearest valid ones") {
  const auto build = [](const char* type, const char* layout) {
    return megatron(type, layout).build();
  };
  CHECK_THROWS_WITH(build("llama", "strategy.tp: 3"), mentions("try 2 or 4"));
  CHECK_THROWS_WITH(build("llama", "strategy.cp: 3"), mentions("try 255 or 258"));
  CHECK_THROWS_WITH(build("llama", "strategy.pp: 4"), mentions("try pp=2"));
  CHECK_THROWS_WITH(build("llama", "strategy.ep: 2"), mentions("no experts"));
  CHECK_THROWS_WITH(build("mixtral", "strategy.ep: 3"), mentions("try 2 or 4"));
  CHECK_THROWS_WITH(build("t5", "strategy.pp: 2"), mentions("strategy.pp"));
}

}  // namespace shardsim::test
